#include <fmt/format.h>
#include <tfkeep/sysconfig.h>

#include "cli/groups.h"
#include "cli/output.h"
#include "formats/text/json/json_writer.h"

namespace tfkeep::cli {
namespace {

struct ConfigArguments {
  bool cflags = false;
  bool libs = false;
  bool json = false;
};

std::string flags_text(const ConfigArguments& arguments) {
  const BuildFlags flags =
      get_build_flags(std::filesystem::canonical("/proc/self/exe").parent_path().parent_path());
  std::string text;
  if (arguments.json) {
    formats::JsonWriter(text)
        .begin_object()
        .field("cflags", flags.compile_flags)
        .field("libs", flags.link_flags)
        .end_object();
    return text;
  }
  return (arguments.cflags ? flags.compile_flags : "") +
         (arguments.cflags && arguments.libs ? " " : "") + (arguments.libs ? flags.link_flags : "");
}

std::string build_text(bool as_json) {
  const BuildInfo info = get_build_info();
  if (!as_json) {
    return fmt::format(
        "version          {}\ninstruction set  {}\nthreads          {}\nCUDA             {}\nGPU   "
        "           {}",
        info.version, info.instruction_set, info.threads,
        info.is_cuda_build ? "built in" : "not built in",
        info.gpus.empty() ? "none" : fmt::format("{}", fmt::join(info.gpus, ", ")));
  }
  std::string text;
  formats::JsonWriter json(text);
  json.begin_object()
      .field("version", info.version)
      .field("instruction_set", info.instruction_set)
      .field("threads", info.threads);
  json.field("cuda", info.is_cuda_build).key("gpus").array(info.gpus).end_object();
  return text;
}

}  // namespace

void define_config(Command& program) {
  Command& verb = program.add(
      "config", "Print the version, the instruction set and GPU in use, or compiler flags");
  auto& arguments = verb.make_arguments<ConfigArguments>();
  verb.flag("--cflags", arguments.cflags, "Print the flags that compile a program against tfkeep");
  verb.flag("--libs", arguments.libs, "Print those that link it");
  verb.json_flag(arguments.json);
  verb.example("config --cflags --libs | xargs g++ main.cc", "Build a program without CMake");
  verb.on_run([&] {
    print(
        (arguments.cflags || arguments.libs ? flags_text(arguments) : build_text(arguments.json)) +
        "\n");
    return Outcome::Success;
  });
}

}  // namespace tfkeep::cli

#include <fmt/core.h>

#include <set>

#include "base/tensor/shard_plan.h"
#include "base/text.h"
#include "cli/ckpt/shared.h"
#include "cli/ckpt/verbs.h"
#include "cli/output.h"
#include "cli/progress_bar.h"

namespace tfkeep::cli::ckpt {
namespace {

struct VerifyArguments {
  std::vector<Path> checkpoints;
  bool json = false;
};

void print_verification_json(const Path& path, const Verification& result) {
  std::string text;
  formats::JsonWriter json(text);
  json.begin_object().field("path", path.native()).field("sound", result.damage.empty());
  if (const auto& source = result.source) {
    json.field("tensors", source->tensors().size())
        .field("bytes", total_bytes(group_of(source->tensors())))
        .field("checksums", source->origin().has_checksums);
  }
  json.key("damage").begin_array();
  for (const Damage& damage : result.damage) {
    json.begin_object();
    if (!damage.tensor.empty()) json.field("tensor", damage.tensor);
    write_error_fields(json, damage.error);
    json.end_object();
  }
  json.end_array().end_object().end_line();
  print(text);
}

void print_summary(const Path& path, const Verification& result) {
  // A missing or cut file fails many tensors, but is one fault.
  std::set<std::pair<Path, std::optional<std::uint64_t>>> told;
  for (const Damage& damage : result.damage) {
    if (told.emplace(damage.error.path(), damage.error.offset()).second) note(damage.error.what());
  }
  const std::string name = printable(path.native());
  if (!result.source) return print(fmt::format("{}: {}\n", name, styled("damaged", Style::Red)));
  const auto& tensors = result.source->tensors();
  if (!result.damage.empty()) {
    return print(fmt::format("{}: {}: {} of {} cannot be read\n", name,
                             styled("damaged", Style::Red), with_separators(result.damage.size()),
                             counted(tensors.size(), "tensor")));
  }
  print(fmt::format("{}: {}: {}, {}{}\n", name, styled("sound", Style::Green),
                    counted(tensors.size(), "tensor"), byte_size(total_bytes(group_of(tensors))),
                    result.source->origin().has_checksums
                        ? ""
                        : "; the format has no checksums, so only its layout was checked"));
}

Outcome verify(const VerifyArguments& arguments) {
  Outcome outcome = Outcome::Success;
  for (const Path& path : arguments.checkpoints) {
    ProgressBar bar("verifying");
    const Verification result = verify_tensors(path, bar.callback());
    if (result.source) {
      for (const std::string& line : result.source->origin().notes) note(line);
    }
    (arguments.json ? print_verification_json : print_summary)(
        result.source ? result.source->origin().path : path, result);
    if (!result.damage.empty()) outcome = Outcome::Finding;
  }
  return outcome;
}

}  // namespace

void define_verify(Command& group) {
  Command& verb = group.add("verify", "Check every byte; exits with 1 if there is damage");
  auto& arguments = verb.make_arguments<VerifyArguments>();
  verb.paths("CHECKPOINT", arguments.checkpoints, checkpoint_help);
  verb.flag("--json", arguments.json, "Print JSON, a line for each checkpoint");
  verb.example("ckpt verify runs/first", "The latest checkpoint in a folder");
  verb.example("ckpt verify runs/first/*.index", "All of them");
  verb.on_run([&] { return verify(arguments); });
}

}  // namespace tfkeep::cli::ckpt

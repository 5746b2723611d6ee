#include <fmt/core.h>
#include <tfkeep/path_info.h>

#include <algorithm>
#include <cctype>

#include "base/text.h"
#include "cli/groups.h"
#include "cli/output.h"
#include "cli/progress_bar.h"
#include "formats/text/json/json_writer.h"

namespace tfkeep::cli {
namespace {

struct InfoArguments {
  Path path;
  bool json = false;
};

std::string command_line(const std::vector<std::string>& words) {
  std::string line = "tfkeep";
  for (const std::string& word : words) {
    const auto is_plain = [](unsigned char letter) {
      return std::isalnum(letter) != 0 ||
             std::string_view("/._-=@+,:").find(static_cast<char>(letter)) !=
                 std::string_view::npos;
    };
    std::string quoted = "'";
    for (const char letter : word)
      quoted += letter == '\'' ? std::string("'\\''") : std::string(1, letter);
    line += " " + (std::ranges::all_of(word, is_plain) ? word : quoted + "'");
  }
  return line;
}

void write_json(formats::JsonWriter& json, const PathInfo& info) {
  json.begin_object().field("path", info.path.native()).field("kind", info.kind);
  for (const auto& [name, value] : info.figures)
    std::visit([&, &key = name](const auto& content) { json.field(key, content); }, value);
  json.field("sound", !info.has_fault());
  if (info.fault) json.field("fault", info.fault->finding());
  if (info.parts.empty()) json.field("verified", info.verified);
  json.key("next").begin_array();
  for (const auto& words : info.next) json.value(command_line(words));
  json.end_array().key("parts").begin_array();
  for (const PathInfo& part : info.parts) write_json(json, part);
  json.end_array().end_object();
}

void print_text(const PathInfo& info) {
  print(styled(fmt::format("{}: {}", printable(info.path.native()), info.kind), Style::Bold) +
        "\n");
  const auto print_row = [](std::string name, const std::string& text) {
    std::ranges::replace(name, '_', ' ');
    print(fmt::format("  {:16}{}\n", name, text));
  };
  for (const auto& [name, value] : info.figures) {
    const auto* number = std::get_if<std::uint64_t>(&value);
    if (name.ends_with("bytes")) {
      print_row(name.substr(0, name.size() - 5) + "size", byte_size(*number));
    } else {
      print_row(name, number != nullptr ? with_separators(*number)
                                        : printable(std::get<std::string>(value)));
    }
  }
  if (info.fault)
    print_row("state", styled("damaged: " + printable(info.fault->finding()), Style::Red));
  if (!info.fault && info.parts.empty())
    print_row("state", info.verified ? styled("sound", Style::Green) : "not verified");
  for (const auto& words : info.next)
    print_row(&words == info.next.data() ? "try" : "", printable(command_line(words)));
  for (const PathInfo& part : info.parts) {
    print("\n");
    print_text(part);
  }
}

}  // namespace

void define_info(Command& program) {
  Command& verb = program.add(
      "info", "Say what a file or folder is, whether it is sound, and what to run on it");
  auto& arguments = verb.make_arguments<InfoArguments>();
  verb.argument("PATH", &arguments.path, "Any file, folder or checkpoint prefix");
  verb.json_flag(arguments.json);
  verb.example("info runs/first", "What did this run leave behind?");
  verb.on_run([&] {
    ProgressBar bar("reading");
    const PathInfo info = describe_path(arguments.path, bar.callback());
    if (arguments.json) {
      std::string text;
      formats::JsonWriter json(text);
      write_json(json, info);
      print(text + "\n");
    } else {
      print_text(info);
    }
    return info.has_fault() ? Outcome::Finding : Outcome::Success;
  });
}

}  // namespace tfkeep::cli

#include <fmt/format.h>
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

void write_arguments(formats::JsonWriter& json, const std::vector<Signature::Argument>& arguments) {
  json.begin_array();
  for (const Signature::Argument& argument : arguments) {
    json.begin_object().field("name", argument.name).field("layout", argument.layout);
    argument.tensor.empty() ? json.key("tensor").null() : json.field("tensor", argument.tensor);
    argument.dtype.empty() ? json.key("dtype").null() : json.field("dtype", argument.dtype);
    argument.shape ? json.key("shape").array(*argument.shape) : json.key("shape").null();
    json.end_object();
  }
  json.end_array();
}

void write_graphs(formats::JsonWriter& json, const std::vector<TaggedGraph>& graphs) {
  json.key("graphs").begin_array();
  for (const TaggedGraph& graph : graphs) {
    json.begin_object().key("tags").array(graph.tags).key("signatures").begin_array();
    for (const Signature& signature : graph.signatures) {
      json.begin_object().field("name", signature.name).field("method", signature.method);
      write_arguments(json.key("inputs"), signature.inputs);
      write_arguments(json.key("outputs"), signature.outputs);
      json.end_object();
    }
    json.end_array().end_object();
  }
  json.end_array();
}

void write_json(formats::JsonWriter& json, const PathInfo& info) {
  json.begin_object().field("path", info.path.native()).field("kind", info.kind);
  for (const auto& [name, value] : info.figures)
    std::visit([&, &key = name](const auto& content) { json.field(key, content); }, value);
  if (info.graphs) write_graphs(json, *info.graphs);
  json.field("sound", !info.has_fault());
  if (info.fault) json.field("fault", info.fault->finding());
  if (info.parts.empty()) json.field("verified", info.verified);
  json.key("next").begin_array();
  for (const auto& words : info.next) json.value(command_line(words));
  json.end_array().key("parts").begin_array();
  for (const PathInfo& part : info.parts) write_json(json, part);
  json.end_array().end_object();
}

void print_info_row(std::string name, const std::string& text) {
  std::ranges::replace(name, '_', ' ');
  print(fmt::format("  {:16}{}\n", name, text));
}

/// "x: float32 [-1, 3]".
std::string argument_text(const Signature::Argument& argument) {
  std::string text = printable(argument.name) + ":";
  if (argument.layout != "dense") text += " " + argument.layout;
  if (argument.dtype.empty()) return text;
  return argument.shape
             ? fmt::format("{} {} [{}]", text, argument.dtype, fmt::join(*argument.shape, ", "))
             : fmt::format("{} {} of any shape", text, argument.dtype);
}

void print_graph(const TaggedGraph& graph) {
  print_info_row("tags", printable(fmt::format("{}", fmt::join(graph.tags, ", "))));
  if (graph.signatures.empty()) print_info_row("signatures", "none");
  for (const Signature& signature : graph.signatures) {
    print_info_row("signature", printable(signature.name));
    for (const auto& input : signature.inputs) print_info_row("  input", argument_text(input));
    for (const auto& output : signature.outputs) print_info_row("  output", argument_text(output));
  }
}

void print_text(const PathInfo& info) {
  print(styled(fmt::format("{}: {}", printable(info.path.native()), info.kind), Style::Bold) +
        "\n");
  for (const auto& [name, value] : info.figures) {
    const auto* number = std::get_if<std::uint64_t>(&value);
    if (name.ends_with("bytes")) {
      print_info_row(name.substr(0, name.size() - 5) + "size", byte_size(*number));
    } else {
      print_info_row(name, number != nullptr ? with_separators(*number)
                                             : printable(std::get<std::string>(value)));
    }
  }
  if (info.graphs) std::ranges::for_each(*info.graphs, print_graph);
  if (info.fault)
    print_info_row("state", styled("damaged: " + printable(info.fault->finding()), Style::Red));
  if (!info.fault && info.parts.empty())
    print_info_row("state", info.verified ? styled("sound", Style::Green) : "not verified");
  for (const auto& words : info.next)
    print_info_row(&words == info.next.data() ? "try" : "", printable(command_line(words)));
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

#include <fmt/core.h>
#include <tfkeep/tensor_text.h>

#include "base/text.h"
#include "cli/ckpt/shared.h"
#include "cli/ckpt/verbs.h"
#include "cli/output.h"

namespace tfkeep::cli::ckpt {
namespace {

struct ShowArguments {
  Path checkpoint;
  std::string name;
  std::string subscript;
  bool all = false;
  bool json = false;
};

const TensorInfo& find_tensor(const TensorSource& source, ShowArguments& arguments) {
  if (const TensorInfo* exact = source.find(arguments.name)) return *exact;
  const std::size_t bracket = arguments.name.rfind('[');
  if (arguments.subscript.empty() && arguments.name.ends_with(']') &&
      bracket != std::string::npos) {
    arguments.subscript = arguments.name.substr(bracket);
    arguments.name.resize(bracket);
    return find_tensor(source, arguments);
  }
  return TensorCatalog(source).resolve(arguments.name);
}

Outcome show(ShowArguments arguments) {
  const PresentTensors opened = open_present(arguments.checkpoint);
  if (opened.missing) note(opened.missing->what());
  const auto& source = opened.source;
  const TensorInfo& tensor = find_tensor(*source, arguments);
  tensor.require_readable();
  const Selection selection = Selection::parse(arguments.subscript, tensor.shape);

  std::string heading;
  if (arguments.json) {
    formats::JsonWriter json(heading);
    json.begin_object().field("name", tensor.name).field("dtype", dtype_name(tensor.dtype));
    json.key("shape").array(selection.shape().sizes()).key("values");
  } else {
    heading = styled(printable(fmt::format(
                         "{}{}  {} {}", tensor.name,
                         arguments.subscript.starts_with('[') || arguments.subscript.empty()
                             ? arguments.subscript
                             : "[" + arguments.subscript + "]",
                         dtype_name(tensor.dtype), selection.shape().to_string())),
                     Style::Bold) +
              "\n";
  }
  PrintOptions options{.notation = arguments.json ? PrintOptions::Notation::Json
                                                  : PrintOptions::Notation::NumPy};
  if (arguments.all) options.threshold = 0;
  options.line_width = terminal_width().value_or(options.line_width);
  // The heading waits for the first verified values, so that damage prints nothing.
  print_tensor(*source, tensor.name, selection, options, [&](std::string_view text) {
    print(std::exchange(heading, {}));
    print(text);
  });
  print(arguments.json ? "}\n" : "\n");
  return Outcome::Success;
}

}  // namespace

void define_show(Command& group) {
  Command& verb = group.add("show", "Print one tensor, or a slice of it");
  auto& arguments = verb.make_arguments<ShowArguments>();
  verb.argument("CHECKPOINT", &arguments.checkpoint, checkpoint_help);
  verb.argument("NAME", &arguments.name,
                "A key or a variable's name, with a subscript if you like");
  verb.argument("SUBSCRIPT", &arguments.subscript, "As in NumPy: '[0:3, :]'",
                Command::Need::Optional);
  verb.flag("--all", arguments.all, "Print every element of a large tensor");
  verb.json_flag(arguments.json);
  verb.example("ckpt show runs/first dense/kernel", "A tensor, by its variable's name");
  verb.example("ckpt show model.safetensors 'wte.weight[-1, :8]'", "Part of its last row");
  verb.on_run([&] { return show(arguments); });
}

}  // namespace tfkeep::cli::ckpt

#include "formats/torch/torch_contents.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <map>
#include <utility>

#include "base/text.h"

namespace tfkeep::formats {
namespace {

using ValueKind = PickleValue::Kind;

/// Shared containers and long keys let a small pickle spell out a vast tree.
constexpr std::uint64_t most_walk_steps = 40'000'000;
constexpr std::uint64_t most_named_bytes = std::uint64_t{64} << 20;
constexpr std::size_t most_other_values = 1000;

bool is_among(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

/// Python's own types, and those that only spell a number or a name.
bool is_plain_class(std::string_view name) {
  return name.starts_with("__builtin__.") || name.starts_with("builtins.") ||
         name.starts_with("collections.") || name.ends_with(".multiarray.scalar") ||
         is_among(name, {"_codecs.encode", "torch.Size", "torch.device"});
}

std::string outline_of(const Pickle& pickle, PickleValue value) {
  constexpr std::size_t longest_text = 40;
  if (value.kind == ValueKind::Bool) return value.number != 0 ? "True" : "False";
  if (const auto integer = pickled_integer(pickle, value)) return std::to_string(*integer);
  if (!pickle.entries(value).empty() || value.kind == ValueKind::Dict)
    return "dict of " + counted(pickle.entries(value).size() / 2, "item");
  const std::string_view text = pickle.text(value);
  switch (value.kind) {
    case ValueKind::None:
      return "None";
    case ValueKind::LargeInteger:
      return "a large integer";
    case ValueKind::Float:
      return fmt::format("{}", std::bit_cast<double>(value.number));
    case ValueKind::Text:
    case ValueKind::Bytes:
      return quote(text.substr(0, longest_text)) + (text.size() > longest_text ? "..." : "");
    case ValueKind::Global:
      return printable(text);
    case ValueKind::Object:
      return pickle.maker_of(value).empty() ? "object"
                                            : printable(pickle.maker_of(value)) + " object";
    default:
      return "list of " + counted(pickle.items(value).size(), "item");
  }
}

/// Names the tensors. What lies in dicts, lists and modules is named by every path to it. Unknown
/// objects refer to anything, so they only name the tensors that are still without a name.
class ContentWalk {
 public:
  explicit ContentWalk(const Pickle& pickle)
      : pickle_(pickle),
        is_lightning_(pickle.find(pickle.root, "pytorch-lightning_version") != nullptr),
        containers_(pickle.containers.size()),
        objects_(pickle.objects.size()) {}

  TorchContents run() {
    for (const Pass pass : {Pass::Known, Pass::Objects, Pass::OptimizedWeights}) {
      pass_ = pass;
      visit(pickle_.root, std::nullopt);
      if (!has_passed_over_) break;
    }
    make_names_distinct();
    contents_.step = stored_count({"global_step", "step", "iteration", "iter_num", "iter"});
    contents_.epoch = stored_count({"epoch"});
    return std::move(contents_);
  }

 private:
  /// An optimizer's own list of the weights comes last, so that the model gets to name them.
  enum class Pass : std::uint8_t { Never, Known, Objects, OptimizedWeights };
  struct Marks {
    Pass named_in = Pass::Never;
    Pass entered_in = Pass::Never;
  };
  using Label = std::optional<Role>;

  Marks& marks_of(PickleValue value) {
    return (value.kind == ValueKind::Object ? objects_
                                            : containers_)[static_cast<std::size_t>(value.number)];
  }

  void count_steps(std::uint64_t count) {
    steps_ += count;
    if (steps_ <= most_walk_steps && named_bytes_ <= most_named_bytes) return;
    throw Error(ErrorCode::Unsupported, "its Python objects make too many names",
                "save a state_dict(), or split the checkpoint");
  }

  void visit(PickleValue value, Label role) {
    if (value.kind < ValueKind::Tuple || add_if_tensor(value, role)) return;
    // In the first pass this guards against cycles, and in the others against repeats too.
    Marks& marks = marks_of(value);
    if (marks.entered_in == pass_) return;
    if (++depth_ > deepest_torch_nesting) {
      throw Error(ErrorCode::Unsupported,
                  fmt::format("its Python objects nest deeper than the limit of {} levels",
                              deepest_torch_nesting));
    }
    marks.entered_in = pass_;
    if (value.kind == ValueKind::Object) {
      visit_object(value, role);
    } else if (value.kind == ValueKind::Dict) {
      visit_entries(value, role);
    } else {
      visit_items(pickle_.items(value), role);
    }
    if (pass_ == Pass::Known) marks.entered_in = Pass::Never;
    --depth_;
  }

  void visit_under(std::string_view key, PickleValue value, Label role) {
    const std::size_t size = name_.size();
    if (size != 0) name_ += '.';
    name_ += key;
    const std::size_t tensors = contents_.tensors.size();
    const std::size_t others = contents_.other_values.size();
    visit(value, role);
    // A part of the root without tensors is listed as a whole.
    if (pass_ == Pass::Known && depth_ == 1 && !is_in_module_ &&
        contents_.tensors.size() == tensors &&
        (others == contents_.other_values.size() || contents_.other_values[others].name != name_))
      add_other(value);
    name_.resize(size);
  }

  void visit_items(std::span<const PickleValue> items, Label role) {
    count_steps(items.size());
    for (std::size_t at = 0; at < items.size(); ++at) {
      if (items[at].kind >= ValueKind::Tuple || (depth_ == 1 && at < most_other_values))
        visit_under(std::to_string(at), items[at], role);
    }
  }

  [[nodiscard]] std::string key_text(PickleValue key, std::size_t place) const {
    if (pickle_.stored_text(key) != nullptr) return std::string(pickle_.text(key));
    const bool is_simple = key.kind <= ValueKind::Float || pickled_integer(pickle_, key);
    return is_simple ? outline_of(pickle_, key) : std::to_string(place);
  }

  void visit_entries(PickleValue dict, Label role) {
    const std::span<const PickleValue> pairs = pickle_.entries(dict);
    count_steps(pairs.size());
    if (pickle_.find(dict, "param_groups") != nullptr && pickle_.find(dict, "state") != nullptr)
      role = Role::Optimizer;
    for (std::size_t at = 0; at < pairs.size(); at += 2) {
      if (pairs[at + 1].kind < ValueKind::Tuple && depth_ != 1) continue;
      const std::string key = key_text(pairs[at], at / 2);
      count_steps(key.size() / 64);
      if (role == Role::Optimizer && key == "params") {
        has_passed_over_ = has_passed_over_ || !pickle_.items(pairs[at + 1]).empty();
        if (pass_ == Pass::OptimizedWeights) visit_under(key, pairs[at + 1], Role::Weight);
        continue;
      }
      const bool is_trainers =
          is_lightning_ && depth_ == 1 && is_among(key, {"callbacks", "hyper_parameters", "loops"});
      visit_under(key, pairs[at + 1], is_trainers ? Role::Bookkeeping : role);
    }
  }

  void visit_object(PickleValue value, Label role) {
    const PickleObject& object = *pickle_.object(value);
    const std::string_view maker = pickle_.maker_of(value);
    count_steps(pickle_.entries(object.state).size());
    if (maker.starts_with("__torch__.") || (pickle_.find(object.state, "_parameters") != nullptr &&
                                            pickle_.find(object.state, "_modules") != nullptr))
      return visit_module(object.state, role);
    visit_entries(value, role);
    visit_items(object.appended, role);
    if (pass_ != Pass::Known) {
      visit(object.state, role);
      return visit(object.arguments, role);
    }
    has_passed_over_ = has_passed_over_ || object.state.kind != ValueKind::None ||
                       !pickle_.items(object.arguments).empty();
    if (!is_plain_class(maker) && object.entries.empty() && object.appended.empty())
      add_other(value);
  }

  /// A torch.nn.Module, or one of TorchScript, whose attributes are its members.
  void visit_module(PickleValue attributes, Label role) {
    const bool was_in_module = std::exchange(is_in_module_, true);
    const bool is_script = pickle_.find(attributes, "_modules") == nullptr;
    const std::span<const PickleValue> pairs = pickle_.entries(attributes);
    if (pairs.empty()) visit(attributes, role);
    for (std::size_t at = 0; at < pairs.size(); at += 2) {
      const std::string_view key = pickle_.text(pairs[at]);
      if (is_among(key, {"_parameters", "_buffers", "_modules"})) {
        visit(pairs[at + 1], role);
      } else if (is_script || pass_ != Pass::Known) {
        visit_under(key, pairs[at + 1], is_script ? role : role.value_or(Role::Bookkeeping));
      }
    }
    has_passed_over_ = true;
    is_in_module_ = was_in_module;
  }

  bool add_if_tensor(PickleValue value, Label role) {
    std::optional<PickledTensor> tensor;
    try {
      tensor = pickled_tensor(pickle_, value);
    } catch (const Error& fault) {
      throw Error(fault.code() == ErrorCode::Unsupported ? fault.code() : ErrorCode::Corrupt,
                  fmt::format("tensor {}: {}", quote(name_), fault.cause()), fault.remedy());
    }
    if (!tensor) return false;
    Marks& marks = marks_of(value);
    const bool is_named = marks.named_in != Pass::Never && marks.named_in != pass_;
    // The arrays in an object, such as a DataFrame's blocks, mean nothing without it.
    if (is_named || (pass_ != Pass::Known && std::holds_alternative<InlineArray>(*tensor)))
      return true;
    marks.named_in = pass_;
    const auto* const view = std::get_if<StorageView>(&*tensor);
    named_bytes_ += name_.size() + sizeof(TorchContents::Named) +
                    (view != nullptr ? view->key.size() + 16 * view->view.strides.size() : 4096);
    count_steps(1);
    contents_.tensors.push_back({name_.empty() ? "tensor" : name_, role, std::move(*tensor)});
    return true;
  }

  void add_other(PickleValue value) {
    if (contents_.other_values.size() < most_other_values)
      contents_.other_values.push_back({name_.substr(0, 256), outline_of(pickle_, value)});
  }

  /// The keys "a.b", and "b" within "a", give one name; so do 1 and "1".
  void make_names_distinct() {
    std::vector<TorchContents::Named*> order;  // The tensors themselves are slow to move.
    order.reserve(contents_.tensors.size());
    for (TorchContents::Named& tensor : contents_.tensors) order.push_back(&tensor);
    for (bool is_changed = true; std::exchange(is_changed, false);) {
      std::ranges::stable_sort(order, {}, &TorchContents::Named::name);
      for (std::size_t first = 0, at = 1; at < order.size(); ++at) {
        if (order[at]->name != order[first]->name) first = at;
        if (first == at) continue;
        order[at]->name += fmt::format("#{}", at - first + 1);
        is_changed = true;
      }
    }
    std::vector<TorchContents::Named> sorted;
    sorted.reserve(order.size());
    for (TorchContents::Named* tensor : order) sorted.push_back(std::move(*tensor));
    contents_.tensors = std::move(sorted);
  }

  [[nodiscard]] std::optional<std::int64_t> stored_count(
      std::initializer_list<const char*> keys) const {
    for (const char* key : keys) {
      const PickleValue* const value = pickle_.find(pickle_.root, key);
      if (const auto count = value != nullptr ? pickled_integer(pickle_, *value) : std::nullopt)
        return count;
    }
    return std::nullopt;
  }

  const Pickle& pickle_;
  const bool is_lightning_;
  std::vector<Marks> containers_;
  std::vector<Marks> objects_;
  Pass pass_ = Pass::Known;
  bool has_passed_over_ = false;
  bool is_in_module_ = false;
  std::string name_;
  std::size_t depth_ = 0;
  std::uint64_t steps_ = 0;
  std::uint64_t named_bytes_ = 0;
  TorchContents contents_;
};

}  // namespace

TorchContents contents_of(const Pickle& pickle) { return ContentWalk(pickle).run(); }

}  // namespace tfkeep::formats

#include "checkpoints/catalog/standard_names.h"

#include <fmt/core.h>
#include <tfkeep/object_graph.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <initializer_list>
#include <map>
#include <unordered_set>

#include "base/text.h"

namespace tfkeep::checkpoints {
namespace {

using Entry = TensorCatalog::Entry;
constexpr std::size_t none = std::string_view::npos;

bool is_one_of(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

/// The length of the optimizer's name that is the first word of `name`, in any case, or else 0.
/// "AdamWeightDecay" and "lamb_m" start with one, and "lambda" does not.
std::size_t leading_optimizer_name(std::string_view name) {
  // A name stands before those that it starts with.
  constexpr std::string_view optimizers[] = {
      "adabelief", "adadelta", "adafactor", "adagradda", "adagrad", "adamax",          "adamw",
      "adam",      "ftrl",     "lamb",      "lars",      "lion",    "momentum",        "nadam",
      "novograd",  "radam",    "rmsprop",   "sgd",       "sm3",     "proximaladagrad", "yogi"};
  const auto lower = [](char letter) {
    return letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter;
  };
  for (const std::string_view optimizer : optimizers) {
    const std::size_t size = optimizer.size();
    if (std::ranges::equal(name.substr(0, size), optimizer, {}, lower) &&
        (name.size() == size || std::islower(static_cast<unsigned char>(name[size])) == 0))
      return size;
  }
  return 0;
}

bool is_power(const TensorInfo& tensor) {
  return tensor.shape.rank() == 0 &&
         is_one_of(without_number(last_part(tensor.name)), {"beta1_power", "beta2_power"});
}

/// In a scope such as Optax's "opt_state" or PyTorch's "optimizer.state". "optimizer" alone says
/// nothing, since Keras 3 and old Flax keep the weights there.
bool is_in_optimizer_state(std::string_view name) {
  if (name.find("state") == none) return false;
  std::string words = fmt::format("/{}/", name);
  std::ranges::replace_if(words, [](char letter) { return letter == '.' || letter == '_'; }, '/');
  return std::ranges::any_of(std::array{"/opt/state/", "/optim/state/", "/optimizer/state/"},
                             [&](const char* scope) { return words.find(scope) != none; });
}

class OptimizerSearch {
 public:
  OptimizerSearch(const TensorSource& source, std::vector<Entry>& entries)
      : source_(source), entries_(entries) {}

  void run() {
    for (const char separator : {'/', '.'}) find_scopes_named_like_tensors(separator);
    has_powers_ =
        std::ranges::any_of(entries_, [](const Entry& entry) { return is_power(*entry.tensor); });
    has_iteration_ = std::ranges::any_of(
        entries_, [](const Entry& entry) { return last_part(entry.tensor->name) == "iteration"; });
    for (Entry& entry : entries_) {
      if (is_slot(entry) || has_standard_name(*entry.tensor)) entry.role = Role::Optimizer;
    }
    for (const Entry& entry : entries_) {
      if (is_keras_counter(*entry.tensor)) mark_scope(scope_of(entry.tensor->name));
    }
  }

 private:
  [[nodiscard]] bool has(std::string_view scope, std::string_view name) const {
    return source_.find(std::string(scope).append("/").append(name)) != nullptr;
  }

  /// A slot is named after its weight, in one of three forms. A model can use two of them too, so
  /// there something else must point to an optimizer; until then the role is in doubt.
  bool is_slot(Entry& entry) {
    return entry.tensor->name.find(slot_marker) != none || is_t5_slot(entry) ||
           is_slot_before_weight(entry) || is_slot_after_weight(entry, '/') ||
           is_slot_after_weight(entry, '.');
  }

  /// WEIGHT_slot_v.
  bool is_t5_slot(Entry& entry) const {
    const std::string_view name = entry.tensor->name;
    const std::size_t end = name.rfind("_slot_");
    if (end != none && is_one_of(name.substr(end), {"_slot_m", "_slot_v", "_slot_vc", "_slot_vr"}))
      entry.named_after = source_.find(name.substr(0, end));
    return entry.named_after != nullptr;
  }

  /// OPTIMIZER/SLOT/WEIGHT, as in Keras 2, whose counter is "iteration".
  bool is_slot_before_weight(Entry& entry) const {
    const std::string_view name = entry.tensor->name;
    const bool is_class = is_optimizer_class(name.substr(0, name.find('/')));
    if (!is_class && !has_iteration_) return false;
    const TensorInfo* weight = source_.find(without_outer_scope(without_outer_scope(name)));
    if (weight == nullptr || weight->shape != entry.tensor->shape) return false;
    entry.named_after = weight;
    return is_class;
  }

  /// [SCOPE/]WEIGHT/SLOT. TensorFlow's moving averages have this form too, and so has the sum that
  /// one keeps beside "local_step". PyTorch's `separator` is a dot.
  bool is_slot_after_weight(Entry& entry, char separator) const {
    const TensorInfo& tensor = *entry.tensor;
    const std::string_view name = tensor.name;
    const std::string_view parent = scope_of(name, separator);
    const std::string_view slot = last_part(name, separator);
    if (!shared_endings_.contains(last_part(parent, separator)) || slot.find('/') != none ||
        name.ends_with(moving_average_suffix) || has(parent, "local_step"))
      return false;
    const bool names_optimizer = leading_optimizer_name(slot) > 0;
    for (std::string_view rest = parent; !rest.empty();
         rest = without_outer_scope(rest, separator)) {
      const TensorInfo* weight = source_.find(rest);
      if (weight == nullptr) continue;
      const bool is_factored = names_optimizer && tensor.shape.rank() < weight->shape.rank();
      if (weight->shape != tensor.shape && !is_factored) continue;
      entry.named_after = weight;
      const std::string_view scope = scope_of(parent.substr(0, parent.size() - rest.size()));
      return names_optimizer || is_optimizer_class(last_part(scope)) || has(scope, "iter") ||
             is_adam_moment(parent, slot);
    }
    return false;
  }

  /// The "NAME" and "NAME_1" of TensorFlow 1's Adam. TensorFlow numbers any two variables of one
  /// name so, so Adam's powers must be there too.
  [[nodiscard]] bool is_adam_moment(std::string_view parent, std::string_view slot) const {
    const std::string first(without_number(slot));
    return has_powers_ && first != "Variable" && has(parent, first) && has(parent, first + "_1");
  }

  /// Few scopes end as a tensor's name does, which spares most tensors a search for their weight.
  void find_scopes_named_like_tensors(char separator) {
    std::unordered_set<std::string_view> scope_endings;
    for (const Entry& entry : entries_)
      scope_endings.insert(last_part(scope_of(entry.tensor->name, separator), separator));
    for (const Entry& entry : entries_) {
      const std::string_view ending = last_part(entry.tensor->name, separator);
      if (scope_endings.contains(ending)) shared_endings_.insert(ending);
    }
  }

  /// TensorFlow 1's Adam puts its powers in any scope, and early Keras all in training/OPTIMIZER.
  [[nodiscard]] bool has_standard_name(const TensorInfo& tensor) const {
    const std::string_view name = tensor.name;
    const std::string_view rest = without_outer_scope(name);
    const std::string_view owner = rest.substr(0, rest.find('/'));
    return is_power(tensor) || is_in_optimizer_state(name) ||
           (without_number(name.substr(0, name.find('/'))) == "training" &&
            rest.find('/') != none && (is_optimizer_class(owner) || has(owner, "iterations")));
  }

  /// A scope with a counter is an optimizer's if it has a class's name. Under another name only its
  /// scalars are, and only if it holds Keras's hyperparameters or slots for weights outside it.
  void mark_scope(std::string_view scope) {
    const std::string start = std::string(scope) + "/";
    const auto inside = std::ranges::equal_range(entries_, start, {}, [&](const Entry& entry) {
      return std::string_view(entry.tensor->name).substr(0, start.size());
    });
    const bool is_class = is_optimizer_class(last_part(scope));
    const auto serves_outside = [&](const Entry& entry) {
      return entry.role == Role::Optimizer && entry.named_after != nullptr &&
             !entry.named_after->name.starts_with(start);
    };
    if (!is_class && !(has(scope, "decay") && has(scope, "learning_rate")) &&
        std::ranges::none_of(inside, serves_outside))
      return;
    for (Entry& entry : inside) {
      if (is_class || (entry.tensor->shape.rank() == 0 && scope_of(entry.tensor->name) == scope))
        entry.role = Role::Optimizer;
    }
  }

  const TensorSource& source_;
  std::vector<Entry>& entries_;
  std::unordered_set<std::string_view> shared_endings_;
  bool has_powers_ = false;
  bool has_iteration_ = false;
};

/// A byte for each value, or an array of wider integers, into which several are packed.
bool can_hold_quantized_values(const TensorInfo& tensor) {
  const DTypeKind kind = dtype_kind(tensor.dtype);
  const std::size_t size = dtype_size(tensor.dtype);
  const bool is_integer = kind == DTypeKind::Signed || kind == DTypeKind::Unsigned;
  return tensor.unreadable || (size == 1 && kind != DTypeKind::Bool) ||
         (is_integer && size <= 4 && tensor.shape.rank() > 0);
}

}  // namespace

std::string_view last_part(std::string_view name, char separator) {
  return name.substr(name.rfind(separator) + 1);
}

std::string_view scope_of(std::string_view name, char separator) {
  const std::size_t end = name.rfind(separator);
  return name.substr(0, end == none ? 0 : end);
}

std::string_view without_outer_scope(std::string_view name, char separator) {
  const std::size_t end = name.find(separator);
  return end == none ? std::string_view() : name.substr(end + 1);
}

std::string_view without_number(std::string_view name) {
  const std::size_t last = name.find_last_not_of("0123456789");
  return last != none && last + 1 < name.size() && name[last] == '_' ? name.substr(0, last) : name;
}

bool is_optimizer_class(std::string_view name) {
  return !name.empty() && leading_optimizer_name(name) == without_number(name).size();
}

bool is_keras_counter(const TensorInfo& tensor) {
  return tensor.shape.rank() == 0 && !scope_of(tensor.name).empty() &&
         is_one_of(last_part(tensor.name), {"iter", "iteration", "iterations"});
}

bool is_bookkeeping(const TensorSource& source, const TensorInfo& tensor) {
  const std::string_view name = tensor.name;
  // A hash table's rows are saved in any order.
  for (const auto& [own, other] : {std::pair("-keys", "-values"), std::pair("-values", "-keys")}) {
    if (name.ends_with(own) &&
        source.find(std::string(name.substr(0, name.rfind('-'))) + other) != nullptr)
      return true;
  }
  const bool counter =
      tensor.shape.rank() == 0 && (tensor.dtype == DType::Int64 || tensor.dtype == DType::Int32);
  const bool opaque = dtype_size(tensor.dtype) == 0 && !tensor.unreadable;
  return counter || opaque || short_key(name) == "global_step" ||
         (tensor.shape.rank() == 0 && short_key(name) == "step");
}

void mark_optimizer_state(const TensorSource& source, std::vector<Entry>& entries) {
  OptimizerSearch(source, entries).run();
}

void require_known_role(const Entry& entry, const NameFilter& filter) {
  if (entry.role != Role::Weight || entry.named_after == nullptr) return;
  const std::string_view name = entry.tensor->name;
  std::string_view own_part = name.substr(0, name.find('/'));
  for (const char separator : {'.', '/'}) {
    if (scope_of(name, separator).ends_with(entry.named_after->name))
      own_part = last_part(name, separator);
  }
  if (std::ranges::count(filter.include, own_part) != 0) return;
  throw Error(ErrorCode::InvalidArgument,
              fmt::format("{} may be a weight, or a slot or moving average of {}", quote(name),
                          quote(entry.named_after->name)),
              fmt::format("for a slot give --exclude {0}, for a weight --include '*' --include "
                          "{0}, and to use an average `ckpt convert --ema-name`",
                          quote(own_part)));
}

void mark_quantized(std::vector<Entry>& entries) {
  const auto start_of_last_part = [](std::string_view name) { return name.find_last_of("/.") + 1; };
  std::multimap<std::string, Entry*, std::less<>> narrow;
  for (Entry& entry : entries) {
    if (entry.role != Role::Weight || !can_hold_quantized_values(*entry.tensor)) continue;
    std::string name(short_key(entry.tensor->name));
    // Keras keeps "_kernel" beside "kernel_scale".
    if (const std::size_t at = start_of_last_part(name); name[at] == '_') name.erase(at, 1);
    narrow.emplace(std::move(name), &entry);
  }
  if (narrow.empty()) return;

  for (Entry& scale : entries) {
    const std::string_view name = short_key(scale.tensor->name);
    const std::size_t start = start_of_last_part(name);
    const std::size_t word =
        std::min({name.find("scale", start), name.find("absmax", start), name.find("SCB", start)});
    if (word == none) continue;
    const auto pair_with = [&](Entry& weight) {
      if (&weight != &scale) weight.is_quantized = scale.is_quantized = true;
    };
    // "a.weight_scale" scales what starts as "a.weight", and "a.scales" all in "a", or "a" itself.
    const std::string_view stem =
        name.substr(0, word > start && name[word - 1] == '_' ? word - 1 : word);
    for (auto next = narrow.lower_bound(stem);
         next != narrow.end() && next->first.starts_with(stem); ++next) {
      if (start_of_last_part(next->first) == start) pair_with(*next->second);
    }
    if (start == 0 || word != start) continue;
    if (const auto parent = narrow.find(name.substr(0, start - 1)); parent != narrow.end())
      pair_with(*parent->second);
  }
}

}  // namespace tfkeep::checkpoints

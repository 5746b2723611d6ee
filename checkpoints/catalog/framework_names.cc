#include "checkpoints/catalog/framework_names.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/text.h"
#include "checkpoints/catalog/standard_names.h"
#include "formats/keras/keras_files.h"

namespace tfkeep::checkpoints {
namespace {

/// Keras 2 on Windows puts a backslash between a list and its member.
constexpr const char* keras_separators = "/\\";

bool is_integer_scalar(const TensorInfo* tensor) {
  return tensor != nullptr && tensor->shape.rank() == 0 &&
         (tensor->dtype == DType::Int64 || tensor->dtype == DType::Int32);
}

/// An optimizer's first variable counts its steps. So may a layer's, which is why it needs a name
/// too.
bool is_keras_optimizer(const TensorSource& source, std::string_view path) {
  if (!is_integer_scalar(source.find(std::string(path) + "/vars/0"))) return false;
  const std::string_view own = path.substr(path.find_last_of(keras_separators) + 1);
  const auto named = source.origin().layer_names.find(path);
  const auto is_its_word = [](const std::string& word) {
    return word == "opt" || word.starts_with("optim");
  };
  return std::ranges::any_of(name_words(own), is_its_word) || is_optimizer_class(own) ||
         (named != source.origin().layer_names.end() && is_optimizer_class(named->second));
}

/// SLOT of a name [SCOPE.]state.N.SLOT, which an optimizer's state_dict() gives; otherwise empty.
std::string_view torch_slot_of(std::string_view name) {
  constexpr std::string_view slots[] = {"acc_delta",
                                        "ax",
                                        "col_var",
                                        "eta",
                                        "exp_avg",
                                        "exp_avg_sq",
                                        "exp_inf",
                                        "grad_avg",
                                        "max_exp_avg_sq",
                                        "momentum_buffer",
                                        "mu",
                                        "mu_product",
                                        "prev",
                                        "row_var",
                                        "square_avg",
                                        "step",
                                        "step_size",
                                        "sum",
                                        "variance"};
  const std::string_view parameter = scope_of(name, '.');
  const std::string_view number = last_part(parameter, '.');
  if (number.empty() || !std::ranges::all_of(number, is_digit) ||
      last_part(scope_of(parameter, '.'), '.') != "state")
    return {};
  const auto* const slot = std::ranges::find(slots, last_part(name, '.'));
  return slot != std::end(slots) ? *slot : std::string_view();
}

bool is_generator_state(const TensorInfo& tensor) {
  if (tensor.dtype != DType::UInt8 && tensor.dtype != DType::UInt32) return false;
  return std::ranges::any_of(name_words(tensor.name), [](const std::string& word) {
    return word == "rng" || word == "random";
  });
}

/// The older .h5 has a group for each layer, and in that each variable under its own name.
std::string_view older_variable_name(std::string_view key) {
  const bool is_in_model = key.starts_with("model_weights/");
  if (!is_in_model && !key.ends_with(":0")) return {};
  const std::string_view name = without_outer_scope(is_in_model ? without_outer_scope(key) : key);
  return name.substr(0, name.rfind(":0"));
}

}  // namespace

std::optional<Role> framework_role(const TensorSource& source, const TensorInfo& tensor) {
  if (const auto path = formats::keras_layer_of(tensor.name)) {
    if (is_keras_optimizer(source, *path)) return Role::Optimizer;
    const std::string_view top = path->substr(0, path->find_first_of(keras_separators));
    if (top == "metrics" || top == "_metrics") return Role::Bookkeeping;
  }
  if (tensor.name.starts_with("optimizer_weights/") || !torch_slot_of(tensor.name).empty())
    return Role::Optimizer;
  if (is_generator_state(tensor)) return Role::Bookkeeping;
  return std::nullopt;
}

bool is_framework_counter(const TensorSource& source, const TensorInfo& tensor) {
  if (tensor.shape.rank() != 0 || tensor.unreadable || dtype_size(tensor.dtype) == 0) return false;
  const std::string_view name = tensor.name;
  if (name.starts_with("optimizer_weights/"))
    return is_integer_scalar(&tensor) && last_part(name).starts_with("iter");
  if (const auto path = formats::keras_layer_of(name))
    return last_part(name) == "0" && is_keras_optimizer(source, *path);
  return torch_slot_of(name) == "step";
}

void mark_quantized_layers(std::vector<TensorCatalog::Entry>& entries) {
  std::set<std::optional<std::string_view>> layers;
  for (const TensorCatalog::Entry& entry : entries) {
    const TensorInfo& tensor = *entry.tensor;
    if ((tensor.dtype == DType::Int8 || tensor.dtype == DType::UInt8) && tensor.shape.rank() >= 2)
      layers.insert(formats::keras_layer_of(tensor.name));
  }
  layers.erase(std::nullopt);
  if (layers.empty()) return;
  for (TensorCatalog::Entry& entry : entries)
    entry.is_quantized |= layers.contains(formats::keras_layer_of(entry.tensor->name));
}

const TensorInfo* same_layers_tensor(const TensorCatalog::Entry& entry,
                                     const TensorCatalog& other) {
  if (entry.readable_name.empty()) return nullptr;
  const std::vector<const TensorInfo*> found = other.called(entry.readable_name);
  return found.size() == 1 ? found[0] : nullptr;
}

void require_layers_in_place(const TensorSource& one, const TensorSource& other) {
  const auto& names = one.origin().layer_names;
  if (names.empty() || other.origin().layer_names.empty() || names == other.origin().layer_names)
    return;
  const TensorCatalog ours(one);
  const TensorCatalog theirs(other);
  for (const TensorCatalog::Entry& entry : ours.entries()) {
    const TensorInfo* const same = same_layers_tensor(entry, theirs);
    if (same == nullptr || same->name == entry.tensor->name) continue;
    throw Error(
        ErrorCode::InvalidArgument, Location{other.origin().path},
        fmt::format("{} is {} here, but {} in {}", quote(entry.readable_name), quote(same->name),
                    quote(entry.tensor->name), one.origin().path.native()),
        "to go by the layers' names, convert both to safetensors with --readable-names");
  }
}

std::string name_by_layers(const TensorSource& source, const TensorInfo& tensor) {
  const auto& layer_names = source.origin().layer_names;
  if (layer_names.empty())
    return std::string(source.origin().format == "HDF5" ? older_variable_name(tensor.name) : "");
  std::string name = tensor.name;
  // From the end, so that the path before each replacement is still the stored one.
  for (std::size_t end = name.rfind('/'); end != 0 && end != std::string::npos;
       end = name.rfind('/', end - 1)) {
    const std::string_view path = std::string_view(name).substr(0, end);
    const auto named = layer_names.find(path);
    // Elsewhere the path has an attribute's name. Keras's own names only count the classes anew.
    if (named == layer_names.end() || last_part(scope_of(path)) != "layers" ||
        without_number(named->second) == without_number(last_part(path)))
      continue;
    const std::size_t start = scope_of(path).size() - std::string_view("layers").size();
    name.replace(start, end - start, named->second);
    if (start == 0) break;
    end = start;
  }
  return name != tensor.name ? name : std::string();
}

}  // namespace tfkeep::checkpoints

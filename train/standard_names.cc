#include "train/standard_names.h"

#include <tfkeep/object_graph.h>

#include <algorithm>
#include <initializer_list>

namespace tfkeep {
namespace {

bool is_one_of(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, without_number(name)) != names.end();
}

std::string_view first_part(std::string_view name) { return name.substr(0, name.find('/')); }

}  // namespace

std::string_view without_number(std::string_view name) {
  const std::size_t last = name.find_last_not_of("0123456789");
  return last != std::string_view::npos && last + 1 < name.size() && name[last] == '_'
             ? name.substr(0, last)
             : name;
}

bool is_optimizer_class(std::string_view name) {
  return is_one_of(name,
                   {"Adadelta", "Adagrad", "AdagradDA", "Adam", "AdaMax", "Adamax", "AdamW", "Ftrl",
                    "Momentum", "Nadam", "ProximalAdagrad", "RMSProp", "RMSprop", "SGD"});
}

bool is_named_after_a_weight(const TensorSource& source, std::string_view name) {
  if (name.find(slot_marker) != std::string_view::npos) return true;
  const std::size_t end = name.rfind('/');
  if (end == std::string_view::npos) return false;
  for (std::size_t start = 0; start < end; start = name.find('/', start) + 1) {
    if (source.find(name.substr(start, end - start)) != nullptr) return true;
  }
  return false;
}

bool is_bookkeeping(const TensorInfo& tensor) {
  const bool counter =
      tensor.shape.rank() == 0 && (tensor.dtype == DType::Int64 || tensor.dtype == DType::Int32);
  return counter || dtype_size(tensor.dtype) == 0 || short_key(tensor.name) == "global_step";
}

bool is_named_as_optimizer_state(const TensorSource& source, const TensorInfo& tensor) {
  const std::string_view name = tensor.name;
  const std::size_t slash = name.rfind('/');
  const std::string_view last = name.substr(slash + 1);
  if (tensor.shape.rank() == 0 && is_one_of(last, {"beta1_power", "beta2_power"})) return true;
  if (slash == std::string_view::npos) return false;

  // TensorFlow 1: WEIGHT/Adam. BERT's own optimizer: WEIGHT/adam_m.
  if (is_optimizer_class(last) || is_one_of(last, {"adam_m", "adam_v"})) {
    const TensorInfo* weight = source.find(name.substr(0, slash));
    return weight != nullptr && weight->shape == tensor.shape;
  }

  // Keras: training/Adam/..., Adam/beta_1, or Adam/WEIGHT/m.
  const bool in_training = is_one_of(first_part(name), {"training"});
  const std::string_view rest = in_training ? name.substr(name.find('/') + 1) : name;
  if (!is_optimizer_class(first_part(rest)) || first_part(rest) == rest) return false;
  const std::string_view below = rest.substr(rest.find('/') + 1);
  if (in_training) return true;
  return below == last ? tensor.shape.rank() == 0
                       : source.find(below.substr(0, below.rfind('/'))) != nullptr;
}

}  // namespace tfkeep

#include <tfkeep/cast.h>
#include <tfkeep/optimizers.h>

#include <algorithm>
#include <utility>

#include "base/require.h"
#include "base/text.h"
#include "checkpoints/catalog/standard_names.h"
#include "kernels/statistics/reductions.h"
#include "tensor_bundle/objects/guard.h"
#include "train/optimizers/training_state.h"

namespace tfkeep {
using namespace train;

ExponentialMovingAverage::ExponentialMovingAverage(NamedTensors variables, double decay,
                                                   bool zero_debias)
    : gate_(std::make_shared<Trackable::Guard>("the moving average")),
      variables_(std::move(variables)),
      decay_(decay) {
  if (!(decay >= 0 && decay <= 1)) refuse("the decay of a moving average must be from 0 to 1");
  if (zero_debias) weight_ = Tensor::scalar(0.0);
  for (const auto& [name, variable] : variables_) {
    const DType dtype = state_dtype(variable.dtype());
    shadows_[name] = zero_debias ? filled(dtype, variable.shape(), 0, variable.device())
                                 : converted_copy(variable, dtype);
  }
}

void ExponentialMovingAverage::apply(std::optional<std::int64_t> num_updates,
                                     const Stream& stream) {
  const Turn turn(*gate_);
  const auto updates = static_cast<double>(num_updates.value_or(0));
  // TensorFlow holds the decay as a float32, whatever the variables are.
  const double decay =
      static_cast<float>(num_updates ? std::min(decay_, (1 + updates) / (10 + updates)) : decay_);
  std::vector<Tensor> shadows;
  std::vector<Tensor> values;
  for (const auto& [name, variable] : variables_) {
    shadows.push_back(shadows_[name]);
    values.push_back(variable);
  }
  update_moving_averages(shadows, values, decay, stream);
  if (weight_)
    weight_->mutable_values<double>()[0] = decay * weight_->values<double>()[0] + (1 - decay);
}

Tensor ExponentialMovingAverage::average(std::string_view name) const {
  const Turn turn(*gate_);
  const auto found = shadows_.find(name);
  if (found == shadows_.end())
    throw Error(ErrorCode::NotFound, "there is no moving average of " + quote(name));
  const Tensor& shadow = found->second;
  if (!weight_ || weight_->values<double>()[0] == 0) return shadow;
  const Tensor wide = cast(to_device(shadow, Device::cpu()), DType::Float64);
  kernels::divide(wide.mutable_values<double>(), weight_->values<double>()[0]);
  return to_device(cast(wide, shadow.dtype()), shadow.device());
}

NamedTensors ExponentialMovingAverage::state() const {
  NamedTensors state;
  for (const auto& [name, shadow] : shadows_)
    state[name + std::string(checkpoints::moving_average_suffix) + (weight_ ? "/biased" : "")] =
        shadow;
  if (weight_) state["ExponentialMovingAverage/weight"] = *weight_;
  return state;
}

NamedTensors ExponentialMovingAverage::variables_to_restore() const {
  NamedTensors variables;
  for (const auto& [name, variable] : variables_)
    variables[name + std::string(checkpoints::moving_average_suffix)] = variable;
  return variables;
}

void ExponentialMovingAverage::track(Trackable& node) const {
  node.guard_with(gate_);
  for (const auto& [name, tensor] : state()) track_tensor(node, name, tensor, name);
}

}  // namespace tfkeep

#include <tfkeep/loss_scale.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/require.h"

namespace tfkeep {

LossScale::LossScale(double initial, std::int64_t period, double multiplier)
    : value_(Tensor::scalar(static_cast<float>(initial))),
      period_(period),
      multiplier_(static_cast<float>(multiplier)) {
  if (!(value() > 0) || std::isinf(value()) || period < 1 || !(multiplier >= 1))
    refuse("a loss scale must be positive, and its period and multiplier at least 1");
}

LossScale LossScale::fixed(double scale) { return {scale, 1, 1}; }

LossScale LossScale::dynamic(double initial, std::int64_t period, double multiplier) {
  return {initial, period, multiplier};
}

void LossScale::update(bool gradients_were_finite) {
  float& scale = value_.mutable_values<float>()[0];
  std::int64_t& good = good_steps_.mutable_values<std::int64_t>()[0];
  if (!gradients_were_finite) {
    ++skipped_steps_.mutable_values<std::int64_t>()[0];
    scale = std::max(scale / multiplier_, std::numeric_limits<float>::min());
    good = 0;
  } else if (++good >= period_) {
    if (std::isfinite(scale * multiplier_)) scale *= multiplier_;
    good = 0;
  }
}

NamedTensors LossScale::state() const {
  NamedTensors state{{"skipped_steps", skipped_steps_}};
  // A fixed scale is the program's choice, which a checkpoint should not override.
  if (is_dynamic()) state.insert({{"current_loss_scale", value_}, {"good_steps", good_steps_}});
  return state;
}

void LossScale::track(Trackable& node) const {
  for (const auto& [name, tensor] : state()) node.add(name, tensor);
}

}  // namespace tfkeep

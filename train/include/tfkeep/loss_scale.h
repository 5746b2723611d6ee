#pragma once

#include <tfkeep/checkpoint.h>
#include <tfkeep/tensor.h>

#include <cstdint>

namespace tfkeep {

/// What to multiply the loss by, so that small 16-bit gradients do not vanish. An optimizer divides
/// the gradients by it, and skips a step whose gradients are not finite. Copies share their state.
class LossScale {
 public:
  /// Each throws InvalidArgument for a scale that is not positive.
  static LossScale fixed(double scale);
  /// Grows by `multiplier` after `period` good steps in a row, and shrinks by it at each bad one.
  static LossScale dynamic(double initial = 32768, std::int64_t period = 2000,
                           double multiplier = 2);

  [[nodiscard]] bool is_dynamic() const noexcept { return multiplier_ != 1; }
  [[nodiscard]] float value() const { return value_.values<float>()[0]; }
  [[nodiscard]] std::int64_t good_steps() const { return good_steps_.values<std::int64_t>()[0]; }
  [[nodiscard]] std::int64_t skipped_steps() const {
    return skipped_steps_.values<std::int64_t>()[0];
  }

  /// Takes note of a step.
  void update(bool gradients_were_finite);
  /// What changes, under the names of TensorFlow's class, and "skipped_steps". The memory is
  /// shared.
  [[nodiscard]] NamedTensors state() const;
  /// Adds state() to `node`.
  void track(Trackable& node) const;

 private:
  LossScale(double initial, std::int64_t period, double multiplier);

  Tensor value_;
  Tensor good_steps_ = Tensor::scalar(std::int64_t{0});
  Tensor skipped_steps_ = Tensor::scalar(std::int64_t{0});
  std::int64_t period_;
  float multiplier_;
};

}  // namespace tfkeep

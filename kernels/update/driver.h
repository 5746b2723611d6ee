#pragma once

// What a device does for a step. Arguments have been checked, and a driver knows no formula.

#include <tfkeep/gpu.h>
#include <tfkeep/tensor.h>
#include <tfkeep/update.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "kernels/update/pass.h"

namespace tfkeep::kernels {

template <class T>
struct Job {
  Pass<T> pass;
  /// How many elements the variable has, or one of its rows if the job is sparse.
  std::size_t length = 0;
  /// The row that each row of the gradient updates, in order. Empty for a dense job.
  std::span<const std::int64_t> rows;
  /// Unless 0, how many elements the variable has: all take a step, with zeros for a gradient
  /// outside `rows`. Those are then distinct, if there are any, and the gradient is of type T.
  std::size_t padded_length = 0;

  [[nodiscard]] bool mixes_types() const {
    bool mixed = false;
    pass.for_each_array([&](const Floats& floats) { mixed |= floats.dtype != dtype_of<T>(); });
    return mixed;
  }
};

class Driver {
 public:
  virtual ~Driver() = default;

  /// Whether it takes a job with a `padded_length`.
  [[nodiscard]] virtual bool pads_gradients() const { return false; }
  /// No job is empty.
  virtual void run(const formulas::Formula<float>& formula, std::span<const Job<float>> jobs) = 0;
  virtual void run(const formulas::Formula<double>& formula, std::span<const Job<double>> jobs) = 0;
  virtual std::vector<double> squared_norms(std::span<const Tensor* const> tensors) = 0;
  /// Zeros that last as long as the driver, and the work that it has queued.
  virtual Tensor scratch(DType dtype, Shape shape) = 0;
};

std::unique_ptr<Driver> cpu_driver();

inline Floats floats_of(const Tensor& tensor) {
  return {static_cast<std::byte*>(tensor.address()), tensor.dtype()};
}

template <class T>
Clip<T> clip_of(const std::optional<Bounds>& bounds) {
  if (!bounds) return {};
  return {.on = true, .low = static_cast<T>(bounds->low), .high = static_cast<T>(bounds->high)};
}

}  // namespace tfkeep::kernels

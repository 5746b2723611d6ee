#pragma once

#include <tfkeep/update.h>

#include <optional>
#include <string_view>

#include "kernels/update/driver.h"

namespace tfkeep::kernels {

/// An update's sparse gradient, on its way from what was given to what the rule's pass reads.
class SparseGradient {
 public:
  /// Checks the indices, and sums the rows if the SparseMode does that before it clips.
  SparseGradient(std::string_view op, const Update& update, const StepOptions& options,
                 Driver& driver);

  /// Carries out SparseMode::Keras, once the gradient's factor is known.
  void merge_as_keras(const Rule& rule, const StepOptions& options, double factor);

  Tensor values;
  /// See formulas::Gradient.
  std::optional<Tensor> sizes;
  /// Int64, on the CPU. Absent if the gradient has become dense.
  std::optional<Tensor> rows;
  /// Whether the other rows take a step too, with zeros.
  bool is_padded = false;
  /// Whether `values` have been multiplied by the factor and clipped.
  bool is_clipped = false;

 private:
  enum class Sizes { None, Squares, Magnitudes };
  struct Merge {
    bool pads = false;
    double factor = 1;
    std::optional<Bounds> clip;
    Sizes sizes = Sizes::None;
  };
  /// Leaves one entry for each row. False if that was so already, and nothing was done.
  bool merge_rows(Merge merge);
  template <class T>
  void add_entries(const Merge& merge, std::span<const std::int64_t> targets,
                   std::int64_t target_count);

  const Update& update_;
  Driver& driver_;
};

}  // namespace tfkeep::kernels

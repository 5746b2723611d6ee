#pragma once

// For the tests of programs that use tfkeep.

#include <tfkeep/tensor.h>

#include <functional>
#include <string_view>
#include <vector>

namespace tfkeep {

/// For each input, a float64 Jacobian of shape [outputs, inputs], both counted in row-major order.
/// A complex element counts as two: its real part, then its imaginary one.
struct Jacobians {
  std::vector<Tensor> analytic;
  std::vector<Tensor> numeric;

  /// The largest difference between the two; infinite if either holds a NaN that the other lacks.
  [[nodiscard]] double max_error() const;
};

using Function = std::function<Tensor(const std::vector<Tensor>& inputs)>;
/// Given the gradient of the output, returns that of each input.
using Backward = std::function<std::vector<Tensor>(const std::vector<Tensor>& inputs,
                                                   const Tensor& output_gradient)>;

/// As `tf.test.compute_gradient`: central differences in the inputs' own precision, beside what
/// the hand-written `backward` gives, if there is one. The inputs are left unchanged.
Jacobians compute_gradient(const Function& function, const Backward& backward,
                           const std::vector<Tensor>& inputs, double delta = 1.0 / 1024);

/// Throws InvalidArgument, naming the first difference, unless two serialized GraphDefs have the
/// same nodes: op, device, inputs and attributes, with tensors compared by value. Like
/// TensorFlow's, it ignores the order of nodes and of control inputs, versions, the function
/// library, attributes that start with "_", and the random names of savers and hash tables.
void assert_equal_graph_def(std::string_view expected, std::string_view actual);

}  // namespace tfkeep

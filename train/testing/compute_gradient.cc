#include <fmt/core.h>
#include <tfkeep/statistics.h>
#include <tfkeep/testing.h>

#include <algorithm>

#include "base/require.h"
#include "kernels/cast/blocks.h"

namespace tfkeep {
namespace {

std::size_t number_count(const Tensor& tensor) {
  const DTypeKind kind = dtype_kind(tensor.dtype());
  if (kind != DTypeKind::Float && kind != DTypeKind::Complex) {
    refuse(
        fmt::format("compute_gradient: a {} tensor has no gradient", dtype_name(tensor.dtype())));
  }
  return tensor.element_count() * kernels::parts_of(tensor.dtype());
}

std::vector<double> numbers_of(const Tensor& tensor, const Tensor& like, const char* what) {
  if (tensor.shape() != like.shape() || number_count(tensor) != number_count(like)) {
    refuse(fmt::format("compute_gradient: {} is {} {}, not {} {}", what, dtype_name(tensor.dtype()),
                       tensor.shape().to_string(), dtype_name(like.dtype()),
                       like.shape().to_string()));
  }
  std::vector<double> numbers(number_count(tensor));
  kernels::load_numbers(tensor.dtype(), tensor.bytes().data(), numbers.size(), numbers.data());
  return numbers;
}

void set_number(const Tensor& tensor, std::size_t index, double value) {
  const std::size_t width = dtype_size(tensor.dtype()) / kernels::parts_of(tensor.dtype());
  kernels::store_numbers(&value, 1, tensor.dtype(), tensor.mutable_bytes().data() + index * width);
}

Tensor blank_jacobian(const Tensor& output, const Tensor& input) {
  return Tensor::zeros(DType::Float64, {static_cast<std::int64_t>(number_count(output)),
                                        static_cast<std::int64_t>(number_count(input))});
}

Tensor numeric_jacobian(const Function& function, const std::vector<Tensor>& inputs,
                        const Tensor& varied, const Tensor& output, double delta) {
  Tensor jacobian = blank_jacobian(output, varied);
  const std::vector<double> original = numbers_of(varied, varied, "an input");
  for (std::size_t column = 0; column < original.size(); ++column) {
    const auto outputs_at = [&](double value) {
      set_number(varied, column, value);
      return numbers_of(function(inputs), output, "an output");
    };
    const std::vector<double> above = outputs_at(original[column] + delta);
    const std::vector<double> below = outputs_at(original[column] - delta);
    set_number(varied, column, original[column]);
    for (std::size_t row = 0; row < above.size(); ++row) {
      jacobian.mutable_values<double>()[row * original.size() + column] =
          (above[row] - below[row]) / (2 * delta);
    }
  }
  return jacobian;
}

}  // namespace

double Jacobians::max_error() const {
  if (analytic.size() != numeric.size())
    refuse("compute_gradient was given no backward function to compare with");
  double error = 0;
  for (std::size_t input = 0; input < analytic.size(); ++input)
    error = std::max(error, change_between(analytic[input], numeric[input]).max_absolute);
  return error;
}

Jacobians compute_gradient(const Function& function, const Backward& backward,
                           const std::vector<Tensor>& inputs, double delta) {
  if (!(delta > 0)) refuse("compute_gradient: delta must be positive");
  std::vector<Tensor> copies;
  copies.reserve(inputs.size());
  for (const Tensor& input : inputs) copies.push_back(input.clone());
  const Tensor output = function(copies);

  Jacobians jacobians;
  for (const Tensor& input : copies) {
    jacobians.numeric.push_back(numeric_jacobian(function, copies, input, output, delta));
    if (backward) jacobians.analytic.push_back(blank_jacobian(output, input));
  }
  for (std::size_t row = 0; backward && row < number_count(output); ++row) {
    const Tensor chosen = Tensor::zeros(output.dtype(), output.shape());
    set_number(chosen, row, 1);
    const std::vector<Tensor> gradients = backward(copies, chosen);
    if (gradients.size() != inputs.size()) {
      refuse(fmt::format("compute_gradient: {} gradients came back for {} inputs", gradients.size(),
                         inputs.size()));
    }
    for (std::size_t input = 0; input < inputs.size(); ++input) {
      const std::vector<double> numbers = numbers_of(gradients[input], inputs[input], "a gradient");
      std::ranges::copy(
          numbers,
          jacobians.analytic[input].mutable_values<double>().subspan(row * numbers.size()).begin());
    }
  }
  return jacobians;
}

}  // namespace tfkeep

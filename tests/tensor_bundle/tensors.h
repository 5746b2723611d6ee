#pragma once

#include <tfkeep/tensor.h>

#include <numeric>
#include <string>
#include <vector>

#include "base/bytes.h"

namespace tfkeep::test {

/// float32 0, 1, 2, ... plus `first`.
inline Tensor counting(const Shape& shape, float first = 0) {
  std::vector<float> values(shape.element_count());
  std::iota(values.begin(), values.end(), first);
  return Tensor::copy_of(values, shape);
}

inline std::vector<float> floats_of(const Tensor& tensor) {
  return {tensor.values<float>().begin(), tensor.values<float>().end()};
}

/// Equal for tensors that are equal bit for bit.
inline std::string fingerprint(const Tensor& tensor) {
  std::string text = std::string(dtype_name(tensor.dtype())) + tensor.shape().to_string();
  if (!tensor.holds_strings()) return text.append(text_of(tensor.bytes()));
  for (const std::string& element : tensor.strings())
    text += std::to_string(element.size()) + ":" + element;
  return text;
}

}  // namespace tfkeep::test

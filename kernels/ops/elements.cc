#include "kernels/ops/elements.h"

#include <tfkeep/error.h>

#include "kernels/ops/refusal.h"

namespace tfkeep::kernels {

std::size_t axis_among(std::string_view op, std::int64_t axis, std::size_t rank,
                       const Tensor& tensor) {
  const auto count = static_cast<std::int64_t>(rank);
  if (axis < -count || axis >= count)
    refuse(op, "axis {} is out of range for {}", axis, describe(tensor));
  return static_cast<std::size_t>(axis < 0 ? axis + count : axis);
}

Shape result_shape(std::string_view op, std::vector<std::int64_t> sizes) {
  try {
    return Shape(std::move(sizes));
  } catch (const Error& error) {
    refuse(op, "{}", error.what());
  }
}

std::string list_text(std::span<const std::int64_t> numbers) {
  std::string text;
  for (const std::int64_t number : numbers)
    text += (text.empty() ? "" : ", ") + std::to_string(number);
  return "[" + text + "]";
}

}  // namespace tfkeep::kernels

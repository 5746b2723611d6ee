#include "kernels/ops/elements.h"

#include "kernels/refusal.h"

namespace tfkeep {

std::size_t axis_among(std::string_view op, std::int64_t axis, std::size_t rank,
                       const Tensor& tensor) {
  const auto count = static_cast<std::int64_t>(rank);
  if (axis < -count || axis >= count)
    refuse(op, "axis {} is out of range for {}", axis, describe(tensor));
  return static_cast<std::size_t>(axis < 0 ? axis + count : axis);
}

std::string list_text(std::span<const std::int64_t> numbers) {
  std::string text;
  for (const std::int64_t number : numbers)
    text += (text.empty() ? "" : ", ") + std::to_string(number);
  return "[" + text + "]";
}

}  // namespace tfkeep

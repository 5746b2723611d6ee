#include <tfkeep/tensor_spec.h>

#include <fmt/core.h>
#include <tfkeep/error.h>

#include <algorithm>

#include "base/text.h"

namespace tfkeep {
namespace {

using Size = PartialShape::Size;

Error unfit(const PartialShape& shape, std::string_view cause) {
  return {ErrorCode::InvalidArgument, fmt::format("the shape {} {}", shape.to_string(), cause)};
}

}  // namespace

PartialShape::PartialShape(std::vector<Size> sizes) : sizes_(std::move(sizes)) {
  if (std::ranges::any_of(*sizes_, [](Size size) { return size && *size < 0; })) {
    throw unfit(*this, "has a negative size; an unknown one is std::nullopt");
  }
  if (sizes_->size() > Shape::max_rank) throw unfit(*this, "has too many axes");
}

PartialShape::PartialShape(const Shape& shape)
    : sizes_(std::in_place, shape.sizes().begin(), shape.sizes().end()) {}

std::optional<std::size_t> PartialShape::rank() const noexcept {
  return sizes_ ? std::optional(sizes_->size()) : std::nullopt;
}

const std::vector<Size>& PartialShape::sizes() const {
  if (!sizes_) throw unfit(*this, "has no known rank");
  return *sizes_;
}

Size PartialShape::operator[](std::int64_t axis) const {
  if (!sizes_) return std::nullopt;
  const std::int64_t count = std::ssize(*sizes_);
  if (axis < -count || axis >= count) throw unfit(*this, fmt::format("has no axis {}", axis));
  return (*sizes_)[static_cast<std::size_t>(axis < 0 ? axis + count : axis)];
}

bool PartialShape::is_fully_defined() const noexcept {
  return sizes_ && std::ranges::count(*sizes_, Size()) == 0;
}

std::optional<std::uint64_t> PartialShape::element_count() const {
  return is_fully_defined() ? std::optional(to_shape().element_count()) : std::nullopt;
}

Shape PartialShape::to_shape() const {
  if (!is_fully_defined()) throw unfit(*this, "is not fully known");
  std::vector<std::int64_t> known;
  for (const Size size : *sizes_) known.push_back(*size);
  return Shape(std::move(known));
}

bool PartialShape::is_compatible_with(const PartialShape& other) const noexcept {
  return !sizes_ || !other.sizes_ ||
         std::ranges::equal(*sizes_, *other.sizes_,
                            [](Size left, Size right) { return !left || !right || left == right; });
}

bool PartialShape::is_subtype_of(const PartialShape& other) const {
  return most_specific_compatible_shape(other) == other;
}

PartialShape PartialShape::merge_with(const PartialShape& other) const {
  if (!is_compatible_with(other)) throw unfit(*this, "is not compatible with " + other.to_string());
  if (!sizes_ || !other.sizes_) return sizes_ ? *this : other;
  std::vector<Size> merged = *sizes_;
  std::ranges::transform(merged, *other.sizes_, merged.begin(),
                         [](Size left, Size right) { return left ? left : right; });
  return PartialShape(std::move(merged));
}

PartialShape PartialShape::most_specific_compatible_shape(const PartialShape& other) const {
  if (!sizes_ || rank() != other.rank()) return {};
  std::vector<Size> common = *sizes_;
  std::ranges::transform(common, *other.sizes_, common.begin(),
                         [](Size left, Size right) { return left == right ? left : Size(); });
  return PartialShape(std::move(common));
}

PartialShape PartialShape::with_rank(std::size_t rank) const {
  if (rank > Shape::max_rank) throw unfit(*this, fmt::format("cannot have {} axes", rank));
  return merge_with(PartialShape(std::vector<Size>(rank)));
}

PartialShape PartialShape::concatenate(const PartialShape& other) const {
  if (!sizes_ || !other.sizes_) return {};
  std::vector<Size> both = *sizes_;
  both.insert(both.end(), other.sizes_->begin(), other.sizes_->end());
  return PartialShape(std::move(both));
}

PartialShape PartialShape::slice(std::size_t begin, std::size_t end) const {
  if (!sizes_) return {};
  end = std::min(end, sizes_->size());
  return PartialShape(
      std::vector<Size>(sizes_->data() + std::min(begin, end), sizes_->data() + end));
}

std::string PartialShape::to_string() const {
  if (!sizes_) return "<unknown>";
  std::string text;
  for (const Size size : *sizes_)
    text += (text.empty() ? "" : ", ") + (size ? std::to_string(*size) : "None");
  return "(" + text + (sizes_->size() == 1 ? ",)" : ")");
}

bool TensorSpec::is_compatible_with(const TensorSpec& other) const noexcept {
  return dtype == other.dtype && shape.is_compatible_with(other.shape);
}

bool TensorSpec::is_compatible_with(const Tensor& tensor) const {
  return is_compatible_with(type_spec_from_value(tensor));
}

bool TensorSpec::is_subtype_of(const TensorSpec& other) const {
  return most_specific_common_supertype(other) == other;
}

std::optional<TensorSpec> TensorSpec::most_specific_common_supertype(
    const TensorSpec& other) const {
  if (dtype != other.dtype || name != other.name) return std::nullopt;
  return TensorSpec{shape.most_specific_compatible_shape(other.shape), dtype, name};
}

std::string TensorSpec::to_string() const {
  return fmt::format("TensorSpec(shape={}, dtype={}{})", shape.to_string(), dtype_name(dtype),
                     name.empty() ? "" : ", name=" + quote(name));
}

TensorSpec type_spec_from_value(const Tensor& tensor) { return {tensor.shape(), tensor.dtype()}; }

}  // namespace tfkeep

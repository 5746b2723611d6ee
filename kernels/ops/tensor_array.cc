#include <tfkeep/tensor_array.h>

#include <tfkeep/ops.h>

#include <algorithm>
#include <numeric>

#include "kernels/ops/elements.h"
#include "kernels/ops/refusal.h"

namespace tfkeep {
using namespace kernels;

namespace {

constexpr std::string_view array_op = "TensorArray";

std::vector<std::int64_t> first_indices(std::size_t count) {
  std::vector<std::int64_t> indices(count);
  std::iota(indices.begin(), indices.end(), 0);
  return indices;
}

std::optional<std::int64_t> repeated_in(std::vector<std::int64_t> indices) {
  std::ranges::sort(indices);
  const auto found = std::ranges::adjacent_find(indices);
  return found == indices.end() ? std::nullopt : std::optional(*found);
}

std::int64_t rows_of(const Tensor& value) {
  if (value.shape().rank() == 0) refuse(array_op, "{} has no rows", describe(value));
  return value.shape()[0];
}

}  // namespace

bool TensorArraySpec::is_compatible_with(const TensorArraySpec& other) const noexcept {
  return dtype == other.dtype && dynamic_size == other.dynamic_size &&
         element_shape.is_compatible_with(other.element_shape);
}

bool TensorArraySpec::is_subtype_of(const TensorArraySpec& other) const {
  return is_compatible_with(other) && element_shape.is_subtype_of(other.element_shape);
}

std::optional<TensorArraySpec> TensorArraySpec::most_specific_common_supertype(
    const TensorArraySpec& other) const {
  if (dtype != other.dtype || dynamic_size != other.dynamic_size) return std::nullopt;
  return TensorArraySpec{element_shape.most_specific_compatible_shape(other.element_shape), dtype,
                         dynamic_size, infer_shape && other.infer_shape};
}

TensorArray::TensorArray(TensorArraySpec spec, std::size_t size, bool clear_after_read)
    : spec_(std::move(spec)), clear_after_read_(clear_after_read), elements_(size) {}

void TensorArray::store(const std::vector<std::int64_t>& indices, std::vector<Tensor> values) {
  if (const auto twice = repeated_in(indices))
    refuse(array_op, "element {} is written twice", *twice);
  PartialShape shape = spec_.element_shape;
  std::size_t needed = size();
  for (std::size_t i = 0; i < indices.size(); ++i) {
    const auto index = static_cast<std::size_t>(indices[i]);
    if (index >= (spec_.dynamic_size ? elements_.max_size() : size())) {
      refuse(array_op, "cannot write element {} of {}", indices[i], size());
    }
    if (index < size() && (elements_[index].value || elements_[index].was_read)) {
      refuse(array_op, "element {} has already been {}", index,
             elements_[index].was_read ? "read" : "written");
    }
    if (values[i].dtype() != spec_.dtype || !shape.is_compatible_with(values[i].shape())) {
      refuse(array_op, "got {} for elements of {} {}", describe(values[i]), dtype_name(spec_.dtype),
             shape.to_string());
    }
    if (spec_.infer_shape) shape = values[i].shape();
    needed = std::max(needed, index + 1);
  }
  elements_.resize(needed);
  spec_.element_shape = std::move(shape);
  for (std::size_t i = 0; i < indices.size(); ++i)
    elements_[static_cast<std::size_t>(indices[i])].value = std::move(values[i]);
}

void TensorArray::write(std::int64_t index, const Tensor& value) {
  store({index}, {value.clone()});
}

void TensorArray::scatter(const std::vector<std::int64_t>& indices, const Tensor& value) {
  if (rows_of(value) != std::ssize(indices))
    refuse(array_op, "got {} indices for the rows of {}", indices.size(), describe(value));
  store(indices, tfkeep::unstack(value));
}

void TensorArray::unstack(const Tensor& value) {
  scatter(first_indices(static_cast<std::size_t>(rows_of(value))), value);
}

void TensorArray::split(const Tensor& value, const std::vector<std::int64_t>& lengths) {
  std::int64_t left = rows_of(value);
  std::vector<std::int64_t> begin(value.shape().rank());
  std::vector<std::int64_t> sizes = value.shape().sizes();
  std::vector<Tensor> parts;
  for (const std::int64_t length : lengths) {
    if (length < 0 || length > left) break;
    sizes[0] = length;
    parts.push_back(slice(value, begin, sizes));
    begin[0] += length;
    left -= length;
  }
  if (left != 0 || parts.size() != lengths.size()) {
    refuse(array_op, "the lengths {} do not make up the rows of {}", list_text(lengths),
           describe(value));
  }
  if (!spec_.dynamic_size && lengths.size() != size())
    refuse(array_op, "got {} lengths for {} elements", lengths.size(), size());
  store(first_indices(lengths.size()), std::move(parts));
}

std::vector<Tensor> TensorArray::look_up(const std::vector<std::int64_t>& indices) const {
  if (const auto twice = repeated_in(indices); twice && clear_after_read_) {
    refuse(array_op, "element {} is read twice, and clear_after_read is on", *twice);
  }
  std::vector<Tensor> values;
  for (const std::int64_t index : indices) {
    if (static_cast<std::size_t>(index) >= size())
      refuse(array_op, "cannot read element {} of {}", index, size());
    const Element& element = elements_[static_cast<std::size_t>(index)];
    if (element.was_read && clear_after_read_)
      refuse(array_op, "element {} has already been read, and clear_after_read is on", index);
    if (!element.value && !spec_.element_shape.is_fully_defined()) {
      refuse(array_op, "element {} was never written, and its shape is only known to be {}", index,
             spec_.element_shape.to_string());
    }
    values.push_back(element.value ? *element.value
                                   : Tensor::zeros(spec_.dtype, spec_.element_shape.to_shape()));
  }
  return values;
}

void TensorArray::mark_read(const std::vector<std::int64_t>& indices) {
  for (const std::int64_t index : indices) {
    Element& element = elements_[static_cast<std::size_t>(index)];
    element.was_read = true;
    if (clear_after_read_) element.value.reset();
  }
}

Tensor TensorArray::without_rows(const PartialShape& row) const {
  if (!row.is_fully_defined())
    refuse(array_op, "cannot join no elements of the shape {}", spec_.element_shape.to_string());
  return Tensor::zeros(spec_.dtype, PartialShape{0}.concatenate(row).to_shape());
}

Tensor TensorArray::read(std::int64_t index) {
  const Tensor value = look_up({index}).front();
  mark_read({index});
  return clear_after_read_ ? value : value.clone();
}

Tensor TensorArray::gather(const std::vector<std::int64_t>& indices) {
  if (indices.empty()) return without_rows(spec_.element_shape);
  Tensor stacked = tfkeep::stack(look_up(indices));
  mark_read(indices);
  return stacked;
}

Tensor TensorArray::stack() { return gather(first_indices(size())); }

Tensor TensorArray::concat() {
  if (size() == 0) return without_rows(spec_.element_shape.slice(1));
  const std::vector<std::int64_t> indices = first_indices(size());
  Tensor joined = tfkeep::concat(look_up(indices));
  mark_read(indices);
  return joined;
}

}  // namespace tfkeep

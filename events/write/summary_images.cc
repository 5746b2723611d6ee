// Only a program that calls into this file loads the PNG library.

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "base/threads/parallel.h"
#include "events/write/image_batch.h"
#include "events/write/summary_state.h"
#include "formats/image/png_writer.h"

namespace tfkeep {
using namespace events;

namespace {

constexpr std::string_view axis_letters = "NHWC";

/// The pixels as bytes, in their own order.
Tensor as_bytes(const Tensor& tensor, std::string_view tag, std::uint64_t& clamped) {
  if (tensor.dtype() == DType::UInt8) return tensor;
  const DTypeKind kind = dtype_kind(tensor.dtype());
  const float white = kind == DTypeKind::Float || kind == DTypeKind::Bool ? 1 : 255;
  const float scale = white == 1 ? 255.5F : 1;  // As TensorFlow scales.
  const Tensor floats = real_numbers_as(DType::Float32, tensor, tag);
  Tensor bytes = Tensor::uninitialized(DType::UInt8, tensor.shape());
  std::uint8_t* target = bytes.mutable_values<std::uint8_t>().data();
  std::uint64_t outside = 0;
  for (const float value : floats.values<float>()) {
    const float kept = std::min(white, std::max(0.0F, value));
    outside += kept != value;
    *target++ = static_cast<std::uint8_t>(kept * scale);
  }
  clamped = outside;
  return bytes;
}

Tensor images_tensor(const ImageBatch& batch) {
  std::vector<std::string> strings(2 + batch.count);
  strings[0] = std::to_string(batch.width);
  strings[1] = std::to_string(batch.height);
  parallel_for(batch.count, buffered_worker_count(),
               [&](std::size_t index, std::size_t) { strings[2 + index] = batch.png(index); });
  return Tensor::of_strings(std::move(strings));
}

}  // namespace

ImageBatch ImageBatch::from(const Tensor& tensor, std::string_view layout, std::string_view tag) {
  const Shape& shape = tensor.shape();
  if (layout.empty()) layout = shape.rank() == 2 ? "HW" : shape.rank() == 3 ? "HWC" : "NHWC";
  const auto refuse = [&](std::string_view cause) {
    refuse_summary(tag, fmt::format("pixels of shape {} in the layout {} {}", shape.to_string(),
                                    printable(layout), cause));
  };
  if (layout.size() != shape.rank()) refuse("need a letter for each axis");

  enum Axis { N, H, W, C };  // In the order of axis_letters.
  std::size_t sizes[] = {1, 1, 1, 1};
  std::size_t strides[] = {0, 0, 0, 0};
  if (shape.element_count() == 0) refuse("are empty");
  for (std::size_t axis = shape.rank(), stride = 1; axis-- > 0;) {
    const std::size_t which = axis_letters.find(layout[axis]);
    if (which == std::string_view::npos || strides[which] != 0) {
      refuse("may have only N, H, W and C, once each");
    }
    sizes[which] = static_cast<std::size_t>(shape[axis]);
    strides[which] = std::exchange(stride, stride * sizes[which]);
  }
  if (strides[H] == 0 || strides[W] == 0) refuse("need both H and W");
  if (sizes[C] > 4) refuse("have more than 4 channels; name their real layout, such as CHW");

  ImageBatch batch{.count = sizes[N], .height = sizes[H], .width = sizes[W], .channels = sizes[C]};
  const Tensor bytes = as_bytes(tensor, tag, batch.clamped);
  const std::uint8_t* const source = bytes.values<std::uint8_t>().data();
  batch.pixels.resize(shape.element_count());
  for (std::size_t row = 0; row < sizes[N] * sizes[H]; ++row) {
    for (std::size_t channel = 0; channel < sizes[C]; ++channel) {
      const std::uint8_t* from =
          source + row / sizes[H] * strides[N] + row % sizes[H] * strides[H] + channel * strides[C];
      std::uint8_t* to = batch.pixels.data() + row * sizes[W] * sizes[C] + channel;
      for (std::size_t x = 0; x < sizes[W]; ++x) to[x * sizes[C]] = from[x * strides[W]];
    }
  }
  return batch;
}

ImageBatch ImageBatch::grid(std::size_t columns, std::size_t rows) const {
  ImageBatch whole{.height = rows * height, .width = columns * width, .channels = channels};
  whole.pixels.resize(whole.height * whole.width * channels);
  const std::size_t row_size = width * channels;
  for (std::size_t index = 0; index < count; ++index) {
    for (std::size_t y = 0; y < height; ++y) {
      const std::size_t place = (index / columns * height + y) * columns + index % columns;
      std::copy_n(&pixels[(index * height + y) * row_size], row_size,
                  &whole.pixels[place * row_size]);
    }
  }
  return whole;
}

std::string ImageBatch::png(std::size_t index) const {
  const std::size_t size = height * width * channels;
  return formats::encode_png(std::span(pixels).subspan(index * size, size), width, height,
                             channels);
}

std::uint64_t SummaryWriter::add_image(std::string_view tag, const Tensor& pixels, const Moment& at,
                                       std::string_view layout) {
  const auto stamp = stamp_if_recording(at);
  if (!stamp) return 0;
  const ImageBatch batch = ImageBatch::from(pixels, layout, tag);
  state_->add_tensor(*stamp, scoped(tag), images_tensor(batch), plugin::images);
  return batch.clamped;
}

std::uint64_t SummaryWriter::add_image_grid(std::string_view tag, const Tensor& pixels,
                                            const Moment& at, std::string_view layout,
                                            std::size_t columns) {
  const auto stamp = stamp_if_recording(at);
  if (!stamp) return 0;
  if (columns == 0) refuse_summary(tag, "a grid needs at least one column");
  const ImageBatch batch = ImageBatch::from(pixels, layout, tag);
  columns = std::min(columns, batch.count);
  const ImageBatch grid = batch.grid(columns, (batch.count + columns - 1) / columns);
  state_->add_tensor(*stamp, scoped(tag), images_tensor(grid), plugin::images);
  return batch.clamped;
}

}  // namespace tfkeep

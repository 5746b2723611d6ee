#pragma once

#include <tfkeep/tensor.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tfkeep::events {

/// Images of one size, as bytes in the order image, row, column, channel.
struct ImageBatch {
  /// Takes pixels and a layout as SummaryWriter::add_image() describes; `tag` is for errors.
  static ImageBatch from(const Tensor& tensor, std::string_view layout, std::string_view tag);

  /// One image with these side by side, on black.
  [[nodiscard]] ImageBatch grid(std::size_t columns, std::size_t rows) const;
  [[nodiscard]] std::string png(std::size_t index) const;

  std::size_t count = 1, height = 1, width = 1, channels = 1;
  std::vector<std::uint8_t> pixels;
  std::uint64_t clamped = 0;
};

}  // namespace tfkeep::events

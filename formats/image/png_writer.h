#pragma once

#include <cstdint>
#include <span>
#include <string>

namespace tfkeep::formats {

/// A PNG file of rows of 8-bit pixels with 1 to 4 channels: grey, grey and alpha, RGB or RGBA.
/// Throws InvalidArgument for an image that the format cannot hold.
std::string encode_png(std::span<const std::uint8_t> pixels, std::size_t width, std::size_t height,
                       std::size_t channels);

}  // namespace tfkeep::formats

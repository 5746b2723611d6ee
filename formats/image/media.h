#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace tfkeep::formats {

/// A WAV file of interleaved 16-bit samples. Throws InvalidArgument past the format's limits.
std::string encode_wav(std::span<const std::int16_t> samples, std::size_t channels,
                       std::uint32_t sample_rate);

/// ".png", ".jpg", ".gif", ".svg" or ".wav", by a file's first bytes; empty for any other.
std::string_view media_suffix(std::string_view file);

}  // namespace tfkeep::formats

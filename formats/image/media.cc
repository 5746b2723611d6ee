#include "formats/image/media.h"

#include <fmt/core.h>
#include <tfkeep/error.h>

#include "formats/image/image.h"

namespace tfkeep::formats {

std::string encode_wav(std::span<const std::int16_t> samples, std::size_t channels,
                       std::uint32_t sample_rate) {
  constexpr std::size_t header_size = 44;
  const std::uint64_t frame_size = channels * sizeof(std::int16_t);
  if (channels == 0 || frame_size > UINT16_MAX || sample_rate == 0 ||
      frame_size * sample_rate > UINT32_MAX || samples.size_bytes() > UINT32_MAX - header_size) {
    throw Error(ErrorCode::InvalidArgument,
                fmt::format("a WAV file cannot hold {} samples in {} channels at {} Hz",
                            samples.size(), channels, sample_rate));
  }
  std::string file;
  file.reserve(header_size + samples.size_bytes());
  const auto add = [&](std::uint64_t number, std::size_t size) {
    file.append(reinterpret_cast<const char*>(&number), size);
  };
  file += "RIFF";
  add(header_size - 8 + samples.size_bytes(), 4);
  file += "WAVEfmt ";
  add(16, 4);  // The size of the six fields that follow.
  add(1, 2);   // Plain PCM.
  add(channels, 2);
  add(sample_rate, 4);
  add(frame_size * sample_rate, 4);
  add(frame_size, 2);
  add(16, 2);  // Bits in a sample.
  file += "data";
  add(samples.size_bytes(), 4);
  return file += text_of(std::as_bytes(samples));
}

std::string_view media_suffix(std::string_view file) {
  if (const auto format = image_format(bytes_of(file))) return format == "PNG" ? ".png" : ".jpg";
  if (file.starts_with("GIF87a") || file.starts_with("GIF89a")) return ".gif";
  if (file.starts_with("<svg ") || file.starts_with("<?xml ")) return ".svg";
  if (file.starts_with("RIFF") && file.size() >= 12 && file.substr(8, 4) == "WAVE") return ".wav";
  return {};
}

}  // namespace tfkeep::formats

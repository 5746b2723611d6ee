#pragma once

// The framing that TFRecord datasets and event logs share:
// u64 length, masked CRC of the length, payload, masked CRC of the payload.

#include <cstdint>
#include <optional>

#include "base/bytes.h"
#include "formats/record/crc32c.h"

namespace tfkeep::formats {

inline constexpr std::size_t frame_header_size = 12;
inline constexpr std::size_t frame_overhead = 16;

/// Low enough that no offset overflows. In a plain file, its size is the only other limit.
inline constexpr std::uint64_t largest_record = (std::uint64_t{1} << 62) - 1;
/// Of a compressed file or a pipe, where only holding a record shows whether it is all there.
inline constexpr std::uint64_t largest_streamed_record = std::uint64_t{4} << 30;

inline void store_frame_header(std::byte* frame, std::uint64_t payload_size) {
  store(frame, payload_size);
  store(frame + 8, masked_crc({frame, 8}));
}

/// Completes a frame around the `payload_size` bytes already at frame + frame_header_size.
inline void seal_frame(std::byte* frame, std::uint64_t payload_size) {
  std::byte* const payload = frame + frame_header_size;
  store_frame_header(frame, payload_size);
  store(payload + payload_size, masked_crc({payload, payload_size}));
}

/// The payload size in the frame_header_size bytes at `frame`; nullopt if its checksum fails.
inline std::optional<std::uint64_t> frame_payload_size(const std::byte* frame) {
  if (load<MaskedCrc>(frame + 8) != masked_crc({frame, 8})) return std::nullopt;
  return load<std::uint64_t>(frame);
}

}  // namespace tfkeep::formats

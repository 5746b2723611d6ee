#pragma once

// The framing that TFRecord datasets and event logs share:
// u64 length, masked CRC of the length, payload, masked CRC of the payload.

#include <tfkeep/record_reader.h>

#include <cstdint>
#include <optional>

#include "base/bytes.h"
#include "formats/record/crc32c.h"

namespace tfkeep::formats {

inline constexpr std::size_t frame_length_size = 8;
inline constexpr std::size_t frame_header_size = 12;
inline constexpr std::size_t frame_overhead = 16;

/// Low enough that no offset overflows. In a plain file, its size is the only other limit.
inline constexpr std::uint64_t largest_record = (std::uint64_t{1} << 62) - 1;
/// Of a compressed file or a pipe, where only holding a record shows whether it is all there.
inline constexpr std::uint64_t largest_streamed_record = std::uint64_t{4} << 30;

inline void store_frame_header(std::byte* frame, std::uint64_t payload_size) {
  store(frame, payload_size);
  store(frame + frame_length_size, masked_crc({frame, frame_length_size}));
}

/// Completes a frame around the `payload_size` bytes already at frame + frame_header_size.
inline void seal_frame(std::byte* frame, std::uint64_t payload_size) {
  std::byte* const payload = frame + frame_header_size;
  store_frame_header(frame, payload_size);
  store(payload + payload_size, masked_crc({payload, payload_size}));
}

/// The payload size in the frame_header_size bytes at `frame`; nullopt if its checksum fails.
inline std::optional<std::uint64_t> frame_payload_size(const std::byte* frame) {
  if (load<MaskedCrc>(frame + frame_length_size) != masked_crc({frame, frame_length_size}))
    return std::nullopt;
  return load<std::uint64_t>(frame);
}

/// Removes up to `count` records from the start of `block`, and returns them.
inline RecordBlock take_front(RecordBlock& block, std::uint64_t count) {
  RecordBlock front = block;
  if (count < block.count) {
    RecordBlock::Iterator end = block.begin();
    for (std::uint64_t passed = 0; passed < count; ++passed) ++end;
    front.frames = {block.frames.data(), end.frame};
    front.count = count;
  }
  block.frames = block.frames.subspan(front.frames.size());
  block.count -= front.count;
  block.offset += front.frames.size();
  block.first_index += front.count;
  return front;
}

}  // namespace tfkeep::formats

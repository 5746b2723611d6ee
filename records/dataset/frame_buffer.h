#pragma once

#include <tfkeep/array.h>
#include <tfkeep/record_reader.h>

#include "formats/record/record_frame.h"

namespace tfkeep::records {

using formats::take_front;

/// Framed records, gathered in memory.
struct FrameBuffer {
  Array<std::byte> frames;
  std::size_t count = 0;

  void add(Bytes payload) {
    std::byte* const frame = frames.room(payload.size() + formats::frame_overhead);
    std::copy(payload.begin(), payload.end(), frame + formats::frame_header_size);
    formats::seal_frame(frame, payload.size());
    frames.set_end(frame + payload.size() + formats::frame_overhead);
    ++count;
  }
  void add(const RecordBlock& block) {
    frames.append(block.frames);
    count += block.count;
  }
  void clear() noexcept {
    frames.clear();
    count = 0;
  }
  [[nodiscard]] RecordBlock block() const noexcept { return {frames, count}; }
};

/// The block of just one of a block's payloads.
inline RecordBlock block_around(Bytes payload) {
  return {{payload.data() - formats::frame_header_size, payload.size() + formats::frame_overhead},
          1};
}

}  // namespace tfkeep::records

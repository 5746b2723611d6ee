#include "formats/record/record_checks.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "base/text.h"
#include "formats/file_formats.h"
#include "formats/record/record_frame.h"

namespace tfkeep::formats {
namespace {

constexpr std::uint64_t convincing_bytes = std::uint64_t{4} << 20;

/// Reads the frame headers of a file through a window.
class FrameHeaders {
 public:
  FrameHeaders(const File& file, std::uint64_t size) : file_(file), size_(size) {}

  /// Where the frame at `offset` ends; nullopt if there is no whole one.
  std::optional<std::uint64_t> end_of_frame(std::uint64_t offset) {
    if (size_ - offset < frame_overhead) return std::nullopt;
    if (offset < start_ || offset + frame_header_size > start_ + window_.size()) {
      start_ = offset;
      window_.resize(std::min<std::uint64_t>(size_ - offset, 64 << 10));
      file_.read_exactly(start_, window_);
    }
    const std::byte* const header = window_.data() + (offset - start_);
    const auto length = load<std::uint64_t>(header);
    if (length > size_ - offset - frame_overhead || !frame_payload_size(header))
      return std::nullopt;
    return offset + length + frame_overhead;
  }

 private:
  const File& file_;
  std::uint64_t size_;
  std::uint64_t start_ = 0;
  std::vector<std::byte> window_;
};

}  // namespace

FrameWalk walk_frames(Bytes bytes) {
  FrameWalk walk;
  while (walk.size + frame_header_size <= bytes.size()) {
    const std::optional<std::uint64_t> payload = frame_payload_size(bytes.data() + walk.size);
    if (!payload || *payload > largest_record) {
      walk.bad_length = true;
      break;
    }
    walk.last_size = *payload + frame_overhead;
    walk.size += walk.last_size;
    ++walk.count;
  }
  return walk;
}

std::uint64_t record_boundary(const File& file, std::uint64_t offset) {
  if (offset == 0) return 0;
  const std::uint64_t size = *file.size();
  FrameHeaders headers(file, size);
  for (std::uint64_t start = offset; start < size; ++start) {
    std::uint64_t at = start;
    while (const std::optional<std::uint64_t> end = headers.end_of_frame(at)) {
      if (*end == size || at - start >= convincing_bytes) return start;
      at = *end;
    }
    start = at;  // Frames that break off lie inside a payload, and are not walked again.
  }
  return size;
}

std::exception_ptr RecordFaults::in_payloads(RecordBlock& block) const {
  std::size_t sound = 0;
  for (const Bytes payload : block) {
    const auto stored = load<MaskedCrc>(payload.data() + payload.size());
    const MaskedCrc computed = masked_crc(payload);
    if (stored != computed) [[unlikely]] {
      const std::uint64_t offset = block.offset_of(payload);
      block.frames = block.frames.first(offset - block.offset);
      block.count = sound;
      return at(ErrorCode::Corrupt, offset,
                fmt::format("record {} fails its payload checksum {}", block.first_index + sound,
                            describe_mismatch(stored, computed)));
    }
    ++sound;
  }
  return nullptr;
}

std::exception_ptr RecordFaults::after(const RecordBlock& block, bool bad_length,
                                       std::size_t left) const {
  const std::uint64_t offset = block.offset + block.frames.size();
  const std::uint64_t index = block.first_index + block.count;
  const bool lacks_first_header = offset == 0 && (bad_length || left < frame_header_size);
  if (lacks_first_header) {
    const FileFormat& format = format_of(text_of({block.frames.data(), left}), file.path());
    if (format.holds_no_rows()) return std::make_exception_ptr(format.refusal(file.path()));
    // A first length with so many high bits is not even a damaged one.
    std::uint64_t length = 0;
    std::memcpy(&length, block.frames.data(), std::min(left, sizeof length));
    if (std::popcount(length >> 32) > 1) {
      return std::make_exception_ptr(Error(
          ErrorCode::WrongKind, Location{file.path(), 0}, "this is not a file of TFRecords",
          fmt::format("see what it is with `tfkeep info`; if only its start is damaged, use `{}`",
                      repair_command)));
    }
  }
  if (bad_length)
    return at(ErrorCode::Corrupt, offset,
              fmt::format("record {} fails its length checksum", index));
  return at(ErrorCode::Truncated, offset,
            fmt::format("the file is cut short inside a record, after {}",
                        counted(index, "whole record")));
}

std::exception_ptr RecordFaults::too_long(const RecordBlock& block, std::uint64_t size) const {
  return std::make_exception_ptr(
      Error(ErrorCode::Unsupported, Location{file.path(), block.offset + block.frames.size()},
            fmt::format("record {} claims {}, past the limit of {} in a compressed file or a pipe",
                        block.first_index + block.count, byte_size(size),
                        byte_size(largest_streamed_record)),
            "read it from a plain file, which has no such limit"));
}

std::exception_ptr RecordFaults::at(ErrorCode code, std::uint64_t offset, std::string cause) const {
  return std::make_exception_ptr(Error(
      code, Location{file.path(), offset}, std::move(cause),
      fmt::format("copy the file again, or keep the intact records with `{}`", repair_command)));
}

}  // namespace tfkeep::formats

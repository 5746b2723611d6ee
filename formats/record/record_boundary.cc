#include "formats/record/record_boundary.h"

#include <vector>

#include "formats/record/record_frame.h"

namespace tfkeep::formats {
namespace {

constexpr std::uint64_t convincing_bytes = std::uint64_t{4} << 20;

/// Reads the frame headers of a file through a window.
class Headers {
 public:
  Headers(const File& file, std::uint64_t size) : file_(file), size_(size) {}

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

std::uint64_t record_boundary(const File& file, std::uint64_t offset) {
  if (offset == 0) return 0;
  const std::uint64_t size = *file.size();
  Headers headers(file, size);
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

}  // namespace tfkeep::formats

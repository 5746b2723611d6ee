#include <fmt/core.h>
#include <tfkeep/record_salvage.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/text.h"
#include "formats/input_stream.h"
#include "formats/record_frame.h"

namespace tfkeep {
namespace {

constexpr std::size_t read_size = std::size_t{256} << 10;
constexpr std::size_t mark_spacing = 1024;

/// The part of a stream from the place being examined onwards.
class Window {
 public:
  Window(const std::filesystem::path& path, const Progress& progress)
      : stream(open_input(path)), file_size_(stream.file().size()), progress_(progress) {}

  [[nodiscard]] const std::byte* data() const { return buffer_.data() + begin_; }
  [[nodiscard]] std::uint64_t offset() const { return dropped_ + begin_; }
  void advance(std::size_t count) { begin_ += count; }

  /// Whether the stream has `size` more bytes, which data() then holds.
  bool has(std::uint64_t size) {
    if (end_ - begin_ >= size) return true;
    if (stream.compression() == Compression::None && file_size_ && offset() + size > *file_size_) {
      return false;
    }
    while (end_ - begin_ < size && !ended_) read_more();
    return end_ - begin_ >= size;
  }

  /// The checksum of a range, in constant time on average. Overlapping false frames would make
  /// computing each from its bytes quadratic.
  MaskedCrc checksum(std::size_t from, std::size_t size) {
    const std::uint32_t before = crc_up_to(begin_ + from);
    return mask(crc32c_join(before, crc_up_to(begin_ + from + size), size));
  }

  InputStream stream;

 private:
  void read_more() {
    if (begin_ > end_ / 2) {
      std::memmove(buffer_.data(), data(), end_ - begin_);
      dropped_ += begin_;
      end_ -= begin_;
      begin_ = 0;
      marks_.resize(1);
    }
    buffer_.grow(end_ + read_size, end_);
    const std::size_t count = stream.read(buffer_.bytes().subspan(end_, read_size));
    end_ += count;
    ended_ = count < read_size;
    if (progress_) progress_(stream.file_offset(), file_size_.value_or(0));
  }

  std::uint32_t crc_up_to(std::size_t end) {
    const std::size_t mark = end / mark_spacing;
    while (marks_.size() <= mark) {
      const std::size_t from = (marks_.size() - 1) * mark_spacing;
      marks_.push_back(crc32c(buffer_.bytes().subspan(from, mark_spacing), marks_.back()));
    }
    return crc32c(buffer_.bytes().subspan(mark * mark_spacing, end % mark_spacing), marks_[mark]);
  }

  std::optional<std::uint64_t> file_size_;
  const Progress& progress_;
  Buffer buffer_;
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
  std::uint64_t dropped_ = 0;
  bool ended_ = false;
  std::vector<std::uint32_t> marks_{0};  ///< Entry k is the CRC of the first k spacings.
};

/// The payload size of the frame at the window's start, if its header is sound and it is all there.
std::optional<std::uint64_t> whole_frame(Window& window) {
  if (!window.has(frame_header_size)) return std::nullopt;
  const std::optional<std::uint64_t> size = frame_payload_size(window.data());
  if (!size || *size >> 62 != 0 || !window.has(*size + frame_overhead)) return std::nullopt;
  return size;
}

bool payload_is_sound(Window& window, std::uint64_t size, bool after_damage) {
  const std::byte* const payload = window.data() + frame_header_size;
  return load<MaskedCrc>(payload + size) == (after_damage && size > mark_spacing
                                                 ? window.checksum(frame_header_size, size)
                                                 : masked_crc({payload, size}));
}

/// What a header's length was, if at most one byte of the header has changed.
std::optional<std::uint64_t> mended_length(const std::byte* frame) {
  std::array<std::byte, frame_header_size> header{};
  std::copy_n(frame, header.size(), header.begin());
  for (std::byte& byte : header) {
    for (int step = 0; step < 256; ++step) {
      if (const auto size = frame_payload_size(header.data())) return size;
      byte = std::byte(std::to_integer<int>(byte) + 1);
    }
  }
  return std::nullopt;
}

/// Steps over a damaged frame whose extent is still known, so that frames stored inside its
/// payload are not taken for records. Otherwise steps one byte.
void step_over_damage(Window& window) {
  const auto size = window.has(frame_header_size) ? mended_length(window.data()) : std::nullopt;
  const std::uint64_t extent = size.value_or(0) + frame_overhead;
  const bool ends_at_a_frame =
      size && *size >> 62 == 0 && window.has(extent) &&
      (!window.has(extent + 1) ||
       (window.has(extent + frame_header_size) && frame_payload_size(window.data() + extent)));
  window.advance(ends_at_a_frame ? extent : 1);
}

RecordDamage describe_damage(Window& window, std::uint64_t records_before) {
  RecordDamage damage{.offset = window.offset(), .records_before = records_before};
  if (whole_frame(window)) {
    damage.cause = "a record fails its payload checksum";
  } else if (window.has(frame_header_size) && !frame_payload_size(window.data())) {
    damage.cause = "a record fails its length checksum";
  } else {
    damage.cause = "a record is cut short";
    damage.is_unfinished_tail = true;
  }
  return damage;
}

void add(SalvageReport& report, RecordDamage damage) {
  ++report.damage_count;
  report.skipped_bytes += damage.size;
  if (report.damage.size() < SalvageReport::most_listed) report.damage.push_back(std::move(damage));
}

}  // namespace

SalvageReport salvage_records(const std::filesystem::path& path,
                              const std::function<void(Bytes)>& keep, const Progress& progress) {
  Window window(path, progress);
  SalvageReport report;
  std::optional<RecordDamage> open;
  while (window.has(1)) {
    const std::optional<std::uint64_t> size = whole_frame(window);
    if (size && payload_is_sound(window, *size, report.damage_count != 0 || open)) {
      if (open) {
        open->size = window.offset() - open->offset;
        open->is_unfinished_tail = false;
        add(report, *std::exchange(open, std::nullopt));
      }
      if (keep) keep({window.data() + frame_header_size, *size});
      ++report.records;
      window.advance(*size + frame_overhead);
    } else if (!open || size) {
      if (!open) open = describe_damage(window, report.records);
      step_over_damage(window);
    } else {
      window.advance(1);
    }
  }
  if (const std::optional<Error> broken = window.stream.fault()) {
    if (!open) open = RecordDamage{window.offset(), 0, report.records, true};
    open->is_unfinished_tail &= broken->code() == ErrorCode::Truncated;
    open->cause = broken->cause();
    const std::uint64_t used = window.stream.file_offset();
    if (const std::uint64_t total = window.stream.file().size().value_or(0); total > used) {
      open->cause +=
          fmt::format(", and its last {} cannot be inflated", counted(total - used, "byte"));
    }
  }
  if (open) {
    open->size = window.offset() - open->offset;
    add(report, *open);
  }
  return report;
}

}  // namespace tfkeep

#include <fmt/core.h>
#include <tfkeep/record_salvage.h>

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "base/text.h"
#include "formats/compression/input_stream.h"
#include "formats/record/record_frame.h"

namespace tfkeep {
using namespace formats;

namespace {

constexpr std::size_t read_size = std::size_t{256} << 10;
constexpr std::size_t mark_spacing = 1024;

/// The part of a stream from the place being examined onwards.
class Window {
 public:
  Window(std::shared_ptr<File> file, const Progress& progress)
      : stream(std::move(file)), file_size_(stream.file().size()), progress_(progress) {}

  [[nodiscard]] const std::byte* data() const { return buffer_.data() + begin_; }
  [[nodiscard]] std::uint64_t offset() const { return dropped_ + begin_; }
  void advance(std::size_t count) { begin_ += count; }

  /// Whether the stream has `size` more bytes, which data() then holds.
  bool has(std::uint64_t size) {
    if (end_ - begin_ >= size) return true;
    const bool is_plain_file = stream.compression() == Compression::None && file_size_;
    if (is_plain_file ? offset() + size > *file_size_
                      : size > largest_streamed_record + frame_overhead + frame_header_size)
      return false;
    while (end_ - begin_ < size && !ended_) read_more();
    return end_ - begin_ >= size;
  }

  /// At the end of what can be inflated, goes on to the next part that can; false if there is none.
  bool skip_damage() {
    ended_ = !stream.skip_damage();
    return !ended_;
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
  if (!size || *size > largest_record || !window.has(*size + frame_overhead)) return std::nullopt;
  return size;
}

bool payload_is_sound(Window& window, std::uint64_t size, bool after_damage) {
  const std::byte* const payload = window.data() + frame_header_size;
  return load<MaskedCrc>(payload + size) == (after_damage && size > mark_spacing
                                                 ? window.checksum(frame_header_size, size)
                                                 : masked_crc({payload, size}));
}

constexpr std::uint32_t unmask(MaskedCrc crc) {
  return std::rotl(static_cast<std::uint32_t>(crc) - static_cast<std::uint32_t>(mask(0)), 15);
}

/// What a header's length was, if at most one byte of the header has changed.
std::optional<std::uint64_t> mended_length(const std::byte* frame) {
  const auto crc_of = [](std::uint64_t length) {
    return crc32c(std::as_bytes(std::span(&length, 1)));
  };
  // A CRC is linear, so a change to the length always makes the same change to it.
  static const auto& length_changes = *new auto([&] {
    std::unordered_map<std::uint32_t, std::uint64_t> changes;
    for (int shift = 0; shift < 64; shift += 8) {
      for (std::uint64_t byte = 1; byte < 256; ++byte)
        changes[crc_of(byte << shift) ^ crc_of(0)] = byte << shift;
    }
    return changes;
  }());  // Outlives exit().
  const auto length = load<std::uint64_t>(frame);
  const auto stored = load<MaskedCrc>(frame + frame_length_size);
  const auto change = length_changes.find(crc_of(length) ^ unmask(stored));
  if (change != length_changes.end()) return length ^ change->second;
  const auto wrong =
      static_cast<std::uint32_t>(stored) ^ static_cast<std::uint32_t>(mask(crc_of(length)));
  const bool differs_in_one_byte = wrong == 0 || wrong >> (std::countr_zero(wrong) / 8 * 8) <= 0xff;
  return differs_in_one_byte ? std::optional(length) : std::nullopt;
}

/// Steps over a damaged frame whose extent is still known, so that frames stored inside its
/// payload are not taken for records. Otherwise steps one byte.
void step_over_damage(Window& window) {
  const auto size = window.has(frame_header_size) ? mended_length(window.data()) : std::nullopt;
  const std::uint64_t extent = size.value_or(0) + frame_overhead;
  const bool ends_at_a_frame =
      size && *size <= largest_record && window.has(extent) &&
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

class Salvager {
 public:
  Salvager(std::shared_ptr<File> file, const std::function<void(Bytes)>& keep,
           const Progress& progress)
      : window_(std::move(file), progress), keep_(keep) {}

  SalvageReport run() && {
    do {
      while (window_.has(1)) step();
    } while (pass_broken_stream());
    end_damage();
    return std::move(report_);
  }

 private:
  void step() {
    const std::optional<std::uint64_t> size = whole_frame(window_);
    if (size && payload_is_sound(window_, *size, report_.damage_count != 0 || damage_)) {
      if (damage_) {
        damage_->is_unfinished_tail = false;
        end_damage();
      }
      if (keep_) keep_({window_.data() + frame_header_size, *size});
      ++report_.records;
      window_.advance(*size + frame_overhead);
    } else if (!damage_ || size) {
      if (!damage_) damage_ = describe_damage(window_, report_.records);
      step_over_damage(window_);
    } else {
      window_.advance(1);
    }
  }

  /// Notes why the bytes have ended, unless they did so cleanly. False if no more follow.
  bool pass_broken_stream() {
    const std::optional<Error> broken = window_.stream.fault();
    if (!broken) return false;
    if (!damage_) damage_ = RecordDamage{window_.offset(), 0, report_.records, true};
    damage_->is_unfinished_tail &= broken->code() == ErrorCode::Truncated;
    damage_->cause = broken->cause();
    const std::uint64_t stop = window_.stream.file_offset();
    const bool goes_on = window_.skip_damage();
    not_inflated_ += window_.stream.file_offset() - stop;
    return goes_on;
  }

  void end_damage() {
    if (!damage_) return;
    damage_->size = window_.offset() - damage_->offset;
    if (const std::uint64_t lost = std::exchange(not_inflated_, 0))
      damage_->cause += fmt::format(", and {} of it cannot be inflated", counted(lost, "byte"));
    ++report_.damage_count;
    report_.skipped_bytes += damage_->size;
    if (report_.damage.size() < SalvageReport::most_listed) report_.damage.push_back(*damage_);
    damage_.reset();
  }

  Window window_;
  const std::function<void(Bytes)>& keep_;
  SalvageReport report_;
  std::optional<RecordDamage> damage_;  ///< The damage since the last intact record.
  std::uint64_t not_inflated_ = 0;      ///< In it, in bytes of the file.
};

}  // namespace

SalvageReport salvage_records(const Path& path, const std::function<void(Bytes)>& keep,
                              const Progress& progress) {
  return salvage_records(storage::open_input(path), keep, progress);
}

SalvageReport salvage_records(std::shared_ptr<File> file, const std::function<void(Bytes)>& keep,
                              const Progress& progress) {
  return Salvager(std::move(file), keep, progress).run();
}

}  // namespace tfkeep

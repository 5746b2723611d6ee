#include "formats/compression/input_stream.h"

#include <fmt/core.h>
#include <isa-l/igzip_lib.h>

#include <algorithm>
#include <utility>

#include "formats/record/record_frame.h"

namespace tfkeep::formats {
namespace {

constexpr std::size_t input_size = std::size_t{256} << 10;
constexpr std::size_t lookahead_size = sizeof(inflate_state::read_in);
// Holds the longest gzip extra field, and a name besides.
constexpr std::size_t longest_member_header = std::size_t{128} << 10;

constexpr std::string_view gzip_magic = "\x1f\x8b\x08";
// The lengths of an empty stored block.
constexpr std::string_view flush_marker{"\0\0\xff\xff", 4};

}  // namespace

struct InputStream::Inflater : inflate_state {};

Compression detect_compression(Bytes head) {
  if (head.size() >= frame_header_size && frame_payload_size(head.data())) return Compression::None;
  if (text_of(head).starts_with(gzip_magic)) return Compression::Gzip;
  if (head.size() < 8) return Compression::None;
  // RFC 1950: deflate with a window of at most 32 KiB, and two bytes that divide by 31.
  const unsigned method = std::to_integer<unsigned>(head[0]);
  const unsigned flags = std::to_integer<unsigned>(head[1]);
  const bool is_zlib = (method & 0x8f) == 8 && (method * 256 + flags) % 31 == 0;
  const bool has_dictionary = (flags & 0x20) != 0;
  const bool is_a_length = load<std::uint32_t>(head.data() + 4) == 0;  // Of a damaged record.
  return is_zlib && !has_dictionary && !is_a_length ? Compression::Zlib : Compression::None;
}

InputStream::InputStream(std::shared_ptr<File> file, Accept accept)
    : file_(std::move(file)), seekable_(file_->size().has_value()), input_(input_size) {
  fetched_ = read_file(input_.bytes().subspan(lookahead_size, compression_head_size));
  unused_ = input_.bytes().subspan(lookahead_size, fetched_);
  compression_ = detect_compression(unused_);
  if (compression_ == Compression::Zlib && accept == Accept::Gzip) compression_ = Compression::None;
  if (compression_ != Compression::None) inflater_ = std::make_unique<Inflater>();
}

InputStream::~InputStream() = default;

std::size_t InputStream::read_file(MutableBytes target) {
  if (seekable_) return file_->read_at(fetched_, target);
  std::size_t done = 0;
  while (done < target.size()) {
    const std::size_t count = file_->read(target.subspan(done));
    if (count == 0) break;
    done += count;
  }
  return done;
}

/// Tries to have `wanted` unused bytes at hand; false if there are none.
bool InputStream::fetch(std::size_t wanted) {
  if (unused_.size() >= wanted || fetched_ == file_->size()) return !unused_.empty();
  const MutableBytes room = input_.bytes().subspan(lookahead_size);
  std::memmove(room.data(), unused_.data(), unused_.size());
  const std::size_t count = read_file(room.subspan(unused_.size()));
  fetched_ += count;
  unused_ = room.first(unused_.size() + count);
  return !unused_.empty();
}

std::size_t InputStream::take_unused(MutableBytes target) {
  const std::size_t held = std::min(unused_.size(), target.size());
  std::copy_n(unused_.data(), held, target.data());
  unused_ = unused_.subspan(held);
  return held;
}

std::size_t InputStream::read_some(MutableBytes target) {
  const std::size_t held = take_unused(target);
  const std::size_t count = file_->read(target.subspan(held));
  fetched_ += count;
  return held + count;
}

std::size_t InputStream::read(MutableBytes target) {
  if (inflater_) return inflate(target);
  const std::size_t held = take_unused(target);
  const std::size_t count = read_file(target.subspan(held));
  fetched_ += count;
  return held + count;
}

bool InputStream::start_member() {
  // Tapes and some archivers pad a file with zeros.
  while (fetch(1) && unused_.front() == std::byte{0}) unused_ = unused_.subspan(1);
  // ISA-L 2.30 loses its place in a header that arrives in two parts.
  if (!fetch(longest_member_header)) return false;
  start_inflating(true);
  return true;
}

void InputStream::start_inflating(bool at_header) {
  isal_inflate_init(inflater_.get());
  if (compression_ == Compression::Gzip) {
    inflater_->crc_flag = at_header ? ISAL_GZIP : ISAL_GZIP_NO_HDR_VER;
  } else {
    inflater_->crc_flag = at_header ? ISAL_ZLIB : ISAL_ZLIB_NO_HDR_VER;
  }
  in_member_ = true;
  began_midway_ = !at_header;
  member_offset_ = file_offset();
}

/// Takes back the bytes that ISA-L has read past the member's end.
void InputStream::end_member() {
  const auto count = static_cast<std::size_t>(inflater_->read_in_length / 8);
  std::byte* const start = input_.data() + (unused_.data() - input_.data()) - count;
  std::memcpy(start, &inflater_->read_in, count);
  unused_ = {start, unused_.size() + count};
  in_member_ = false;
}

std::size_t InputStream::inflate(MutableBytes target) {
  std::size_t done = 0;
  while (done < target.size() && damage_.empty() && (in_member_ || start_member())) {
    const bool has_input = fetch(1);
    const auto room =
        static_cast<std::uint32_t>(std::min<std::size_t>(target.size() - done, 1U << 30));
    inflater_->next_in = reinterpret_cast<std::uint8_t*>(const_cast<std::byte*>(unused_.data()));
    inflater_->avail_in = static_cast<std::uint32_t>(unused_.size());
    inflater_->next_out = reinterpret_cast<std::uint8_t*>(target.data() + done);
    inflater_->avail_out = room;
    const int status = isal_inflate(inflater_.get());
    // Not by avail_in, which ISA-L 2.30 leaves wrapped round after some damage.
    const auto* const next = reinterpret_cast<const std::byte*>(inflater_->next_in);
    unused_ = unused_.subspan(std::min<std::size_t>(next - unused_.data(), unused_.size()));
    done += room - inflater_->avail_out;
    if (status == ISAL_INCORRECT_CHECKSUM) {
      if (!began_midway_) damage_ = "fails its checksum";
      end_member();
    } else if (status != ISAL_DECOMP_OK) {
      damage_ = "is damaged";
    } else if (inflater_->block_state == ISAL_BLOCK_FINISH) {
      end_member();
    } else if (!has_input && inflater_->avail_out == room) {
      break;
    }
  }
  return done;
}

bool InputStream::skip_damage() {
  if (damage_.empty()) return false;
  damage_.clear();
  if (!std::exchange(in_member_, false)) return fetch(1);
  // A header that is refused unread must not be tried again.
  if (!began_midway_ && file_offset() == member_offset_ && fetch(1)) unused_ = unused_.subspan(1);
  for (; fetch(flush_marker.size()); unused_ = unused_.subspan(1)) {
    if (compression_ == Compression::Gzip && text_of(unused_).starts_with(gzip_magic)) return true;
    if (!text_of(unused_).starts_with(flush_marker)) continue;
    unused_ = unused_.subspan(flush_marker.size());
    start_inflating(false);
    return true;
  }
  return false;
}

std::optional<Error> InputStream::fault() const {
  if (damage_.empty() && !in_member_) return std::nullopt;
  return Error(damage_.empty() ? ErrorCode::Truncated : ErrorCode::Corrupt,
               Location{file_->path(), file_offset()},
               fmt::format("the {} stream {}", compression_name(compression_),
                           damage_.empty() ? "is cut short" : damage_),
               "copy the file again");
}

}  // namespace tfkeep::formats

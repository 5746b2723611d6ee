#include "formats/sorted_table/large_record.h"

#include <protozero/varint.hpp>
#include <utility>

#include "formats/arrays/shard_files.h"
#include "formats/record/crc32c.h"

namespace tfkeep::formats {
namespace {

constexpr std::uint64_t least_size = std::uint64_t{512} << 10;
constexpr std::size_t start_size = 4096;
// One restart point, at 0, and no compression.
constexpr std::string_view lone_record_end{"\0\0\0\0\1\0\0\0\0", 9};

}  // namespace

std::optional<LargeRecord> LargeRecord::in_block(std::shared_ptr<const File> file,
                                                 std::uint64_t offset, std::uint64_t size) {
  if (size < least_size) return std::nullopt;
  LargeRecord record;
  record.offset_ = offset;
  record.value_end_ = size - (lone_record_end.size() - 1);
  record.start_.resize(start_size);
  record.end_.resize(lone_record_end.size() + sizeof(MaskedCrc));
  file->read_exactly(offset, std::as_writable_bytes(std::span(record.start_)));
  file->read_exactly(offset + record.value_end_, std::as_writable_bytes(std::span(record.end_)));
  record.file_ = std::move(file);
  if (record.start_[0] != 0 || !record.end_.starts_with(lone_record_end)) return std::nullopt;

  try {
    const char* at = record.start_.data() + 1;
    const char* const end = record.start_.data() + start_size;
    const std::uint64_t key_size = protozero::decode_varint(&at, end);
    const std::uint64_t value_size = protozero::decode_varint(&at, end);
    if (key_size > static_cast<std::uint64_t>(end - at)) return std::nullopt;
    record.key_at_ = static_cast<std::size_t>(at - record.start_.data());
    record.value_at_ = record.key_at_ + key_size;
    if (value_size == record.value_end_ - record.value_at_) return record;
    return std::nullopt;
  } catch (const protozero::exception&) {
    return std::nullopt;
  }
}

std::optional<std::string_view> LargeRecord::head(std::uint64_t tail_size) const {
  if (tail_size > value_end_ - value_at_ || value_end_ - tail_size > start_.size())
    return std::nullopt;
  return std::string_view(start_).substr(value_at_, value_end_ - tail_size - value_at_);
}

StoredRange LargeRecord::tail(std::uint64_t tail_size) const {
  const std::size_t tail_at = value_end_ - tail_size;
  const auto check = [this](std::uint32_t crc) {
    const MaskedCrc computed = mask(crc32c(bytes_of(lone_record_end), crc));
    const auto stored = load<MaskedCrc>(&end_[lone_record_end.size()]);
    if (stored == computed) return;
    throw Error(ErrorCode::Corrupt, Location{file_->path(), offset_},
                "the table of tensors is damaged: a block fails its checksum " +
                    describe_mismatch(stored, computed),
                checkpoint_remedy);
  };
  return {file_, offset_ + tail_at, tail_size, false,
          RangeChecksum{crc32c, crc32c_join, crc32c(bytes_of(start_).first(tail_at)), check}};
}

}  // namespace tfkeep::formats

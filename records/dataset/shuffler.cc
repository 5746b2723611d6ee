#include "records/dataset/shuffler.h"

#include <tfkeep/error.h>
#include <tfkeep/runtime.h>

#include <algorithm>

namespace tfkeep::records {
namespace {

constexpr int bucket_bits = 6;
constexpr std::size_t transfer_size = std::size_t{256} << 10;

}  // namespace

void Shuffler::add(const RecordBlock& block) {
  for (const Bytes payload : block) hold(random_key(seed_, count_++), block_around(payload).frames);
}

void Shuffler::hold(std::uint64_t key, Bytes frame) {
  const bool is_full = filled_ + frame.size() + held_.size() * sizeof(Held) > memory_;
  if (is_full && !held_.empty() && used_bits_ + bucket_bits < 64) spill();
  // Only the pages that are written count as memory.
  frames_.grow(std::max(filled_ + frame.size(), memory_), filled_);
  std::ranges::copy(frame, frames_.data() + filled_);
  held_.push_back({key, filled_});
  filled_ += frame.size();
}

RecordBlock Shuffler::record_at(std::size_t offset) const {
  return block_around(*RecordBlock::Iterator{frames_.data() + offset});
}

/// A bucket is a run of keys, each followed by its frame.
void Shuffler::spill() {
  std::ranges::sort(held_, {}, &Held::key);
  buckets_.resize(std::size_t{1} << bucket_bits);
  const auto bucket_of = [&](const Held& record) {
    return record.key << used_bits_ >> (64 - bucket_bits);
  };
  Array<std::byte> run;
  for (const Held& record : held_) {
    run.append(std::as_bytes(std::span(&record.key, 1)));
    run.append(record_at(record.offset).frames);
    const bool ends_bucket =
        &record == &held_.back() || bucket_of(*std::next(&record)) != bucket_of(record);
    if (run.size() < transfer_size && !ends_bucket) continue;
    throw_if_interrupted();
    std::unique_ptr<storage::ScratchFile>& bucket = buckets_[bucket_of(record)];
    if (!bucket) bucket = std::make_unique<storage::ScratchFile>(folder_);
    bucket->writer->write(run);
    run.clear();
  }
  held_.clear();
  filled_ = 0;
}

void Shuffler::reload(const File& bucket) {
  constexpr std::size_t head_size = sizeof(std::uint64_t) + formats::frame_header_size;
  const std::uint64_t size = *bucket.size();
  Buffer buffer(transfer_size);
  for (std::uint64_t offset = 0; offset < size;) {
    const MutableBytes piece =
        buffer.bytes().first(std::min<std::uint64_t>(buffer.size(), size - offset));
    bucket.read_exactly(offset, piece);
    for (Bytes rest = piece; rest.size() >= head_size;) {
      const Bytes frame = rest.subspan(sizeof(std::uint64_t));
      const std::optional<std::uint64_t> payload = formats::frame_payload_size(frame.data());
      if (!payload) throw Error(ErrorCode::Io, "a temporary file was changed", "check the disk");
      const std::size_t frame_size = *payload + formats::frame_overhead;
      if (frame_size > frame.size()) {
        buffer.grow(sizeof(std::uint64_t) + frame_size);
        break;
      }
      hold(load<std::uint64_t>(rest.data()), frame.first(frame_size));
      rest = frame.subspan(frame_size);
      offset += sizeof(std::uint64_t) + frame_size;
    }
  }
}

void Shuffler::drain(const std::function<void(const RecordBlock&)>& take) {
  if (buckets_.empty()) {
    std::ranges::sort(held_, {}, &Held::key);
    for (const Held& record : held_) take(record_at(record.offset));
    held_.clear();
    filled_ = 0;
    return;
  }
  spill();
  used_bits_ += bucket_bits;
  for (std::unique_ptr<storage::ScratchFile>& bucket : std::exchange(buckets_, {})) {
    if (!bucket) continue;
    reload(*std::exchange(bucket, nullptr)->reader);
    drain(take);
  }
  used_bits_ -= bucket_bits;
}

}  // namespace tfkeep::records

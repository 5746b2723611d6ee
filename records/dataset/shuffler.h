#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "base/buffer.h"
#include "records/dataset/frame_buffer.h"
#include "storage/scratch_file.h"

namespace tfkeep::records {

/// A random number for each index, and for one seed never the same twice (SplitMix64).
constexpr std::uint64_t random_key(std::uint64_t seed, std::uint64_t index) {
  const auto mix = [](std::uint64_t bits) {
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
  };
  return mix(mix(seed) + (index + 1) * 0x9e3779b97f4a7c15);
}

/// Sorts records by their random_key(), so the order does not depend on how much fits in memory.
class Shuffler {
 public:
  /// Past `memory` bytes, records wait in `folder`; empty is TMPDIR.
  Shuffler(std::uint64_t seed, Path folder, std::size_t memory = std::size_t{48} << 20)
      : seed_(seed), folder_(std::move(folder)), memory_(memory) {}

  void add(const RecordBlock& block);
  /// Passes each record to `take` as a block of its own. Call it once.
  void drain(const std::function<void(const RecordBlock&)>& take);

 private:
  struct Held {
    std::uint64_t key;
    std::size_t offset;
  };
  void hold(std::uint64_t key, Bytes frame);
  void spill();
  void reload(const File& bucket);
  [[nodiscard]] RecordBlock record_at(std::size_t offset) const;

  std::uint64_t seed_;
  Path folder_;
  std::size_t memory_;
  std::uint64_t count_ = 0;
  int used_bits_ = 0;  ///< The top bits of the key, which all records here share.
  Buffer frames_;
  std::size_t filled_ = 0;
  std::vector<Held> held_;
  std::vector<std::unique_ptr<storage::ScratchFile>> buckets_;
};

}  // namespace tfkeep::records

#pragma once

#include <tfkeep/file.h>
#include <tfkeep/runtime.h>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <vector>

namespace tfkeep {

/// A run of bytes that holds no intact record. Offsets and sizes count uncompressed bytes.
struct RecordDamage {
  std::uint64_t offset = 0;
  std::uint64_t size = 0;  ///< 0 where only the compression around the records is at fault.
  std::uint64_t records_before = 0;
  /// The file merely stops early, as one does that is still being written.
  bool is_unfinished_tail = false;
  std::string cause;
};

struct SalvageReport {
  static constexpr std::size_t most_listed = 1000;

  std::uint64_t records = 0;
  std::uint64_t skipped_bytes = 0;
  std::uint64_t damage_count = 0;
  std::vector<RecordDamage> damage;  ///< The first most_listed.
};

/// Passes every intact record of a file to `keep`, in order, and accounts for every other byte.
/// Takes time linear in the file's size, whatever the damage. Where a compressed file cannot be
/// inflated, it goes on at the next gzip member or full flush. Throws only if the file cannot be
/// read, or `keep` throws.
SalvageReport salvage_records(const std::filesystem::path& path,
                              const std::function<void(std::span<const std::byte> payload)>& keep,
                              const Progress& progress = {});
SalvageReport salvage_records(std::shared_ptr<File> file,
                              const std::function<void(std::span<const std::byte> payload)>& keep,
                              const Progress& progress = {});

}  // namespace tfkeep

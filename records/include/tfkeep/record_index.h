#pragma once

#include <tfkeep/dataset.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace tfkeep {

/// Writes the index that NVIDIA DALI reads, a line "offset size" for each record, and returns their
/// number. Throws Unsupported for a compressed file.
std::uint64_t write_record_index(const std::filesystem::path& records,
                                 const std::filesystem::path& index, bool replace = false,
                                 const Progress& progress = {});

/// The records of a plain file, by number. It keeps reading the file that it opened, even if that
/// is replaced. Any thread may read.
class IndexedRecords {
 public:
  /// Without `index`, reads the file once to make one. Throws Unsupported for a compressed file,
  /// and Corrupt for an index that does not cover this file exactly. Given another reader's
  /// `version`, throws Io unless it would read the same records.
  explicit IndexedRecords(const std::filesystem::path& records,
                          const std::filesystem::path& index = {}, const std::string& version = {});

  [[nodiscard]] const std::string& version() const noexcept { return version_; }
  [[nodiscard]] std::size_t size() const noexcept { return offsets_.size() - 1; }
  /// A verified payload. Throws InvalidArgument past size(), or Corrupt.
  [[nodiscard]] std::string read(std::size_t number) const;

 private:
  void load_index(const std::filesystem::path& index);

  std::string version_;
  std::shared_ptr<File> file_;
  std::vector<std::uint64_t> offsets_{0};
};

/// The numbers below `count` in a random order that depends only on `seed`, on any machine.
std::vector<std::uint64_t> shuffled_order(std::uint64_t count, std::uint64_t seed);

/// Passes every payload to `visit`, in shuffled_order(). Memory is bounded: what does not fit waits
/// in nameless temporary files.
void read_shuffled(const Dataset& dataset, std::uint64_t seed,
                   const std::function<void(std::span<const std::byte> payload)>& visit);

}  // namespace tfkeep

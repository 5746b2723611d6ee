#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "formats/arrays/file_piece.h"

namespace tfkeep::formats {

/// A record that has an uncompressed block of a sorted table to itself, as TensorFlow gives each
/// large one. LevelDB could only read it whole. Nothing here is verified until tail() has been
/// read.
class LargeRecord {
 public:
  /// nullopt for any other block. The block must lie inside the file.
  static std::optional<LargeRecord> in_block(std::shared_ptr<const File> file, std::uint64_t offset,
                                             std::uint64_t size);

  [[nodiscard]] std::string_view key() const {
    return std::string_view(start_).substr(key_at_, value_at_ - key_at_);
  }
  /// The value without its last `tail_size` bytes; nullopt unless what is left is short.
  [[nodiscard]] std::optional<std::string_view> head(std::uint64_t tail_size) const;
  /// Those last bytes, with the checksum of the whole block. There must be a head().
  [[nodiscard]] StoredRange tail(std::uint64_t tail_size) const;

 private:
  std::shared_ptr<const File> file_;
  std::uint64_t offset_ = 0;
  std::string start_;  ///< The block's first bytes. Places count from there.
  std::string end_;    ///< What follows the value, up to and with the checksum.
  std::size_t key_at_ = 0;
  std::size_t value_at_ = 0;
  std::uint64_t value_end_ = 0;
};

}  // namespace tfkeep::formats

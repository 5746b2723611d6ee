#pragma once

// As much of ZIP as NumPy, PyTorch and Keras use. A library would hide where a member's bytes lie,
// which is what lets threads read and checksum them side by side.

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "formats/arrays/file_piece.h"
#include "storage/output_file.h"

namespace tfkeep::formats {

struct ZipMember {
  std::string name;
  bool deflated = false;
  std::uint32_t crc = 0;
  std::uint64_t offset = 0;  ///< Of the data.
  std::uint64_t stored_size = 0;
  std::uint64_t size = 0;
};

bool starts_like_zip(std::string_view head);

/// Throws Truncated, Corrupt or Unsupported. Each member is known to lie inside the file.
std::vector<ZipMember> list_zip(const File& file);

/// The members' names, even where list_zip() could not read the members themselves.
std::vector<std::string> names_in_zip(const File& file);

/// Up to `count` bytes from the start of a member, unverified.
std::string head_of(const File& file, const ZipMember& member, std::size_t count);

/// A member's content after `head`, its first bytes, with the checksum of the whole.
/// A deflated member is inflated to a scratch file first.
StoredRange open_member(std::shared_ptr<const File> file, const ZipMember& member,
                        std::string_view head);

/// Writes members uncompressed, in one pass.
class ZipWriter {
 public:
  explicit ZipWriter(storage::OutputFile& output) : output_(output) {}

  /// Exactly `size` bytes must be appended before the next member or finish().
  void begin_member(const std::string& name, std::uint64_t size);
  void append(Bytes bytes);
  void finish();

 private:
  void end_member();

  storage::OutputFile& output_;
  std::vector<ZipMember> members_;  // Here `offset` is that of the local header.
};

}  // namespace tfkeep::formats

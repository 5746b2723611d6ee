#pragma once

#include <tfkeep/error.h>

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "storage/file.h"
#include "storage/local/temporary_names.h"

namespace tfkeep::storage {

class BlockWriter;
class Claim;
class Workspace;

/// An output that is whole or absent: written under a temporary name, synced, then renamed.
/// Destroying it before commit() removes the temporary file. Errors name the target. One thread at
/// a time.
class OutputFile {
 public:
  using Existing = FileSystem::Existing;

  /// Creates the target's folder if needed. Throws AlreadyExists at once where `existing` refuses.
  /// "-" is stdout; it, a pipe and a device are written in place, and a terminal gets its text
  /// escaped. One file of a set goes into the set's `workspace`; the set's writer then syncs and
  /// publishes temporary_path(). A StagedFolder does the same for a `target` in it.
  OutputFile(std::filesystem::path target, Existing existing, Workspace* workspace = nullptr);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  void append(Bytes bytes);
  void append(std::string_view text) { append(bytes_of(text)); }
  [[nodiscard]] std::uint64_t size() const noexcept;

  /// Writes what is buffered; nothing may be appended afterwards.
  void finish();
  /// Finishes the file and gives it its name, durably.
  void commit();

  [[nodiscard]] const std::filesystem::path& target() const noexcept { return target_; }
  /// Where the bytes are until they are published; empty for an output written in place.
  [[nodiscard]] const std::filesystem::path& temporary_path() const noexcept { return temporary_; }

 private:
  std::filesystem::path target_;
  Existing existing_;
  std::unique_ptr<Claim> claim_;  // The file of an output that stands alone.
  std::filesystem::path temporary_;
  std::unique_ptr<File> file_;  // That of any other.
  std::unique_ptr<BlockWriter> writer_;
  std::uint64_t finished_size_ = 0;
};

inline OutputFile::Existing replace_if(bool replace) {
  return replace ? OutputFile::Existing::Replace : OutputFile::Existing::Refuse;
}

Error refusal_to_replace(const std::filesystem::path& target);

/// Writes a small file whole, durably.
void write_file(const std::filesystem::path& path, std::string_view content,
                OutputFile::Existing existing);

/// Whether a thread is writing to a pipe or a terminal, which may never take the bytes. Safe to
/// call from a signal handler.
bool is_writing_to_stream() noexcept;

}  // namespace tfkeep::storage

#pragma once

#include <tfkeep/error.h>

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "base/file.h"

namespace tfkeep {

class BlockWriter;

/// An output that is whole or absent: written under a temporary name, synced, then renamed.
/// Destroying it before commit() removes the temporary file. Errors name the target. One thread at
/// a time.
class OutputFile {
 public:
  using Existing = FileSystem::Existing;

  /// Creates the target's folder if needed. Throws AlreadyExists at once where `existing` refuses.
  /// "-" is stdout; it, a pipe and a device are written in place.
  /// The temporary file goes into `staging`, or else beside the target.
  OutputFile(std::filesystem::path target, Existing existing,
             const std::filesystem::path& staging = {});
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  void append(Bytes bytes);
  void append(std::string_view text) { append(bytes_of(text)); }
  [[nodiscard]] std::uint64_t size() const noexcept;

  /// Syncs the content and frees the buffers; nothing may be appended afterwards.
  /// For a set of files, finish() all, then publish() each, then sync the folder.
  void finish();
  /// Gives the finished file its name, or another in the same folder.
  void publish() { publish_as(target_); }
  void publish_as(const std::filesystem::path& name);
  /// finish(), publish(), and sync the folder.
  void commit();

  [[nodiscard]] const std::filesystem::path& target() const noexcept { return target_; }
  /// Where the bytes are until they are published; empty for an output written in place.
  [[nodiscard]] const std::filesystem::path& temporary_path() const noexcept { return temporary_; }

 private:
  template <class Action>
  void blaming_target(Action action);

  std::filesystem::path target_;
  Existing existing_;
  std::filesystem::path temporary_;
  std::unique_ptr<File> file_;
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

/// A fresh hidden name in `folder` that no pattern for shards, checkpoints or event files matches.
std::filesystem::path temporary_path_in(const std::filesystem::path& folder);
bool is_temporary_name(std::string_view name);

}  // namespace tfkeep

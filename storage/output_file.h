#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "storage/block_writer.h"
#include "storage/store.h"

namespace tfkeep::storage {

/// A file that is being written, in large blocks. One thread at a time.
class OutputFile {
 public:
  /// An output of this one file. Creates the target's folder if needed, and throws as
  /// require_room(). "-" is stdout; it, a pipe and a device are written in place.
  OutputFile(Path target, Existing existing)
      : OutputFile(Destination{.path = std::move(target)}, existing) {}
  OutputFile(const Destination& destination, Existing existing);
  /// One of the files of `output`, whose plan gives it its name. Errors call it `target`.
  OutputFile(Output& output, Path target);

  void append(Bytes bytes, const BlockWriter::CopyVisitor& visit_copy = {}) {
    blocks_->append(bytes, visit_copy);
  }
  void append(std::string_view text) { append(bytes_of(text)); }
  [[nodiscard]] std::uint64_t size() const noexcept {
    return blocks_ ? blocks_->size() : finished_size_;
  }

  /// Writes what is buffered; nothing may be appended afterwards.
  void finish();
  /// Finishes the file. An output of this one file is committed too.
  void commit();

  [[nodiscard]] const Path& target() const noexcept { return target_; }
  [[nodiscard]] FileNumber number() const noexcept { return file_.number; }
  /// Opens the finished file, unless it was written in place.
  [[nodiscard]] std::unique_ptr<File> read_back() const { return output_->read_back(number()); }

 private:
  void join(Output& output);

  Path target_;
  Existing existing_ = Existing::Refuse;
  std::unique_ptr<Output> own_output_;
  Output* output_ = nullptr;
  Output::Added file_;
  std::unique_ptr<BlockWriter> blocks_;
  std::uint64_t finished_size_ = 0;
};

/// Starts a file of a larger output. Finish it before that is committed.
using AddFile = std::function<OutputFile(const Path& name)>;

/// Whether `target` is stdout, a pipe or a device.
bool is_stream(const Path& target);

/// Throws if `target` is a folder, or a file that `existing` refuses.
void require_room(const Path& target, Existing existing);
Error refusal_to_replace(const Path& target);

/// Writes a small file whole, durably.
void write_file(const Path& path, std::string_view content, Existing existing);
/// Adds a small file to `output`.
FileNumber add_file(Output& output, const Path& path, std::string_view content);

}  // namespace tfkeep::storage

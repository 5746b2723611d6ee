#pragma once

#include <tfkeep/compression.h>
#include <tfkeep/file.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

namespace tfkeep {

/// Consecutive whole records, still in their frames. Iterating gives the payloads.
struct RecordBlock {
  std::span<const std::byte> frames;
  std::size_t count = 0;
  std::uint64_t offset = 0;       ///< Of the first frame, in uncompressed bytes.
  std::uint64_t first_index = 0;  ///< Of the first record, counted from 0.
  std::uint64_t file_offset = 0;  ///< How much of the file itself had been read; for progress.

  struct Iterator {
    const std::byte* frame;
    std::span<const std::byte> operator*() const noexcept {
      std::uint64_t size = 0;
      std::memcpy(&size, frame, sizeof size);
      return {frame + 12, size};
    }
    Iterator& operator++() noexcept {
      frame += (**this).size() + 16;
      return *this;
    }
    bool operator==(const Iterator&) const = default;
  };
  [[nodiscard]] Iterator begin() const noexcept { return {frames.data()}; }
  [[nodiscard]] Iterator end() const noexcept { return {frames.data() + frames.size()}; }

  /// Where the frame around one of this block's payloads starts.
  [[nodiscard]] std::uint64_t offset_of(std::span<const std::byte> payload) const noexcept {
    return offset + static_cast<std::uint64_t>(payload.data() - frames.data()) - 12;
  }
};

struct ReadOptions {
  /// The content decides; if this is set too and disagrees, opening throws WrongKind.
  std::optional<Compression> compression;
  /// What an error suggests, for a damaged file.
  std::string repair_command = "tfkeep records repair";
};

/// Reads a TFRecord file or event log in order, verifying both checksums.
///
/// Reading throws Truncated if the file stops inside a record: call again once it has grown. It
/// throws Corrupt if a checksum fails, WrongKind for a file of another format, and Unsupported for
/// a record of over 4 GiB in a compressed file or a pipe. Every record before a failure is
/// delivered first, and no failure advances offset().
///
/// Threads may share next(), and each record goes to one of them. A forked child reads on by
/// itself, except from a pipe. A signal handler that has interrupted a call gets InvalidArgument.
class RecordReader {
 public:
  /// "-" is stdin. Throws NotFound or Io if `path` cannot be opened.
  explicit RecordReader(const std::filesystem::path& path, ReadOptions options = {});
  explicit RecordReader(std::shared_ptr<File> file, ReadOptions options = {});
  RecordReader(RecordReader&&) noexcept;
  RecordReader& operator=(RecordReader&&) noexcept;
  ~RecordReader();

  /// The next payload, valid until this thread's next call; nullopt at a clean end of file.
  [[nodiscard]] std::optional<std::span<const std::byte>> next();

  /// The next few hundred kilobytes of records, at least one, valid until any thread's next call.
  [[nodiscard]] std::optional<RecordBlock> next_block();

  /// Reads the rest on all cores. `transform` gets the blocks in any order and concurrently;
  /// `consume` then gets each, one at a time and in order. Either may be empty. A block keeps its
  /// `worker` number, which is below max_workers(), and no other block has it meanwhile. If either
  /// function throws, a reader of a compressed file or a pipe must not be used again.
  using BlockVisitor = std::function<void(const RecordBlock& block, std::size_t worker)>;
  void read_blocks(const BlockVisitor& transform, const BlockVisitor& consume);
  static std::size_t max_workers();

  /// Where the next record starts, counted in uncompressed bytes.
  [[nodiscard]] std::uint64_t offset() const noexcept;
  /// How many records have been delivered.
  [[nodiscard]] std::uint64_t count() const noexcept;
  [[nodiscard]] Compression compression() const noexcept;
  [[nodiscard]] const std::filesystem::path& path() const noexcept;

  /// Goes on from record number `index`, which starts at `offset`. Throws Unsupported for a
  /// compressed file or a pipe.
  void seek(std::uint64_t offset, std::uint64_t index);

  /// Keeps to the records of a plain file that start from about byte `begin` up to about `end`, and
  /// counts them from 0. Readers of adjoining ranges deliver each record once, or one of them
  /// throws.
  void keep_to(std::uint64_t begin, std::uint64_t end);

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace tfkeep

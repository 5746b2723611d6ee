#pragma once

#include <tfkeep/read_ahead.h>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>

namespace tfkeep {

/// A file or pipe that is open for reading. Every call throws Error, naming path(), when the system
/// refuses.
class File {
 public:
  explicit File(std::filesystem::path path) : path_(std::move(path)) {}
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  virtual ~File() = default;

  [[nodiscard]] const std::filesystem::path& path() const noexcept { return path_; }
  /// Makes messages call a copy of a file by the name that the user knows.
  void set_path(std::filesystem::path path) { path_ = std::move(path); }

  /// The size right now; nullopt for a pipe, which only read() can read.
  [[nodiscard]] virtual std::optional<std::uint64_t> size() const = 0;

  /// Reads on from the last read(): at least one byte, or 0 at the end.
  virtual std::size_t read(std::span<std::byte> target) = 0;

  /// Fills `target` unless the file ends first, and returns the count. Any thread may call it.
  [[nodiscard]] virtual std::size_t read_at(std::uint64_t offset,
                                            std::span<std::byte> target) const = 0;

  /// A hint, which lets a bucket fetch these bytes meanwhile.
  virtual ReadAhead will_read(std::uint64_t /*offset*/, std::uint64_t /*size*/) const {
    return ReadAhead::Needless;
  }

  /// Fills `target` or throws Truncated.
  void read_exactly(std::uint64_t offset, std::span<std::byte> target) const;

  /// Maps a range for reading. The mapping outlives the File. Touching it after another process
  /// has cut the file raises SIGBUS, so it is only for callers who ask for it.
  [[nodiscard]] virtual std::shared_ptr<const std::byte> map(std::uint64_t offset,
                                                             std::size_t size) const = 0;

 private:
  std::filesystem::path path_;
};

}  // namespace tfkeep

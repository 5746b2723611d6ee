#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>

namespace tfkeep {

/// An open file or pipe. Every call throws Error, naming path(), when the system refuses.
class File {
 public:
  explicit File(std::filesystem::path path) : path_(std::move(path)) {}
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  virtual ~File() = default;

  [[nodiscard]] const std::filesystem::path& path() const noexcept { return path_; }
  /// Makes messages call a stand-in, such as a copy, by the name that the user knows.
  void set_path(std::filesystem::path path) { path_ = std::move(path); }

  /// The size right now; nullopt for a pipe, which only read() can read.
  [[nodiscard]] virtual std::optional<std::uint64_t> size() const = 0;

  /// Reads on from the last read(): at least one byte, or 0 at the end.
  virtual std::size_t read(std::span<std::byte> target) = 0;

  /// Fills `target` unless the file ends first, and returns the count. Any thread may call it.
  [[nodiscard]] virtual std::size_t read_at(std::uint64_t offset,
                                            std::span<std::byte> target) const = 0;

  /// Fills `target` or throws Truncated.
  void read_exactly(std::uint64_t offset, std::span<std::byte> target) const;

  /// Maps a range for reading. The mapping outlives the File. Touching it after another process
  /// has cut the file raises SIGBUS, so it is only for callers who ask for it.
  [[nodiscard]] virtual std::shared_ptr<const std::byte> map(std::uint64_t offset,
                                                             std::size_t size) const = 0;

  enum class Cache { Use, Bypass };
  /// Appends all of `bytes`. Bypass takes effect where the file system allows it and the address,
  /// size and position are multiples of 4096.
  virtual void write(std::span<const std::byte> bytes, Cache cache) = 0;

  /// Returns once what was written would survive a power loss.
  virtual void sync() = 0;

  enum class Lock { Shared, Exclusive };
  enum class LockResult { Taken, Busy, Unsupported };
  /// Takes an advisory lock, held until this File goes or its process dies.
  virtual LockResult try_lock(Lock lock) = 0;

  /// Closes, reporting the failure that the destructor would have to ignore.
  virtual void close() = 0;

 private:
  std::filesystem::path path_;
};

}  // namespace tfkeep

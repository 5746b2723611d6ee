#pragma once

#include <tfkeep/compression.h>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

namespace tfkeep {

struct WriteOptions {
  /// If unset, the name decides: ".gz" is gzip; ".zz" and ".zlib" are zlib.
  std::optional<Compression> compression;
  int level = default_compression_level;
  bool replace = false;
};

/// Writes a TFRecord file that is whole or absent: it gets its name in close(), and a writer that
/// is destroyed before that leaves nothing behind.
///
/// Threads may share it. A call throws InvalidArgument in a forked child, and in a signal handler
/// that has interrupted another of its calls. After a failure, every call throws that failure.
class RecordWriter {
 public:
  /// "-" is stdout. Throws AlreadyExists unless options.replace is set, or Io.
  explicit RecordWriter(const std::filesystem::path& path, WriteOptions options = {});
  RecordWriter(RecordWriter&&) noexcept;
  RecordWriter& operator=(RecordWriter&&) noexcept;
  ~RecordWriter();

  /// Throws Io, perhaps for an earlier record; InvalidArgument after close().
  void write(std::span<const std::byte> payload);
  void write(std::string_view payload) { write(std::as_bytes(std::span(payload))); }

  /// Returns once the file has its name and would survive a power loss. Throws Io. It may be
  /// called again.
  void close();
  /// Removes what was written, unless it is closed. Returns whether there was a file to remove.
  bool abandon();

 private:
  struct State;
  State& state();
  std::unique_ptr<State> state_;
};

}  // namespace tfkeep

#pragma once

#include <tfkeep/compression.h>
#include <tfkeep/error.h>

#include <memory>
#include <optional>
#include <string>

#include "base/buffer.h"
#include "storage/store.h"

namespace tfkeep::formats {

/// How many bytes from the start of a file detect_compression() needs, if the file has them.
inline constexpr std::size_t compression_head_size = 12;

/// What wraps a file that starts with `head`. A plain TFRecord file may start like either kind, so
/// its first checksum is tried first.
Compression detect_compression(Bytes head);

/// The content of a file or pipe, in order and inflated. Reads every gzip member and zlib stream.
/// One thread at a time.
class InputStream {
 public:
  /// Text can start like a zlib stream, so a reader of text accepts only gzip.
  enum class Accept { Gzip, GzipAndZlib };

  /// A regular file is read from its start, whatever else has read it.
  explicit InputStream(std::shared_ptr<File> file, Accept accept = Accept::GzipAndZlib);
  InputStream(const InputStream&) = delete;
  InputStream& operator=(const InputStream&) = delete;
  ~InputStream();

  [[nodiscard]] const File& file() const noexcept { return *file_; }
  [[nodiscard]] Compression compression() const noexcept { return compression_; }
  /// How many bytes of the file itself have been used.
  [[nodiscard]] std::uint64_t file_offset() const noexcept { return fetched_ - unused_.size(); }

  /// Fills `target` unless the content ends first, and returns the count. The next call reads on
  /// if the file has grown. After a short count, fault() says whether the end is a clean one.
  std::size_t read(MutableBytes target);
  /// For a pipe that is not compressed: what has arrived, which is nothing only at its end.
  std::size_t read_some(MutableBytes target);

  /// Truncated or Corrupt, if the compressed stream is why the last read() came short.
  [[nodiscard]] std::optional<Error> fault() const;

  /// After a Corrupt fault, moves on to where inflating can begin afresh: the next gzip member, or
  /// the next full flush, which tfkeep makes every megabyte. False if the file ends first.
  /// What follows a flush has lost the stream's checksum, so the caller needs checksums of its own.
  bool skip_damage();

 private:
  struct Inflater;
  std::size_t read_file(MutableBytes target);
  std::size_t take_unused(MutableBytes target);
  bool fetch(std::size_t wanted);
  bool start_member();
  void start_inflating(bool at_header);
  void end_member();
  std::size_t inflate(MutableBytes target);

  std::shared_ptr<File> file_;
  bool seekable_;
  Compression compression_ = Compression::None;
  Buffer input_;
  Bytes unused_;
  std::uint64_t fetched_ = 0;
  std::unique_ptr<Inflater> inflater_;
  bool in_member_ = false;
  bool began_midway_ = false;  ///< In this member, so its checksum cannot hold.
  std::uint64_t member_offset_ = 0;
  std::string damage_;
};

}  // namespace tfkeep::formats

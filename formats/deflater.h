#pragma once

#include <tfkeep/compression.h>

#include <deque>
#include <filesystem>
#include <future>
#include <string>

#include "base/output_file.h"

namespace tfkeep {

/// The compression that an output's name asks for: ".gz" is gzip; ".zz" and ".zlib" are zlib.
Compression compression_for_name(const std::filesystem::path& path);

/// Appends to an OutputFile, compressing on all cores. The result is one stream, joined from pieces
/// of a fixed size, because TensorFlow can silently drop later gzip members. One thread at a time.
class Deflater {
 public:
  /// `file` must outlive this object. Compression::None passes the bytes on as they are.
  Deflater(OutputFile& file, Compression compression, int level);

  void append(Bytes bytes);
  /// Ends the stream; call it once, before finishing the file.
  void finish();

 private:
  struct Piece {
    std::string deflated;
    std::uint32_t checksum;
    std::size_t size;
  };
  static Piece deflate_piece(const std::string& input, Compression compression, int level);
  void start_piece();
  void write_oldest_piece();

  OutputFile& file_;
  Compression compression_;
  int level_;
  std::string filling_;
  std::deque<std::future<Piece>> running_;
  std::uint32_t checksum_;
  std::uint64_t size_ = 0;
};

}  // namespace tfkeep

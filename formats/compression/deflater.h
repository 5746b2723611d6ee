#pragma once

#include <tfkeep/compression.h>

#include <string>

#include "formats/compression/ordered_jobs.h"
#include "storage/output_file.h"

namespace tfkeep::formats {

/// The compression that an output's name asks for: ".gz" is gzip; ".zz" and ".zlib" are zlib.
Compression compression_for_name(const Path& path);

/// Appends to an OutputFile, compressing on all cores. The result is one stream, joined from pieces
/// of a fixed size, because TensorFlow can silently drop later gzip members. One thread at a time.
class Deflater {
 public:
  /// `file` must outlive this object. Compression::None passes the bytes on as they are.
  Deflater(storage::OutputFile& file, Compression compression, int level);
  Deflater(const Deflater&) = delete;
  Deflater& operator=(const Deflater&) = delete;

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
  void write(const Piece& piece);

  storage::OutputFile& file_;
  Compression compression_;
  int level_;
  std::string filling_;
  OrderedJobs<Piece> jobs_{16, [this](const Piece& piece) { write(piece); }};
  std::uint32_t checksum_;
  std::uint64_t size_ = 0;
};

}  // namespace tfkeep::formats

#pragma once

#include <tfkeep/record_writer.h>

#include "formats/compression/deflater.h"
#include "storage/output_file.h"

namespace tfkeep::formats {

/// Frames records into a file. RecordWriter adds what makes it safe among threads and forks.
class RecordStream {
 public:
  /// Unless the options choose a compression, the file's name does.
  RecordStream(storage::OutputFile file, const WriteOptions& options);
  /// An output of this one file.
  RecordStream(const Path& path, const WriteOptions& options)
      : RecordStream({path, storage::replace_if(options.replace)}, options) {}

  void write(Bytes payload);
  void write(std::string_view payload) { write(bytes_of(payload)); }
  /// Ends the stream, and calls OutputFile::commit().
  void close();
  [[nodiscard]] const storage::OutputFile& file() const noexcept { return file_; }

 private:
  storage::OutputFile file_;
  Deflater deflater_;
};

}  // namespace tfkeep::formats

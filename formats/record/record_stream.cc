#include "formats/record/record_stream.h"

#include <array>
#include <utility>

#include "formats/record/record_frame.h"

namespace tfkeep::formats {

RecordStream::RecordStream(storage::OutputFile file, const WriteOptions& options)
    : file_(std::move(file)),
      deflater_(file_, options.compression.value_or(compression_for_name(file_.target())),
                options.level) {}

void RecordStream::write(Bytes payload) {
  std::array<std::byte, frame_header_size> header{};
  store_frame_header(header.data(), payload.size());
  const MaskedCrc checksum = masked_crc(payload);
  deflater_.append(header);
  deflater_.append(payload);
  deflater_.append(std::as_bytes(std::span(&checksum, 1)));
}

void RecordStream::close() {
  deflater_.finish();
  file_.commit();
}

}  // namespace tfkeep::formats

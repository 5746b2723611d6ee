#include "formats/record/record_stream.h"

#include <tfkeep/error.h>

#include <array>
#include <utility>

#include "formats/record/record_frame.h"
#include "storage/unfinished_output.h"

namespace tfkeep {
using namespace formats;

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

struct RecordWriter::State : storage::UnfinishedOutput<RecordStream> {
  using UnfinishedOutput::UnfinishedOutput;
};

RecordWriter::RecordWriter(const Path& path, WriteOptions options)
    : state_(std::make_unique<State>("the record writer", path, options)) {}
RecordWriter::RecordWriter(RecordWriter&&) noexcept = default;
RecordWriter& RecordWriter::operator=(RecordWriter&&) noexcept = default;
RecordWriter::~RecordWriter() = default;

RecordWriter::State& RecordWriter::state() {
  if (!state_) throw Error(ErrorCode::InvalidArgument, "the record writer has been moved from");
  return *state_;
}

void RecordWriter::write(Bytes payload) {
  state().add([&](RecordStream& stream) { stream.write(payload); });
}

void RecordWriter::close() {
  state().finish([](RecordStream& stream) { stream.close(); });
}

bool RecordWriter::abandon() { return state().abandon(); }

}  // namespace tfkeep

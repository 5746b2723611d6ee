#include <tfkeep/error.h>
#include <tfkeep/record_writer.h>

#include <array>

#include "formats/compression/deflater.h"
#include "formats/record/record_frame.h"
#include "storage/unfinished_output.h"

namespace tfkeep {
using namespace formats;

namespace {

struct RecordFile {
  RecordFile(const std::filesystem::path& path, const WriteOptions& options)
      : file(path, storage::replace_if(options.replace)),
        deflater(file, options.compression.value_or(compression_for_name(path)), options.level) {}
  storage::OutputFile file;
  Deflater deflater;
};

}  // namespace

struct RecordWriter::State : storage::UnfinishedOutput<RecordFile> {
  using UnfinishedOutput::UnfinishedOutput;
};

RecordWriter::RecordWriter(const std::filesystem::path& path, WriteOptions options)
    : state_(std::make_unique<State>("the record writer", path, options)) {}
RecordWriter::RecordWriter(RecordWriter&&) noexcept = default;
RecordWriter& RecordWriter::operator=(RecordWriter&&) noexcept = default;
RecordWriter::~RecordWriter() = default;

RecordWriter::State& RecordWriter::state() {
  if (!state_) throw Error(ErrorCode::InvalidArgument, "the record writer has been moved from");
  return *state_;
}

void RecordWriter::write(Bytes payload) {
  std::array<std::byte, frame_header_size> header{};
  store_frame_header(header.data(), payload.size());
  const MaskedCrc checksum = masked_crc(payload);
  state().add([&](RecordFile& output) {
    output.deflater.append(header);
    output.deflater.append(payload);
    output.deflater.append(std::as_bytes(std::span(&checksum, 1)));
  });
}

void RecordWriter::close() {
  state().finish([](RecordFile& output) {
    output.deflater.finish();
    output.file.commit();
  });
}

bool RecordWriter::abandon() { return state().abandon(); }

}  // namespace tfkeep

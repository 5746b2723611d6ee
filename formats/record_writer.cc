#include <tfkeep/error.h>
#include <tfkeep/record_writer.h>

#include <array>
#include <exception>

#include "formats/deflater.h"
#include "formats/record_frame.h"

namespace tfkeep {

struct RecordWriter::State {
  State(const std::filesystem::path& path, const WriteOptions& options)
      : file(path, replace_if(options.replace)),
        deflater(file, options.compression.value_or(compression_for_name(path)), options.level) {}
  OutputFile file;
  Deflater deflater;
  std::exception_ptr failure;  // A file that may hold half a record is never committed.
};

RecordWriter::RecordWriter(const std::filesystem::path& path, WriteOptions options)
    : state_(std::make_unique<State>(path, options)) {}
RecordWriter::RecordWriter(RecordWriter&&) noexcept = default;
RecordWriter& RecordWriter::operator=(RecordWriter&&) noexcept = default;
RecordWriter::~RecordWriter() = default;

RecordWriter::State& RecordWriter::open_state() {
  if (!state_) throw Error(ErrorCode::InvalidArgument, "the record writer is closed");
  if (state_->failure) std::rethrow_exception(state_->failure);
  return *state_;
}

void RecordWriter::write(Bytes payload) {
  Deflater& output = open_state().deflater;
  std::array<std::byte, frame_header_size> header{};
  store_frame_header(header.data(), payload.size());
  const MaskedCrc checksum = masked_crc(payload);
  try {
    output.append(header);
    output.append(payload);
    output.append(std::as_bytes(std::span(&checksum, 1)));
  } catch (...) {
    state_->failure = std::current_exception();
    throw;
  }
}

void RecordWriter::close() {
  if (!state_) open_state();
  const std::unique_ptr<State> state = std::move(state_);
  if (state->failure) std::rethrow_exception(state->failure);
  state->deflater.finish();
  state->file.commit();
}

}  // namespace tfkeep

#include <tfkeep/error.h>
#include <tfkeep/record_writer.h>

#include "formats/record/record_stream.h"
#include "storage/unfinished_output.h"

namespace tfkeep {

struct RecordWriter::State : storage::UnfinishedOutput<formats::RecordStream> {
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
  state().add([&](formats::RecordStream& stream) { stream.write(payload); });
}

void RecordWriter::close() {
  state().finish([](formats::RecordStream& stream) { stream.close(); });
}

bool RecordWriter::abandon() { return state().abandon(); }

}  // namespace tfkeep

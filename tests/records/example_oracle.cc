#include "tests/records/example_oracle.h"

#include <example.pb.h>
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/stubs/logging.h>

namespace tfkeep::test {
namespace {

std::string deterministic_bytes(const oracle::Record& record) {
  std::string bytes;
  {
    google::protobuf::io::StringOutputStream stream(&bytes);
    google::protobuf::io::CodedOutputStream coded(&stream);
    coded.SetSerializationDeterministic(true);
    record.SerializeToCodedStream(&coded);
  }
  return bytes;
}

}  // namespace

std::optional<std::string> read_by_libprotobuf(const std::string& bytes) {
  const google::protobuf::LogSilencer quiet;
  oracle::Record record;
  if (!record.ParseFromString(bytes)) return std::nullopt;
  record.DiscardUnknownFields();
  if (record.lists().entries().empty()) record.clear_lists();
  if (record.context().entries().empty()) record.clear_context();
  if (!record.has_lists()) record.mutable_context();
  return deterministic_bytes(record);
}

}  // namespace tfkeep::test

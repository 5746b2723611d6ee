#include "storage/bucket/notice.h"

#include <tfkeep/error.h>

#include "storage/bucket/address.h"

namespace tfkeep::storage {
namespace {

using namespace std::string_view_literals;
constexpr std::string_view notice_start = "\0\xfftfkeep has not finished replacing these files: "sv;

}  // namespace

std::string new_notice() { return std::string(notice_start) + random_id(); }

void refuse_notice(const File& file) {
  if (file.size() != notice_start.size() + random_id_size) return;
  std::string start(notice_start.size(), '\0');
  file.read_exactly(0, std::as_writable_bytes(std::span(start)));
  if (start != notice_start) return;
  throw Error(ErrorCode::Io, Location{file.path()},
              "a writer has not finished replacing this file and the others of its output",
              "try again; if that writer has stopped, write the output again with --force");
}

}  // namespace tfkeep::storage

#include "events/tools/log_folder.h"

#include <tfkeep/error.h>

#include <set>

namespace tfkeep::events {

void LogFolder::commit_log(std::span<const Run> inputs) {
  std::set<storage::FileId> read;
  if (storage::is_folder(target())) {
    for (const Run& run : inputs) {
      for (const Run::EventFile& file : run.files) read.insert(storage::status_of(file.path).id);
    }
  }
  commit([&](const Path& inner, bool goes_anyway) {
    if (!formats::is_event_file_name(inner.filename().string())) return false;
    if (read.contains(storage::status_of(target() / inner).id)) {
      throw Error(ErrorCode::InvalidArgument, Location{target() / inner},
                  "this input lies in the output, and a log is never changed in place",
                  "choose another folder");
    }
    if (!goes_anyway &&
        (inner.filename() != converted_file_name || !storage::lies_in(target(), inner))) {
      throw Error(ErrorCode::AlreadyExists, Location{target() / inner},
                  "the output folder holds another log, whose points would mix with these",
                  "choose another folder");
    }
    return true;
  });
}

}  // namespace tfkeep::events

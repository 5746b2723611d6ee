#include "events/tools/output_folder.h"

#include <tfkeep/error.h>

#include <set>

#include "events/file_names.h"

namespace tfkeep::events {

std::filesystem::path OutputFolder::folder_of_run(std::string_view run) const {
  return events::folder_of_run(temporary_path(), run);
}

void OutputFolder::commit_log(std::span<const Run> inputs) {
  std::set<decltype(storage::FileStatus::identity)> read;
  if (storage::is_folder(target())) {
    for (const Run& run : inputs) {
      for (const Run::EventFile& file : run.files)
        read.insert(storage::file_system().status(file.path).identity);
    }
  }
  commit([&](const Path& inner, bool goes_anyway) {
    if (!formats::is_event_file_name(inner.filename().string())) return false;
    if (read.contains(storage::file_system().status(target() / inner).identity)) {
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

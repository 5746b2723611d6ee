#include "events/output_folder.h"

#include <tfkeep/error.h>

#include <vector>

#include "base/output_file.h"
#include "events/file_names.h"

namespace tfkeep {

std::filesystem::path OutputFolder::folder_of_run(std::string_view run) const {
  return tfkeep::folder_of_run(temporary_path(), run);
}

void OutputFolder::commit_log() {
  std::vector<Path> stale;
  if (fills_existing()) {
    walk(target(), "", [&](const Path& inner, bool is_folder) {
      if (is_folder || is_temporary_name(inner.begin()->string()) ||
          !is_event_file_name(inner.filename().string()) || is_file(temporary_path() / inner)) {
        return;
      }
      if (inner.filename() != converted_file_name || !lies_in(target(), inner)) {
        throw Error(ErrorCode::AlreadyExists, Location{target() / inner},
                    "the output folder holds another log, whose points would mix with these",
                    "choose another folder");
      }
      stale.push_back(inner);
    });
  }
  commit();
  for (const Path& inner : stale) file_system().remove(target() / inner);
}

}  // namespace tfkeep

#include "events/output_folder.h"

#include <tfkeep/error.h>
#include <tfkeep/runtime.h>

#include <functional>
#include <vector>

#include "base/output_file.h"
#include "events/file_names.h"

namespace tfkeep {
namespace {

using Path = std::filesystem::path;

/// Visits what is below `root`, by its path from there, and a folder after what it holds.
void walk(const Path& root, const Path& inner,
          const std::function<void(const Path&, bool is_folder)>& visit) {
  for (const std::string& name : file_system().list(root / inner)) {
    const bool descends = is_folder(root / inner / name);
    if (descends) walk(root, inner / name, visit);
    visit(inner / name, descends);
  }
}

/// Whether `path` really lies in `folder`, and not behind a link that leads out of it.
bool lies_in(const Path& folder, const Path& inner) {
  std::error_code failure;
  return weakly_canonical(folder / inner.parent_path() / "x", failure) ==
         weakly_canonical(folder, failure) / inner.parent_path() / "x";
}

}  // namespace

OutputFolder::OutputFolder(const Path& target, bool replace)
    : target_(target.has_filename() ? target : target.parent_path()), replace_(replace) {
  const FileKind kind = file_system().status(target_).kind;
  fills_existing_ = kind == FileKind::Folder;
  if (target_ == "-" || target_.empty() || (kind != FileKind::Missing && !fills_existing_)) {
    throw Error(ErrorCode::InvalidArgument, Location{target_}, "the output must be a folder",
                "choose another name");
  }
  if (fills_existing_ && !replace && !file_system().list(target_).empty()) {
    throw Error(ErrorCode::AlreadyExists, Location{target_}, "the folder already exists",
                "choose another name, or ask to replace its files (--force)");
  }
  temporary_ = temporary_path_in(fills_existing_ ? target_ : folder_of(target_));
  try {
    create_folders(temporary_);
  } catch (const Error& error) {
    discard(temporary_);
    throw error.at({target_});
  }
}

OutputFolder::~OutputFolder() {
  try {
    if (!is_folder(temporary_)) return;
    walk(temporary_, "", [&](const Path& inner, bool) { discard(temporary_ / inner); });
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): it would hide the first error
  }
  discard(temporary_);
}

Path OutputFolder::folder_of_run(std::string_view run) const {
  return tfkeep::folder_of_run(temporary_, run);
}

void OutputFolder::commit() {
  throw_if_interrupted();
  std::vector<Path> files;
  std::vector<Path> folders{""};
  walk(temporary_, "",
       [&](const Path& inner, bool is_folder) { (is_folder ? folders : files).push_back(inner); });
  if (!fills_existing_) {
    for (const Path& inner : folders) file_system().sync_folder(temporary_ / inner);
    file_system().rename(temporary_, target_, FileSystem::Existing::Refuse);
    return file_system().sync_folder(folder_of(target_));
  }
  for (const Path& inner : files) {
    if (lies_in(target_, inner)) continue;
    throw Error(ErrorCode::InvalidArgument, Location{target_ / inner.parent_path()},
                "this is a link to another folder", "choose another output");
  }
  for (const Path& inner : folders) create_folders(target_ / inner);
  for (const Path& inner : files) {
    file_system().rename(temporary_ / inner, target_ / inner, replace_if(replace_));
  }
  for (const Path& inner : folders) file_system().sync_folder(target_ / inner);
}

void OutputFolder::commit_log() {
  std::vector<Path> stale;
  if (fills_existing_) {
    walk(target_, "", [&](const Path& inner, bool is_folder) {
      if (is_folder || is_temporary_name(inner.begin()->string()) ||
          !is_event_file_name(inner.filename().string()) || is_file(temporary_ / inner)) {
        return;
      }
      if (inner.filename() != converted_file_name || !lies_in(target_, inner)) {
        throw Error(ErrorCode::AlreadyExists, Location{target_ / inner},
                    "the output folder holds another log, whose points would mix with these",
                    "choose another folder");
      }
      stale.push_back(inner);
    });
  }
  commit();
  for (const Path& inner : stale) file_system().remove(target_ / inner);
}

}  // namespace tfkeep

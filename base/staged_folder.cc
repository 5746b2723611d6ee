#include "base/staged_folder.h"

#include <tfkeep/error.h>
#include <tfkeep/runtime.h>

#include <vector>

#include "base/output_file.h"

namespace tfkeep {

void StagedFolder::walk(const Path& root, const Path& inner,
                        const std::function<void(const Path&, bool is_folder)>& visit) {
  for (const std::string& name : file_system().list(root / inner)) {
    const bool descends = is_folder(root / inner / name);
    if (descends) walk(root, inner / name, visit);
    visit(inner / name, descends);
  }
}

bool StagedFolder::lies_in(const Path& folder, const Path& inner) {
  std::error_code failure;
  return weakly_canonical(folder / inner.parent_path() / "x", failure) ==
         weakly_canonical(folder, failure) / inner.parent_path() / "x";
}

StagedFolder::StagedFolder(const Path& target, bool replace)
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

StagedFolder::~StagedFolder() {
  try {
    if (!is_folder(temporary_)) return;
    walk(temporary_, "", [&](const Path& inner, bool) { discard(temporary_ / inner); });
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): it would hide the first error
  }
  discard(temporary_);
}

void StagedFolder::put_file(const Path& path, std::string_view content) {
  OutputFile file(path, OutputFile::Existing::Refuse);
  file.append(content);
  file.finish();
  file.publish();
}

void StagedFolder::commit() {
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

}  // namespace tfkeep

#include "storage/staged_folder.h"

#include <tfkeep/error.h>
#include <tfkeep/runtime.h>

#include <algorithm>
#include <set>
#include <vector>

#include "storage/local/output_mark.h"
#include "storage/output_file.h"

namespace tfkeep::storage {
namespace {

using Path = std::filesystem::path;
using Existing = FileSystem::Existing;

/// Visits what is below `root`, by its path from there, and a folder before what it holds.
/// Workspaces stay out, and so does lost+found, which only root may list.
void walk(const Path& root, const Path& inner,
          const std::function<void(const Path&, bool is_folder)>& visit) {
  for (const std::string& name : file_system().list(root / inner)) {
    const bool descends = is_folder(root / inner / name);
    if (descends && (is_temporary_name(name) || name == "lost+found")) continue;
    visit(inner / name, descends);
    if (descends) walk(root, inner / name, visit);
  }
}

}  // namespace

StagedFolder::StagedFolder(const Path& target, bool replace, std::string kind)
    : target_(target.has_filename() ? target : target.parent_path()),
      replace_(replace),
      kind_(std::move(kind)) {
  const FileKind found = file_system().status(target_).kind;
  fills_existing_ = found == FileKind::Folder;
  if (target_ == "-" || target_.empty() || (found != FileKind::Missing && !fills_existing_)) {
    throw Error(ErrorCode::InvalidArgument, Location{target_}, "the output must be a folder",
                "choose another name");
  }
  // A folder is staged in its parent until it exists, and nothing else there is ours to change.
  clear_killed_writes(folder_of(target_), KilledSets::Leave);
  clear_killed_writes(target_);
  require_room();
  workspace_.emplace(target_, fills_existing_ ? target_ : folder_of(target_));
  temporary_ = workspace_->path() / staged_tree_name;
  if (!fills_existing_) temporary_ /= target_.filename();
  workspace_->blaming_destination([&] { create_folders(temporary_); });
}

void StagedFolder::require_room() const {
  if (replace_ || !is_folder(target_) ||
      std::ranges::all_of(file_system().list(target_), is_temporary_name)) {
    return;
  }
  throw Error(ErrorCode::AlreadyExists, Location{target_}, "the folder already exists",
              "choose another name, or ask to replace its files (--force)");
}

void StagedFolder::put_file(const Path& path, std::string_view content) {
  write_file(path, content, Existing::Refuse);
}

Path StagedFolder::disguised(const Path& path) {
  Path disguise = temporary_path_in(path.parent_path());
  const std::lock_guard lock(disguising_);
  true_names_[disguise.filename()] = path.filename();
  return disguise;
}

void StagedFolder::commit(const IsStale& is_stale) {
  std::vector<Path> folders;
  std::vector<Path> files;
  walk(temporary_, "",
       [&](const Path& inner, bool is_folder) { (is_folder ? folders : files).push_back(inner); });
  const auto true_name = [&](Path inner) {
    const auto found = true_names_.find(inner.filename());
    return found == true_names_.end() ? inner : inner.replace_filename(found->second);
  };
  for (const Path& inner : files) mark_as_part(temporary_ / inner, true_name(inner), kind_);
  sync_files(staged(files));
  throw_if_interrupted();

  if (!fills_existing_) {
    for (const Path& inner : files) {
      if (const Path name = true_name(inner); name != inner)
        file_system().rename(temporary_ / inner, temporary_ / name, Existing::Refuse);
    }
    return become_target(folders);
  }
  const FolderLock lock = workspace_->lock_folder();
  require_room();
  FileSet set{.existing = replace_if(replace_)};
  for (const Path& inner : files) set.moves.push_back({temporary_ / inner, true_name(inner)});
  for (const Path& inner : folders) {
    if (!is_folder(target_ / inner)) set.new_folders.push_back(inner);
  }
  set.replaced = files_in_the_way(set.moves, is_stale);
  if (!set.moves.empty()) workspace_->publish(std::move(set), lock);
}

std::vector<Path> StagedFolder::staged(std::vector<Path> inner) const {
  for (Path& path : inner) path = temporary_ / path;
  return inner;
}

void StagedFolder::become_target(const std::vector<Path>& folders) {
  sync_folders(staged(folders));
  file_system().sync_folder(temporary_);
  try {
    file_system().rename(temporary_, target_, Existing::Refuse);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::AlreadyExists) throw;
    throw Error(error.code(), Location{target_}, "the folder already exists: it appeared meanwhile",
                "choose another name, or try again");
  }
  file_system().sync_folder(folder_of(target_));
}

std::vector<Path> StagedFolder::files_in_the_way(const std::vector<FileSet::Move>& moves,
                                                 const IsStale& is_stale) const {
  std::set<Path> found;
  for (const FileSet::Move& move : moves) {
    if (!lies_in(target_, move.name)) {
      throw Error(ErrorCode::InvalidArgument, Location{target_ / move.name.parent_path()},
                  "this is a link to another folder", "choose another output");
    }
    if (is_file(target_ / move.name)) found.insert(move.name);
  }
  const auto judge = [&](const Path& inner, bool is_folder) {
    if (is_folder) return;
    if (is_marked_as_part(target_, inner, kind_) && lies_in(target_, inner)) found.insert(inner);
    if (is_stale && is_stale(inner, found.contains(inner))) found.insert(inner);
  };
  const auto is_nested = [](const FileSet::Move& move) { return move.name.has_parent_path(); };
  if (is_stale || std::ranges::any_of(moves, is_nested)) {
    walk(target_, "", judge);
  } else {
    for (const std::string& name : file_system().list(target_)) judge(name, false);
  }
  return {found.begin(), found.end()};
}

}  // namespace tfkeep::storage

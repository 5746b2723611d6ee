#include "storage/output_folder.h"

#include <algorithm>
#include <set>
#include <vector>

namespace tfkeep::storage {
namespace {

/// "out" for "out/" and "out/.".
Path by_its_own_name(Path folder) {
  while (folder.has_relative_path() && folder.has_parent_path() &&
         (!folder.has_filename() || folder.filename() == "."))
    folder = folder.parent_path();
  return folder;
}

}  // namespace

void for_each_file(const Path& root, const Path& inner,
                   const std::function<void(const Path&)>& visit) {
  for (const std::string& name : names_in(root / inner)) {
    if (!is_folder(root / inner / name)) {
      visit(inner / name);
    } else if (name != "lost+found") {  // Only root may list it.
      for_each_file(root, inner / name, visit);
    }
  }
}

void require_empty_folder(const Path& target, Existing existing) {
  if (existing == Existing::Replace || !is_folder(target) || names_in(target).empty()) return;
  throw Error(ErrorCode::AlreadyExists, Location{target}, "the folder already exists",
              "choose another name, or ask to replace its files (--force)");
}

OutputFolder::OutputFolder(const Path& target, bool replace, std::string kind,
                           Destination::IsWatched is_watched)
    : target_(by_its_own_name(target)), replace_(replace), kind_(std::move(kind)) {
  const FileKind found = status_of(target_).kind;
  if (target_ == "-" || target_.empty() || found == FileKind::Regular || found == FileKind::Other) {
    throw Error(ErrorCode::InvalidArgument, Location{target_}, "the output must be a folder",
                "choose another name");
  }
  // A new folder is prepared in its parent, where nothing else is ours to change.
  clear_killed_writes(folder_of(target_), KilledCommits::Leave);
  clear_killed_writes(target_);
  require_empty_folder(target_, replace_if(replace_));
  output_ = begin_output({.form = Destination::Form::Folder,
                          .path = target_,
                          .mark = kind_,
                          .is_watched = is_watched});
}

OutputFile OutputFolder::add(const Path& name) {
  OutputFile file(*output_, target_ / name);
  note_added(name, file.number());
  return file;
}

void OutputFolder::add(const Path& name, std::string_view content) {
  note_added(name, add_file(*output_, target_ / name, content));
}

void OutputFolder::note_added(const Path& name, FileNumber number) {
  const std::lock_guard lock(mutex_);
  if (!files_.emplace(name.lexically_normal(), number).second)
    throw refusal_to_replace(target_ / name);
}

bool OutputFolder::has(const Path& name) const {
  const std::lock_guard lock(mutex_);
  return files_.contains(name.lexically_normal());
}

void OutputFolder::commit(const IsStale& is_stale) {
  output_->commit([&] {
    require_empty_folder(target_, replace_if(replace_));
    Plan plan{.existing = replace_if(replace_)};
    for (const auto& [name, number] : files_) plan.files.push_back({number, name});
    if (is_folder(target_)) plan.replaced = files_in_the_way(is_stale);
    return plan;
  });
}

std::vector<Path> OutputFolder::files_in_the_way(const IsStale& is_stale) const {
  std::set<Path> found;
  bool has_subfolders = false;
  for (const auto& [name, number] : files_) {
    if (!lies_in(target_, name)) {
      Path alias = name;
      while (!lies_in(target_, alias)) alias = alias.parent_path();
      throw Error(ErrorCode::InvalidArgument, Location{target_ / alias},
                  "this is a link to another folder", "choose another output");
    }
    if (is_file(target_ / name)) found.insert(name);
    has_subfolders = has_subfolders || name.has_parent_path();
  }
  const auto judge = [&](const Path& name) {
    if (!found.contains(name) && store_of(target_).has_mark(target_, name, kind_) &&
        lies_in(target_, name))
      found.insert(name);
    if (is_stale && is_stale(name, found.contains(name))) found.insert(name);
  };
  if (is_stale || has_subfolders) {
    for_each_file(target_, "", judge);
  } else {
    std::ranges::for_each(names_in(target_), judge);
  }
  return {found.begin(), found.end()};
}

}  // namespace tfkeep::storage

#include "formats/resolver/dataset_files.h"

#include <fnmatch.h>

#include <algorithm>

#include "base/text.h"
#include "formats/resolver/entries.h"
#include "formats/resolver/folder_data.h"
#include "formats/resolver/shard_names.h"
#include "formats/resolver/splits.h"

namespace tfkeep::resolver {
namespace {

using Path = std::filesystem::path;

/// What one name stands for.
struct Input {
  Path name;
  FileKind kind;
  std::vector<DataFile> files;
};

/// A table that keeps a log is foreign in all its parts: the log, and folders such as "year=2024".
void refuse_part_of_table(const Path& folder) {
  Path top = absolute(folder / "").lexically_normal().parent_path();
  refuse_foreign_folder(top.parent_path(), {top.filename()});
  while (top.filename().native().find('=') != std::string::npos) {
    top = top.parent_path();
    refuse_foreign_folder(top, file_system().list(top));
  }
}

std::vector<DataFile> files_matching(const Path& name) {
  const std::string pattern = name.filename();
  const std::optional<ShardName> set = ShardName::parse_set(pattern);
  const std::vector<std::string> entries =
      is_folder(folder_of(name)) ? file_system().list(folder_of(name)) : std::vector<std::string>();
  std::vector<DataFile> files;
  for (const std::string& entry : entries) {
    const std::optional<ShardName> shard = ShardName::parse(entry);
    const bool matches =
        set ? shard && shard->count == set->count && shard->set_name() == set->set_name()
            : fnmatch(pattern.c_str(), entry.c_str(), FNM_PERIOD) == 0 ||
                  (shard && shard->set_name() == pattern);
    if (!matches || is_folder(name.parent_path() / entry)) continue;
    if (!is_marker(entry) || is_marker(pattern) || kind_by_name(entry) == FormatKind::Image)
      files.push_back({name.parent_path() / entry});
  }
  if (files.empty()) {
    throw Error(ErrorCode::NotFound, Location{name}, "no such file, and nothing matches it",
                "check the path");
  }
  refuse_foreign_folder(folder_of(name), entries);
  return files;
}

std::vector<Input> expand(const std::vector<Path>& names, std::vector<std::string>& notices) {
  std::vector<Input> inputs;
  for (const Path& name : names) {
    const FileKind kind = name == "-" ? FileKind::Other : file_system().status(name).kind;
    if (kind == FileKind::Folder) refuse_part_of_table(name);
    inputs.push_back({name, kind,
                      kind == FileKind::Folder    ? data_in_folder(name, notices)
                      : kind == FileKind::Missing ? files_matching(name)
                                                  : std::vector<DataFile>{{name}}});
  }
  // A shell puts the markers among the files that it finds for "folder/*".
  const auto is_a_marker = [](const Input& input) {
    return input.kind == FileKind::Regular && is_marker(input.name.filename().native()) &&
           kind_by_name(input.name) == FormatKind::Unknown &&
           format_of(file_system().open(input.name)).kind != FormatKind::Records;
  };
  if (std::ranges::all_of(inputs, is_a_marker)) return inputs;
  if (const std::size_t count = std::erase_if(inputs, is_a_marker); count != 0)
    notices.push_back("passed over " + counted(count, "marker") + ", whose names start with _");
  return inputs;
}

std::set<std::string> splits_among(const std::vector<DataFile>& files) {
  std::set<std::string> splits;
  for (const DataFile& file : files) {
    if (!file.split.empty()) splits.insert(file.split);
  }
  return splits;
}

/// Inputs that have no splits inside may be splits themselves, as train.csv and test.csv are.
std::set<std::string> assign_splits(std::vector<Input>& inputs) {
  std::vector<DataFile*> unassigned;
  std::vector<std::string> names;
  for (Input& input : inputs) {
    for (DataFile& file : input.files) {
      if (!file.split.empty()) continue;
      unassigned.push_back(&file);
      names.push_back(input.kind == FileKind::Folder ? file.path.parent_path().filename().native()
                                                     : bare_name(file.path));
    }
  }
  for (auto file = unassigned.begin(); std::string & split : splits_by_name(names))
    (*file++)->split = std::move(split);
  std::set<std::string> splits;
  for (const Input& input : inputs) splits.merge(splits_among(input.files));
  if (splits.empty() || unassigned.empty() || !unassigned[0]->split.empty()) return splits;
  throw Error(ErrorCode::InvalidArgument, Location{unassigned[0]->path},
              "this is in no split, unlike the other inputs", "read it on its own");
}

}  // namespace

std::vector<Path> dataset_files(const std::vector<Path>& names, std::string_view split,
                                std::vector<std::string>& notices) {
  std::vector<Input> inputs = expand(names, notices);
  if (!split.empty() && split != every_split)
    require_split(names.size() == 1 ? names[0] : Path(), assign_splits(inputs), split);
  std::vector<Path> all;
  for (Input& input : inputs) {
    if (split.empty()) require_split(input.name, splits_among(input.files), split);
    std::vector<Path> files;
    for (DataFile& file : input.files) {
      if (!takes_split(split, file.split)) continue;
      if (file.is_absent) {
        throw Error(ErrorCode::NotFound, Location{file.path},
                    "the manifest lists these files for split " + quote(file.split) +
                        ", but they are missing",
                    "copy the dataset again");
      }
      files.push_back(std::move(file.path));
    }
    if (input.kind == FileKind::Folder || input.kind == FileKind::Missing) {
      if (const std::optional<Error> fault = fault_in_sets(files)) throw Error(*fault);
    }
    std::ranges::move(files, std::back_inserter(all));
  }
  refuse_two_layouts(all);
  // Shards that are named one by one may be a choice, or a shell's expansion of a broken set.
  if (const auto fault = inputs.size() > 1 ? fault_in_sets(all) : std::nullopt)
    notices.push_back(fault->path().native() + ": " + fault->cause());
  return all;
}

std::set<std::string> dataset_splits(const std::vector<Path>& names) {
  std::vector<std::string> notices;
  std::vector<Input> inputs = expand(names, notices);
  return assign_splits(inputs);
}

}  // namespace tfkeep::resolver

#include "formats/resolver/dataset_files.h"

#include <fnmatch.h>

#include <algorithm>
#include <map>

#include "base/text.h"
#include "formats/resolver/entries.h"
#include "formats/resolver/splits.h"
#include "storage/shard_names.h"

namespace tfkeep::formats {
namespace {

/// What one name stands for.
struct Input {
  Path name;
  storage::FileKind kind;
  std::vector<DataFile> files;
};

/// A table that keeps a log is foreign in all its parts: the log, and folders such as "year=2024".
void refuse_part_of_table(const Path& folder) {
  Path top = storage::normal_path(storage::absolute_path(folder / "")).parent_path();
  refuse_foreign_folder(top.parent_path(), {top.filename()});
  while (top.filename().native().find('=') != std::string::npos) {
    top = top.parent_path();
    refuse_foreign_folder(top, storage::names_in(top));
  }
}

/// The shards of "train@4", or of "train" with or without its suffix.
std::vector<std::string> shards_called(const Path& name, const std::vector<std::string>& entries) {
  const std::optional<storage::ShardName> counted =
      storage::ShardName::parse_set(name.filename().native());
  const std::string wanted = counted ? counted->set_name() : name.filename().native();
  std::map<std::string, std::vector<std::string>> sets;
  for (const std::string& entry : entries) {
    const std::optional<storage::ShardName> shard = storage::ShardName::parse(entry);
    if (shard && (!counted || shard->count == counted->count))
      sets[shard->set_name()].push_back(entry);
  }
  if (sets.contains(wanted)) return std::move(sets[wanted]);
  std::erase_if(sets, [&](const auto& set) { return bare_name(set.first) != wanted; });
  if (sets.size() <= 1) return sets.empty() ? std::vector<std::string>() : sets.begin()->second;
  throw Error(ErrorCode::InvalidArgument, Location{name},
              "this may be " + quote(sets.begin()->first) + " or " + quote(sets.rbegin()->first),
              "add the suffix");
}

/// The shards of "train@4" in their usual spelling, for a folder that cannot be listed.
std::vector<DataFile> unlisted_shards(const Path& folder, storage::ShardName shard) {
  std::vector<DataFile> files;
  for (; shard.index < shard.count; ++shard.index) {
    const Path& file = files.emplace_back(folder / shard.to_string()).path;
    if (storage::is_file(file)) continue;
    storage::throw_if_denied(file);
    throw Error(ErrorCode::NotFound, Location{file}, "no such shard", "check the path");
  }
  return files;
}

std::vector<DataFile> files_matching(const Path& name) {
  const Path folder = name.parent_path();
  const std::string pattern = name.filename();
  if (const auto set = storage::ShardName::parse_set(pattern);
      set && !storage::is_local(name) && !storage::is_folder(folder))
    return unlisted_shards(folder, *set);
  std::vector<std::string> entries;
  if (storage::is_folder(storage::folder_of(name))) {
    storage::await_commits(storage::folder_of(name), pattern);
    entries = storage::names_by_number(storage::folder_of(name));
  }
  std::vector<std::string> matches = shards_called(name, entries);
  if (matches.empty()) {
    std::ranges::copy_if(entries, std::back_inserter(matches), [&](const std::string& entry) {
      return fnmatch(pattern.c_str(), entry.c_str(), FNM_PERIOD) == 0;
    });
  }
  std::vector<DataFile> files;
  for (const std::string& entry : matches) {
    if (is_marker(entry) && !is_marker(pattern) && kind_by_name(entry) != FormatKind::Image)
      continue;
    if (Path file = folder / entry; !storage::is_folder(file)) files.push_back({std::move(file)});
  }
  if (files.empty()) {
    storage::throw_if_denied(name);
    if (storage::is_listing_denied(folder)) storage::names_in(folder);  // It throws the denial.
    throw Error(ErrorCode::NotFound, Location{name}, "no such file, and nothing matches it",
                "check the path");
  }
  refuse_foreign_folder(storage::folder_of(name), entries);
  return files;
}

/// Adds the other shards of the sets that a pattern has chosen from.
std::vector<Path> with_whole_sets(const std::vector<Path>& chosen) {
  std::set<std::pair<std::string, std::uint64_t>> sets;
  for (const Path& file : chosen) {
    if (const auto shard = storage::ShardName::parse(file.filename().native()))
      sets.emplace(shard->set_name(), shard->count);
  }
  std::vector<Path> whole;
  for (const std::string& entry : storage::names_in(storage::folder_of(chosen[0]))) {
    const std::optional<storage::ShardName> shard = storage::ShardName::parse(entry);
    if (shard && sets.contains({shard->set_name(), shard->count}))
      whole.push_back(chosen[0].parent_path() / entry);
  }
  return whole;
}

std::vector<Input> expand(const std::vector<Path>& names, std::vector<std::string>& notes) {
  std::vector<Input> inputs;
  for (const Path& name : names) {
    const storage::FileKind kind =
        name == "-" ? storage::FileKind::Other : storage::status_of(name).kind;
    if (kind == storage::FileKind::Folder) refuse_part_of_table(name);
    inputs.push_back({name, kind,
                      kind == storage::FileKind::Folder    ? data_in_folder(name, notes)
                      : kind == storage::FileKind::Missing ? files_matching(name)
                                                           : std::vector<DataFile>{{name}}});
  }
  // A shell puts the markers among the files that it finds for "folder/*".
  const auto is_a_marker = [](const Input& input) {
    return input.kind == storage::FileKind::Regular && is_marker(input.name.filename().native()) &&
           kind_by_name(input.name) == FormatKind::Unknown &&
           format_of(storage::open_file(input.name)).kind != FormatKind::Records;
  };
  if (std::ranges::all_of(inputs, is_a_marker)) return inputs;
  if (const std::size_t count = std::erase_if(inputs, is_a_marker); count != 0)
    notes.push_back("passed over " + counted(count, "marker") + ", whose names start with _");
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
      names.push_back(input.kind == storage::FileKind::Folder
                          ? file.path.parent_path().filename().native()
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

std::vector<DataFile> dataset_files(const std::vector<Path>& names, std::string_view split,
                                    std::vector<std::string>& notes) {
  std::vector<Input> inputs = expand(names, notes);
  if (!split.empty() && split != every_split)
    require_split(names.size() == 1 ? names[0] : Path(), assign_splits(inputs), split);
  std::vector<DataFile> chosen;
  std::vector<Path> all;
  for (Input& input : inputs) {
    if (split.empty()) require_split(input.name, splits_among(input.files), split);
    std::erase_if(input.files,
                  [&](const DataFile& file) { return !takes_split(split, file.split); });
    std::vector<Path> files;
    for (const DataFile& file : input.files) {
      if (!file.is_absent) files.push_back(file.path);
    }
    std::optional<Error> fault = storage::fault_in_sets(files);
    if (fault && input.kind == storage::FileKind::Missing)
      fault = storage::fault_in_sets(with_whole_sets(files));
    if (fault &&
        (input.kind == storage::FileKind::Folder || input.kind == storage::FileKind::Missing))
      throw Error(*fault);
    for (DataFile& file : input.files) {
      if (file.is_absent) {
        throw Error(ErrorCode::NotFound, Location{file.path},
                    "files that the manifest lists for split " + quote(file.split) +
                        " are missing, or mixed with others",
                    "copy the dataset again");
      }
      chosen.push_back(std::move(file));
    }
    std::ranges::move(files, std::back_inserter(all));
  }
  storage::refuse_two_layouts(all);
  // Shards that are named one by one may be a choice, or a shell's expansion of a broken set.
  if (const auto fault = inputs.size() > 1 ? storage::fault_in_sets(all) : std::nullopt)
    notes.push_back(fault->path().native() + ": " + fault->cause());
  return chosen;
}

std::set<std::string> splits_in(const std::vector<Path>& names) {
  std::vector<std::string> notes;
  std::vector<Input> inputs = expand(names, notes);
  return assign_splits(inputs);
}

}  // namespace tfkeep::formats

#include "events/read/log_finder.h"

#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>
#include <set>

#include "base/failed_request.h"
#include "base/suggest.h"
#include "base/text.h"
#include "base/threads/look.h"
#include "events/file_names.h"
#include "formats/resolver/entries.h"
#include "storage/paths.h"
#include "storage/scratch_file.h"

namespace tfkeep::events {
namespace {

bool matches(const std::string& pattern, std::string_view name) {
  return pattern == name || fnmatch(pattern.c_str(), std::string(name).c_str(), 0) == 0;
}

bool is_profile_name(std::string_view name) {
  return name.ends_with(".xplane.pb") || name.ends_with(".trace.json.gz") ||
         name.ends_with(".trace");
}

bool is_pytorch_trace_name(std::string_view name) {
  return name.ends_with(".pt.trace.json") || name.ends_with(".pt.trace.json.gz");
}

/// A path without "./" or a last "/".
std::string name_of(const Path& path) {
  const Path normal = storage::normal_path(path);
  return normal.has_filename() || !normal.has_relative_path() ? normal : normal.parent_path();
}

Run::EventFile listed_file(const Path& location, const storage::FileStatus& status) {
  return {.path = as_named(location),
          .size = status.size,
          .file_id = status.id.number,
          .modified = status.modified,
          .location = location,
          .version = status.version};
}

class Finder {
 public:
  Finder(const LogOptions& options, Purpose purpose)
      : skips_unreadable_(options.skip_damage), purpose_(purpose) {
    const storage::FileStatus excluded = storage::status_of(options.excluded);
    if (excluded.kind == storage::FileKind::Folder) not_to_enter_.insert(excluded.id);
  }

  void add_input(const LogInput& given, std::size_t input, bool is_one_of_several) {
    const Path& path = given.location;
    input_ = input;
    const storage::FileStatus status = status_of_log(path);
    const Path folder =
        status.kind == storage::FileKind::Folder ? given.name : storage::folder_of(given.name);
    outer_name_ = is_one_of_several ? name_of(folder) : ".";
    if (not_to_enter_.contains(status.id)) {
      throw Error(ErrorCode::InvalidArgument, Location{path}, "this input is also the output",
                  "choose another output");
    }
    if (status.kind == storage::FileKind::Folder) {
      storage::store_of(path).will_walk(path);
      return search(path, ".", status.id);
    }
    Run::EventFile file = listed_file(path, status);
    if (status.kind == storage::FileKind::Other) {
      file.copy = storage::copy_to_scratch(*storage::open_input(path));
      file.size = *file.copy->size();
    }
    add_file(".", std::move(file));
  }

  std::map<std::string, Run> runs;
  std::vector<ProfileFile> profiles;
  std::vector<PluginFile> plugin_files;
  std::vector<std::string> notes;
  std::vector<Path> unfinished;
  std::size_t finds = 0;

 private:
  void search(const Path& folder, const std::string& inner_name, storage::FileId identity) {
    if (purpose_ == Purpose::Follow && storage::store_of(folder).is_unfinished(folder))
      return unfinished.push_back(folder);
    storage::await_commits(folder, "");
    if (!not_to_enter_.insert(identity).second) return;  // A link that leads back up.
    for (const std::string& name : storage::names_in(folder)) {
      const Path path = folder / name;
      try {
        visit(path, name, inner_name);
      } catch (const Error& error) {
        // A folder may vanish under a live run, and only root may list lost+found.
        if (error.code() == ErrorCode::NotFound || name == "lost+found") continue;
        if (error.code() != ErrorCode::Io || !skips_unreadable_ || is_failed_request(error)) throw;
        notes.push_back(fmt::format("{}: skipped: {}", error.path().string(), error.cause()));
      }
    }
    not_to_enter_.erase(identity);
  }

  void visit(const Path& path, const std::string& name, const std::string& inner_name) {
    const storage::FileStatus status = storage::status_of(path);
    if (status.kind == storage::FileKind::Folder) {
      search(path, joined_run_name(inner_name, name), status.id);
    } else if (status.kind != storage::FileKind::Regular || formats::is_hidden(name)) {
      return;
    } else if (formats::is_event_file_name(name)) {
      add_file(inner_name, listed_file(path, status));
    } else {
      add_if_plugins(as_named(path), name, inner_name);
    }
  }

  void add_if_plugins(const Path& path, const std::string& name, const std::string& inner_name) {
    const std::size_t plugins = ("/" + inner_name + "/").rfind("/plugins/profile/");
    const bool is_in_profile = plugins != std::string::npos;
    PluginFile file{path, inner_name, name};
    if (is_in_profile) {
      file.run = plugins == 0 ? "." : inner_name.substr(0, plugins - 1);
      file.inner_path = Path(inner_name.substr(plugins)) / name;
    }
    file.run = joined_run_name(outer_name_, file.run);
    const bool is_trace = is_in_profile ? is_profile_name(name) : name.ends_with(".xplane.pb");
    if (is_trace) {
      profiles.push_back({path, file.run});
      ++finds;
    }
    if (is_in_profile || is_trace || is_pytorch_trace_name(name) || name == projector_config_name)
      plugin_files.push_back(std::move(file));
  }

  void add_file(const std::string& inner_name, Run::EventFile file) {
    const std::string name = joined_run_name(outer_name_, inner_name);
    Run& run = runs.try_emplace(name, Run{name, input_, inner_name}).first->second;
    run.files.push_back(std::move(file));
    ++finds;
  }

  bool skips_unreadable_;
  Purpose purpose_;
  std::set<storage::FileId> not_to_enter_;  // The output, and the folders that are being searched.
  std::size_t input_ = 0;
  std::string outer_name_;
};

/// Orders a run's files by name, and drops one that two inputs both gave.
void order_files(std::vector<Run::EventFile>& files) {
  std::map<std::string, Run::EventFile> by_name;
  for (Run::EventFile& file : files) by_name.try_emplace(file.path.filename(), std::move(file));
  files.clear();
  for (auto& [name, file] : by_name) files.push_back(std::move(file));
}

}  // namespace

std::string joined_run_name(const std::string& outer, const std::string& inner) {
  if (outer == ".") return inner;
  if (inner == ".") return outer;
  return outer.ends_with('/') ? outer + inner : outer + '/' + inner;
}

bool DuplicateRuns::repeats(const Run& run, std::vector<std::string>& notes) {
  const storage::FileId folder =
      storage::status_of(storage::folder_of(run.files.front().location)).id;
  const auto [first, is_new] = names_.try_emplace(folder, run.name);
  if (is_new) return false;
  notes.push_back(fmt::format("run {} is {} under another name, and counts once", quote(run.name),
                              quote(first->second)));
  return true;
}

storage::FileStatus status_of_log(const Path& path) {
  const storage::FileStatus status =
      path == "-" ? storage::FileStatus{storage::FileKind::Other} : storage::status_of(path);
  if (status.kind != storage::FileKind::Missing) return status;
  storage::throw_if_denied(path);
  throw Error(ErrorCode::NotFound, Location{path}, "no such log folder or event file",
              "check the path");
}

bool is_selected(const std::vector<std::string>& patterns, std::string_view name) {
  return patterns.empty() ||
         std::ranges::any_of(patterns, [&](const auto& each) { return matches(each, name); });
}

void require_matches(const std::vector<std::string>& patterns, std::vector<std::string_view> names,
                     std::string_view noun) {
  for (const std::string& pattern : patterns) {
    const auto is_match = [&](std::string_view name) { return matches(pattern, name); };
    if (std::ranges::any_of(names, is_match)) continue;
    std::ranges::sort(names);
    names.erase(std::unique(names.begin(), names.end()), names.end());
    const std::string suggestion = did_you_mean(pattern, names);
    throw Error(ErrorCode::NotFound, fmt::format("no {} matches {}", noun, quote(pattern)),
                suggestion.empty() ? "`tfkeep events ls` shows what there is" : suggestion);
  }
}

std::vector<LogInput> log_inputs(const std::vector<Path>& paths) {
  std::vector<LogInput> inputs;
  inputs.reserve(paths.size());
  for (const Path& path : paths) inputs.push_back({path, storage::anchored(path)});
  return inputs;
}

FoundLogs find_logs(const std::vector<LogInput>& paths, const LogOptions& options,
                    Purpose purpose) {
  const Look look;
  const bool may_be_empty = purpose == Purpose::Follow;
  Finder finder(options, purpose);
  for (std::size_t input = 0; input < paths.size(); ++input) {
    finder.finds = 0;
    try {
      finder.add_input(paths[input], input, paths.size() > 1);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::NotFound || !may_be_empty) throw;
    }
    if (finder.finds > 0 || may_be_empty) continue;
    throw Error(ErrorCode::NotFound, Location{paths[input].location},
                "no file in this folder or below it has \"tfevents\" in its name",
                "name the folder that was given to the writer, or an event file");
  }
  const std::vector<std::string>& patterns = options.filter.runs;
  FoundLogs found{.profiles = std::move(finder.profiles),
                  .plugin_files = std::move(finder.plugin_files),
                  .notes = std::move(finder.notes),
                  .unfinished = std::move(finder.unfinished)};
  std::vector<std::string_view> names;
  for (auto& [name, run] : finder.runs) {
    names.push_back(name);
    order_files(run.files);
    (is_selected(patterns, name) ? found.runs : found.unselected).push_back(std::move(run));
  }
  for (const ProfileFile& profile : found.profiles) names.push_back(profile.run);
  if (!may_be_empty) require_matches(patterns, names, "run");
  const auto is_left_out = [&](const auto& each) { return !is_selected(patterns, each.run); };
  std::erase_if(found.profiles, is_left_out);
  std::erase_if(found.plugin_files, is_left_out);
  return found;
}

}  // namespace tfkeep::events

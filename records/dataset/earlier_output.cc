#include "records/dataset/earlier_output.h"

#include <algorithm>
#include <set>

#include "storage/local/output_mark.h"
#include "storage/output_file.h"
#include "storage/shard_names.h"

namespace tfkeep::records {
namespace {

using Path = std::filesystem::path;

/// The name under which a reader finds `file`: "data.gz" for "data-00000-of-00002.gz".
std::string dataset_name_of(const std::string& file) {
  const auto shard = storage::ShardName::parse_exact(file);
  return shard ? shard->stem + shard->suffix : file;
}

std::string index_mark(const Path& records) {
  return "index of " + dataset_name_of(records.filename());
}

bool is_stream(const Path& name) {
  return name == "-" || name == "/dev/stdout" ||
         storage::file_system().status(name).kind == storage::FileKind::Other;
}

}  // namespace

EarlierOutput::EarlierOutput(Path name, std::vector<Path> also_taken)
    : name_(std::move(name)), also_taken_(std::move(also_taken)) {}

std::vector<std::string> EarlierOutput::listing() const {
  if (is_stream(name_) || !storage::is_folder(storage::folder_of(name_))) return {};
  return storage::file_system().list(storage::folder_of(name_));
}

std::vector<Path> EarlierOutput::data_among(const std::vector<std::string>& listing) const {
  const std::string own = name_.filename();
  const std::string_view stem = std::string_view(own).substr(0, own.find('.'));
  std::set<std::string> taken{own};
  for (const Path& other : also_taken_) taken.insert(other.filename());
  std::vector<Path> files;
  for (const std::string& name : listing) {
    if (!name.starts_with(stem)) continue;
    const bool is_named = taken.contains(name) || taken.contains(dataset_name_of(name));
    if (is_named
            ? storage::is_file(name_.parent_path() / name)
            : name != spared_ && storage::is_marked_as_part(storage::folder_of(name_), name, own)) {
      files.emplace_back(name);
    }
  }
  return files;
}

bool EarlierOutput::require_room(bool replace) const {
  if (is_stream(name_)) return false;
  std::vector<std::string> names = storage::clear_killed_writes(storage::folder_of(name_));
  // Listing a large folder for each of many new files would take quadratic time.
  if (names.empty() && (replace || !also_taken_.empty())) names = listing();
  const std::vector<Path> files = data_among(names);
  if (files.empty()) return false;
  if (!replace) throw storage::refusal_to_replace(name_.parent_path() / files[0]);
  return files != std::vector{name_.filename()} ||
         !indexes_among(storage::folder_of(name_), names, files).empty();
}

std::vector<Path> EarlierOutput::among(const std::vector<Path>& inputs) const {
  std::set<decltype(storage::FileStatus::identity)> old;
  for (const Path& file : data_among(listing()))
    old.insert(storage::file_system().status(name_.parent_path() / file).identity);
  std::vector<Path> found;
  for (const Path& input : inputs) {
    const Path file = input == "-" ? "/dev/stdin" : input;
    if (!old.empty() && old.contains(storage::file_system().status(file).identity))
      found.push_back(input);
  }
  return found;
}

void EarlierOutput::mark(const storage::FileSet::Move& part) const {
  storage::mark_as_part(part.staged, part.name, name_.filename().native());
}

void EarlierOutput::replace(storage::Workspace& workspace, storage::FileSet set,
                            bool is_allowed) const {
  const storage::FolderLock lock = workspace.lock_folder();
  const std::vector<std::string> names = listing();
  set.replaced = data_among(names);
  if (!is_allowed && !set.replaced.empty())
    throw storage::refusal_to_replace(name_.parent_path() / set.replaced[0]);
  const std::vector<Path> indexes = indexes_among(storage::folder_of(name_), names, set.replaced);
  set.replaced.insert(set.replaced.begin(), indexes.begin(), indexes.end());
  workspace.publish(std::move(set), lock);
}

void mark_as_index(const Path& staged, const Path& index, const Path& records) {
  // In another folder, a file of the same name would be taken for these records.
  if (storage::file_system().status(storage::folder_of(index)).identity ==
      storage::file_system().status(storage::folder_of(records)).identity) {
    storage::mark_as_part(staged, index.filename(), index_mark(records));
  }
}

std::vector<Path> indexes_among(const Path& folder, const std::vector<std::string>& listing,
                                const std::vector<Path>& records) {
  std::set<std::string> marks;
  for (const Path& file : records) marks.insert(index_mark(file));
  std::vector<Path> indexes;
  for (const std::string& name : listing) {
    // Asking about every file of a large folder would be slow.
    if (name.find("idx") == std::string::npos && name.find("index") == std::string::npos) continue;
    const auto is_marked = [&](const std::string& mark) {
      return storage::is_marked_as_part(folder, name, mark);
    };
    if (std::ranges::any_of(marks, is_marked)) indexes.emplace_back(name);
  }
  return indexes;
}

}  // namespace tfkeep::records

#include "records/dataset/earlier_output.h"

#include <algorithm>
#include <set>

#include "storage/output_file.h"
#include "storage/shard_names.h"

namespace tfkeep::records {
namespace {

/// The name under which a reader finds `file`: "data.gz" for "data-00000-of-00002.gz".
std::string dataset_name_of(const std::string& file) {
  const auto shard = storage::ShardName::parse_exact(file);
  return shard ? shard->stem + shard->suffix : file;
}

std::string index_mark(const Path& records) {
  return "index of " + dataset_name_of(records.filename());
}

}  // namespace

std::vector<std::string> EarlierOutput::listing() const {
  if (storage::is_stream(name_) || !storage::is_folder(storage::folder_of(name_))) return {};
  return storage::names_in(storage::folder_of(name_));
}

std::vector<Path> EarlierOutput::data_among(const std::vector<std::string>& listing) const {
  const std::string own = name_.filename();
  const std::string_view stem = std::string_view(own).substr(0, own.find('.'));
  std::set<std::string> taken{own};
  for (const Path& other : also_taken_) taken.insert(other.filename());
  std::vector<Path> files;
  for (const std::string& name : listing) {
    if (!name.starts_with(stem)) continue;
    if (taken.contains(name) || taken.contains(dataset_name_of(name))) {
      if (storage::is_file(name_.parent_path() / name)) files.emplace_back(name);
    } else if (name != spared_ &&
               storage::store_of(name_).has_mark(storage::folder_of(name_), name, own)) {
      files.emplace_back(name);
    }
  }
  return files;
}

bool EarlierOutput::require_room(bool replace) const {
  if (storage::is_stream(name_)) return false;
  std::vector<std::string> names = storage::clear_killed_writes(storage::folder_of(name_));
  // Listing a large folder for each of many new files would take quadratic time.
  if (names.empty() && (replace || !also_taken_.empty())) names = listing();
  const std::vector<Path> files = data_among(names);
  if (files.empty()) return false;
  if (!replace) throw storage::refusal_to_replace(name_.parent_path() / files[0]);
  return files != std::vector{name_.filename()} ||
         with_their_indexes(storage::folder_of(name_), names, files) != files;
}

std::vector<Path> EarlierOutput::among(const std::vector<Path>& inputs) const {
  std::set<storage::FileId> old;
  for (const Path& file : data_among(listing()))
    old.insert(storage::status_of(name_.parent_path() / file).id);
  std::vector<Path> found;
  for (const Path& input : inputs) {
    const Path file = input == "-" ? "/dev/stdin" : input;
    if (!old.empty() && old.contains(storage::status_of(file).id)) found.push_back(input);
  }
  return found;
}

void EarlierOutput::replace(storage::Output& output,
                            const std::vector<storage::Plan::NewFile>& files,
                            bool is_allowed) const {
  output.commit([&] {
    const std::vector<std::string> names = listing();
    const std::vector<Path> data = data_among(names);
    if (!is_allowed && !data.empty())
      throw storage::refusal_to_replace(name_.parent_path() / data[0]);
    return storage::Plan{.files = files,
                         .replaced = with_their_indexes(storage::folder_of(name_), names, data)};
  });
}

std::string mark_for_index(const Path& index, const Path& records) {
  const bool is_beside = storage::status_of(storage::folder_of(index)).id ==
                         storage::status_of(storage::folder_of(records)).id;
  return is_beside ? index_mark(records) : "";
}

std::vector<Path> with_their_indexes(const Path& folder, const std::vector<std::string>& listing,
                                     const std::vector<Path>& records) {
  std::set<std::string> marks;
  for (const Path& file : records) marks.insert(index_mark(file));
  std::vector<Path> files;
  for (const std::string& name : listing) {
    // Asking about every file of a large folder would be slow.
    if (name.find("idx") == std::string::npos && name.find("index") == std::string::npos) continue;
    const auto is_marked = [&](const std::string& mark) {
      return storage::store_of(folder).has_mark(folder, name, mark);
    };
    if (std::ranges::any_of(marks, is_marked)) files.emplace_back(name);
  }
  files.insert(files.end(), records.begin(), records.end());
  return files;
}

}  // namespace tfkeep::records

#include "formats/resolver/folder_data.h"

#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>
#include <set>

#include "base/text.h"
#include "formats/compression/deflater.h"
#include "formats/compression/input_stream.h"
#include "formats/resolver/dataset_files.h"
#include "formats/resolver/entries.h"
#include "formats/resolver/splits.h"
#include "storage/shard_names.h"

namespace tfkeep::formats {
namespace {

using enum FormatKind;

/// A folder stands for its files of the last of these sorts that it has.
enum class Sort { Other, Text, Foreign, Data, Records };

struct Entry {
  Path path;
  std::string subfolder;  ///< Empty for the folder's own file.
  Sort sort = Sort::Other;
  std::string format;  ///< Files that differ in this cannot be read together.
};

Path without_compression(const Path& name) {
  return compression_for_name(name) == Compression::None ? name : name.stem();
}

/// Files that tell of a dataset, by the names that the Hugging Face Hub and TFDS give them.
bool describes_the_data(const Path& file) {
  const std::string name = file.filename();
  const std::string_view stem = std::string_view(name).substr(0, name.find('.'));
  return stem == "README" || stem == "readme" || stem == "LICENSE" || stem == "dataset_info" ||
         stem == "dataset_infos" || stem == "dataset_dict";
}

/// Rows are an array of objects, or a line each. Any other JSON is a document, such as settings.
bool holds_json_rows(const Path& file) {
  std::string head(4096, '\0');
  const std::size_t size =
      InputStream(storage::open_file(file)).read(std::as_writable_bytes(std::span(head)));
  const bool is_cut = size == head.size();
  head.resize(size);
  std::erase_if(head,
                [](char letter) { return letter == ' ' || letter == '\t' || letter == '\r'; });
  const std::size_t start = head.find_first_of("[{");
  if (start == std::string::npos) return false;
  if (head[start] == '[') return head.find_first_not_of('\n', start + 1) == head.find('{');
  const std::size_t line_end = head.find('\n', start);
  return line_end == std::string::npos ? is_cut : head[line_end - 1] == '}';
}

bool is_no_dataset(FormatKind kind) { return kind == Foreign || FileFormat{kind}.is_checkpoint(); }

std::pair<Sort, std::string> sort_of(const Path& file, FormatKind named) {
  const std::string name = file.filename();
  if (is_event_file_name(name)) return {Sort::Text, "event"};
  if (name.ends_with(".profile-empty")) return {};  // The profiler's marker, in a log.
  if (named == Records) return {Sort::Records, "TFRecord"};
  if (describes_the_data(file)) return {};
  const std::string suffix = without_compression(storage::without_shard_numbers(name)).extension();
  // A file that is named as data counts even if it is damaged, so that its reader reports that.
  const bool is_named =
      named == Csv || named == Json || named == Parquet || named == Npy || named == Npz;
  const FormatKind kind = is_named ? named : format_of(storage::open_file(file)).kind;
  if (kind == Records) return {Sort::Records, "TFRecord"};
  if (is_no_dataset(kind) || is_no_dataset(named)) return {Sort::Foreign, suffix};
  if (kind == Parquet) return {Sort::Data, "Parquet"};
  if (kind == Npy || kind == Npz || kind == Idx) return {Sort::Data, "array"};
  if (kind != Csv && kind != Json) return {};
  const bool is_part = name.starts_with("part-") || storage::ShardName::parse(name);
  if (is_part || (is_named && suffix != ".json") || (kind == Json && holds_json_rows(file)))
    return {Sort::Data, kind == Csv ? "CSV" : suffix == ".json" ? "JSON" : "JSON Lines"};
  if (named == Unknown && !suffix.empty()) return {};
  return {Sort::Text, suffix.empty() ? "text" : suffix};
}

/// Adds the files of `folder` to `entries`, and returns its subfolders.
std::vector<std::string> add_entries(const Path& folder, const std::string& subfolder,
                                     std::vector<Entry>& entries) {
  storage::await_commits(folder, "*");
  const std::vector<std::string> names = storage::names_by_number(folder);
  refuse_foreign_folder(folder, names);
  std::vector<std::string> subfolders;
  for (const std::string& name : names) {
    if (is_tool_folder(name) || is_marker(name)) continue;
    if (kind_by_name(name) == Unknown) {  // Such files are told by their first bytes.
      const auto expected = [&](std::size_t index) {
        return storage::ExpectedFile{folder / names[index]};
      };
      storage::will_read(static_cast<std::size_t>(&name - names.data()), names.size(), expected, 1);
    }
    Entry entry{folder / name, subfolder};
    const FormatKind named = kind_by_name(entry.path);
    const storage::FileKind kind =
        named == Image ? storage::FileKind::Other : storage::status_of(entry.path).kind;
    if (kind == storage::FileKind::Folder) {
      subfolders.push_back(name);
      continue;
    }
    // A broken link among the shards must be reported.
    if (kind == storage::FileKind::Regular || named == Records || named == Parquet)
      std::tie(entry.sort, entry.format) = sort_of(entry.path, named);
    entries.push_back(std::move(entry));
  }
  return subfolders;
}

Sort last_sort(const std::vector<Entry>& entries) {
  return entries.empty() ? Sort::Other : std::ranges::max(entries, {}, &Entry::sort).sort;
}

std::string without_digits(std::string text) {
  std::erase_if(text, [](char letter) { return letter >= '0' && letter <= '9'; });
  return text;
}

/// Moves the data files to the front of `entries`, and returns their number.
std::size_t choose_data(const Path& folder, std::vector<Entry>& entries) {
  const Sort sort = last_sort(entries);
  const Entry first = *std::ranges::find(entries, sort, &Entry::sort);
  if (sort == Sort::Foreign) {
    const FileFormat& content = format_of(storage::open_file(first.path));
    const FileFormat* const named = format_named(first.path);
    throw(content.holds_no_rows() || named == nullptr ? content : *named).refusal(first.path);
  }
  std::set<std::string> series;
  for (const Entry& entry : entries) {
    if (entry.sort != sort) continue;
    series.insert(without_digits(entry.path));
    if (entry.format == first.format) continue;
    throw Error(ErrorCode::WrongKind, Location{folder},
                fmt::format("this folder holds both {} and {} files, such as {} and {}",
                            first.format, entry.format, quote(first.path.filename().native()),
                            quote(entry.path.filename().native())),
                "name those of one format, or a pattern that matches them");
  }
  // A file that is numbered like the data is data, though it may be empty or damaged.
  const auto others = std::ranges::stable_partition(entries, [&](const Entry& entry) {
    return entry.sort == sort || series.contains(without_digits(entry.path));
  });
  return entries.size() - others.size();
}

/// "a.tfrecord.bak" or "a.csv.gz" beside its original would give each record twice.
void refuse_copies(std::span<const Entry> data) {
  std::set<std::string_view> paths;
  for (const Entry& entry : data) paths.insert(entry.path.native());
  for (const std::string_view path : paths) {
    const std::size_t cut = path.find_last_of(".~");
    if (cut == std::string_view::npos || !paths.contains(path.substr(0, cut))) continue;
    throw Error(ErrorCode::InvalidArgument, Location{path},
                "this may be a copy of " + quote(Path(path.substr(0, cut)).filename().native()),
                "name the files to read, or a pattern that matches them");
  }
}

/// The name of a folder such as "year=2024" is a column, which its files lack.
void refuse_partitions(const Path& folder, const std::vector<std::string>& subfolders) {
  for (const std::string& name : subfolders) {
    if (name.find('=') == std::string::npos) continue;
    throw Error(
        ErrorCode::NotFound, Location{folder},
        "the data is in partitions such as " + quote(name) + ", whose files lack that column",
        "to keep it, give tfkeep.write_examples the table that pyarrow.parquet.read_table "
        "reads here; or name the partitions' folders");
  }
}

void add_matches(const Path& top, const Path& below, const std::string& pattern, int depth,
                 std::vector<Path>& matches) {
  if (!storage::is_folder(top / below)) return;
  for (const std::string& name : storage::names_by_number(top / below)) {
    if (is_hidden(name)) continue;
    if (!storage::is_folder(top / below / name)) {
      if (!is_marker(name) && fnmatch(pattern.c_str(), (below / name).c_str(), 0) == 0)
        matches.push_back(top / below / name);
    } else if (depth > 0) {
      add_matches(top, below / name, pattern, depth - 1, matches);
    }
  }
}

/// Empty if there is no manifest, or only one that was copied here without its files.
std::vector<DataFile> listed_files(const Path& folder) {
  std::vector<DataFile> files;
  for (auto [split, pattern, shard_records] : read_manifest(folder)) {
    constexpr int deepest = 8;
    const Path fixed = Path(pattern.substr(0, pattern.find_first_of("*?["))).parent_path();
    const std::size_t stars = pattern.find("**");
    const auto depth = static_cast<int>(
        std::count(pattern.begin() + std::ssize(fixed.native()) + (fixed.empty() ? 0 : 1),
                   pattern.end(), '/'));
    if (stars != std::string::npos && pattern[stars + 2] == '/') pattern.erase(stars + 2, 1);
    std::vector<Path> matches;
    add_matches(folder, fixed, pattern, stars == std::string::npos ? depth : deepest, matches);
    const bool is_counted = !shard_records.empty() && shard_records.size() == matches.size();
    for (std::size_t at = 0; at < matches.size(); ++at) {
      files.push_back({std::move(matches[at]), split});
      if (is_counted) files.back().records = shard_records[at];
    }
    if (shard_records.empty() ? matches.empty() : !is_counted)
      files.push_back({folder / pattern, split, true});
  }
  if (std::ranges::all_of(files, &DataFile::is_absent)) files.clear();
  return files;
}

}  // namespace

FormatKind kind_by_name(const Path& file) {
  if (const FileFormat* const format = format_named(file)) return format->kind;
  const std::optional<storage::ShardName> shard =
      storage::ShardName::parse(file.filename().native());
  return shard && (shard->suffix.empty() || shard->suffix == ".gz") ? Records : Unknown;
}

std::string bare_name(const Path& file) {
  const Path name = storage::without_shard_numbers(file.filename().native());
  return format_named(name) != nullptr ? without_compression(name).stem() : name;
}

std::string series_name(const Path& file) { return without_digits(bare_name(file)); }

std::vector<DataFile> data_in_folder(const Path& folder, std::vector<std::string>& notes) {
  std::vector<DataFile> files = listed_files(folder);
  if (!files.empty()) return files;

  std::vector<Entry> entries;
  std::vector<std::string> subfolders = add_entries(folder, {}, entries);
  std::vector<Entry> inner;
  std::vector<std::string> deeper;
  const auto add_subfolder = [&](const std::string& name) {
    for (const std::string& below : add_entries(folder / name, name, inner))
      deeper.push_back(Path(name) / below);
  };
  const auto is_split = [pairs = split_pairs(subfolders)](const std::string& name) {
    return has_split_word(name) || pairs.contains(name);
  };
  for (const std::string& name : subfolders) {
    if (is_split(name)) add_subfolder(name);
  }
  if (last_sort(inner) >= std::max(last_sort(entries), Sort::Text)) {
    for (const std::string& name : std::exchange(subfolders, {})) {
      if (!is_split(name)) add_subfolder(name);
    }
    subfolders = std::move(deeper);
    std::ranges::move(inner, std::back_inserter(entries));
  }
  if (last_sort(entries) == Sort::Other) {
    refuse_partitions(folder, subfolders);
    if (subfolders.size() == 1) return data_in_folder(folder / subfolders[0], notes);
    throw Error(ErrorCode::NotFound, Location{folder}, "the folder holds no data files",
                "name the files, or the folder that they are in");
  }

  const std::size_t count = choose_data(folder, entries);
  refuse_copies(std::span(entries).first(count));
  std::vector<std::string> names;
  std::vector<std::string> full_names;
  for (const Entry& entry : std::span(entries).first(count)) {
    const std::string name = bare_name(entry.path);
    names.push_back(entry.subfolder.empty() ? name : entry.subfolder);
    full_names.push_back(entry.subfolder.empty() ? name : entry.subfolder + "-" + name);
  }
  std::vector<std::string> splits = splits_by_name(names);
  // Arrays are columns, where "image_mask" is no version of "image".
  if (entries[0].format != "array") {
    separate_versions(names, splits);
    separate_versions(full_names, splits);
  }
  for (std::string& split : splits)
    files.push_back({std::move(entries[files.size()].path), std::move(split)});
  if (const std::size_t others = entries.size() - count + subfolders.size(); others != 0) {
    const Path example = count < entries.size() ? entries[count].path : folder / subfolders[0];
    notes.push_back(fmt::format("{}: read its {} files and passed over {}, such as {}",
                                folder.native(), std::ranges::max(entries, {}, &Entry::sort).format,
                                counted(others, "other entry", "other entries"),
                                quote(example.filename().native())));
  }
  return files;
}

}  // namespace tfkeep::formats

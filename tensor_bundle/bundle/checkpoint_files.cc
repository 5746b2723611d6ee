#include "tensor_bundle/bundle/checkpoint_files.h"

#include <fmt/core.h>
#include <tfkeep/checkpoint_reader.h>

#include <algorithm>

#include "base/text.h"
#include "base/threads/look.h"
#include "formats/file_formats.h"
#include "formats/resolver/entries.h"
#include "formats/sorted_table/sorted_table.h"
#include "storage/shard_names.h"
#include "storage/store.h"

namespace tfkeep {
using namespace tensor_bundle;

namespace {

constexpr std::string_view any_shard = "?????";

struct TensorFlowShard {
  std::string stem;
  std::size_t count;
  bool is_pattern;
};

/// Only names that TensorFlow gives, and the pattern "P-?????-of-00004" for all of them.
std::optional<TensorFlowShard> parse_shard_name(std::string name) {
  constexpr std::size_t most_shards = 99'999;
  const std::size_t marks = name.rfind(any_shard);
  const bool is_pattern =
      marks != std::string::npos && name.size() - marks == shard_suffix(0, 1).size() - 1;
  if (is_pattern) name.replace(marks, any_shard.size(), any_shard.size(), '0');
  std::optional<storage::ShardName> shard = storage::ShardName::parse_exact(name);
  if (!shard || !shard->suffix.empty() || shard->count > most_shards) return std::nullopt;
  return TensorFlowShard{std::move(shard->stem), shard->count, is_pattern};
}

std::vector<Path> files_of_checkpoint(const Path& prefix) {
  if (!storage::is_folder(storage::folder_of(prefix))) return {};
  std::vector<Path> files;
  if (storage::is_file(index_path(prefix))) {
    files = {index_path(prefix)};
  } else if (prefix.extension() != ".index") {  // Another's index would pass for a V1 checkpoint.
    files = v1_files(prefix);
  }
  for (const std::string& name : data_files_of(prefix))
    files.push_back(storage::folder_of(prefix) / name);
  const auto shards = parse_shard_name(prefix.native());
  const Path graph = (shards && shards->is_pattern ? shards->stem : prefix.native()) + ".meta";
  if (storage::is_file(graph)) files.push_back(graph);
  return files;
}

/// A V1 checkpoint may have any name, but opening each file of a dataset to see would be slow.
bool may_be_v1(const std::string& name) {
  using enum formats::FormatKind;
  const formats::FileFormat* const format = formats::format_named(name);
  const formats::FormatKind kind = format != nullptr ? format->kind : Unknown;
  return kind != Records && kind != Image && kind != Csv && kind != Json && kind != Parquet &&
         !parse_data_file_name(name) && !formats::is_hidden(name) &&
         name.find(".tempstate") == std::string::npos;
}

}  // namespace

Path tensor_bundle::index_path(const Path& prefix) { return prefix.native() + ".index"; }

std::string tensor_bundle::shard_suffix(std::size_t shard, std::size_t count) {
  return storage::ShardName{"", shard, count}.to_string();
}

Path tensor_bundle::data_path(const Path& prefix, std::size_t shard, std::size_t count) {
  return prefix.native() + ".data" + shard_suffix(shard, count);
}

std::optional<DataFileName> tensor_bundle::parse_data_file_name(const std::string& name) {
  constexpr std::string_view ending = ".data";
  const auto shard = parse_shard_name(name);
  if (!shard || shard->is_pattern || !shard->stem.ends_with(ending)) return std::nullopt;
  return DataFileName{shard->stem.substr(0, shard->stem.size() - ending.size()), shard->count};
}

std::vector<Path> tensor_bundle::v1_files(const Path& path) {
  std::vector<Path> files;
  if (const auto name = parse_shard_name(path.native())) {
    for (std::size_t shard = 0; shard < name->count; ++shard)
      files.emplace_back(name->stem + shard_suffix(shard, name->count));
  } else {
    files.push_back(path);
  }
  if (std::ranges::none_of(files, formats::is_sorted_table)) files.clear();
  return files;
}

std::optional<Path> tensor_bundle::main_file_of(const Path& prefix) {
  if (storage::is_file(index_path(prefix))) return index_path(prefix);
  const std::vector<Path> files = v1_files(prefix);
  if (files.empty()) return std::nullopt;
  return files.front();
}

std::string tensor_bundle::version_of(const Path& prefix) {
  const auto file = main_file_of(prefix);
  if (!file) return {};
  return file->native() + ' ' + storage::status_of(*file).stamp();
}

std::optional<NumberedName> tensor_bundle::parse_numbered_name(std::string_view name) {
  constexpr std::size_t most_digits = 18;
  const std::size_t dash = name.rfind('-');
  if (dash == std::string_view::npos) return std::nullopt;
  const std::string digits(name.substr(dash + 1));
  if (digits.empty() || digits.size() > most_digits || !std::ranges::all_of(digits, is_digit))
    return std::nullopt;
  return NumberedName{std::string(name.substr(0, dash)), std::stoll(digits)};
}

std::map<std::int64_t, Path> tensor_bundle::numbered_checkpoints(const Path& prefix) {
  constexpr std::string_view index_suffix = ".index";
  std::map<std::int64_t, Path> numbered;
  if (!storage::is_folder(storage::folder_of(prefix))) return numbered;
  const std::string stem = prefix.filename();
  for (std::string_view name : storage::names_in(storage::folder_of(prefix))) {
    const bool is_index = name.ends_with(index_suffix);
    if (is_index) name.remove_suffix(index_suffix.size());
    const auto parts = parse_numbered_name(name);
    if (!parts || parts->stem != stem) continue;
    const Path found = prefix.native() + std::string(name.substr(stem.size()));
    if (is_index || main_file_of(found)) numbered[parts->number] = found;
  }
  return numbered;
}

std::vector<std::string> tensor_bundle::data_files_of(const Path& prefix) {
  if (!storage::is_folder(storage::folder_of(prefix))) return {};
  std::vector<std::string> names = storage::names_in(storage::folder_of(prefix));
  std::erase_if(names, [&](const std::string& name) {
    const auto data = parse_data_file_name(name);
    return !data || data->prefix != prefix.filename();
  });
  return names;
}

Path tensor_bundle::parts_folder(const Path& prefix) {
  return prefix.native() + std::string(parts_folder_suffix);
}

void tensor_bundle::remove_checkpoints(std::span<const Path> prefixes) {
  const Look look;
  // By folder. Without its first file a checkpoint is gone, and does not look damaged.
  std::map<Path, std::pair<std::vector<Path>, std::vector<Path>>> doomed;
  for (const Path& prefix : prefixes) {
    const std::vector<Path> files = files_of_checkpoint(prefix);
    if (files.empty()) continue;
    auto& [first, others] = doomed[storage::folder_of(prefix)];
    first.push_back(files[0]);
    others.insert(others.end(), files.begin() + 1, files.end());
  }
  for (const auto& [folder, files] : doomed)
    storage::store_of(folder).remove(files.first, files.second);
}

std::vector<Path> checkpoints_in(const Path& folder) {
  std::vector<Path> prefixes;
  for (const std::string& name : storage::names_in(folder)) {
    const Path path = folder / name;
    if (name.ends_with(".index")) {
      // Keras saves to a folder's name as the hidden ".index".
      if (!formats::is_hidden(name) || formats::is_sorted_table(path))
        prefixes.push_back(folder / name.substr(0, name.rfind('.')));
    } else if (may_be_v1(name) && formats::is_sorted_table(path)) {
      const auto shard = parse_shard_name(path.native());
      prefixes.push_back(
          shard ? Path(fmt::format("{}-{}-of-{:05}", shard->stem, any_shard, shard->count)) : path);
    }
  }
  std::sort(prefixes.begin(), prefixes.end());
  prefixes.erase(std::unique(prefixes.begin(), prefixes.end()), prefixes.end());
  return prefixes;
}

}  // namespace tfkeep

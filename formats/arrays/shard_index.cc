#include "formats/arrays/shard_index.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/text.h"
#include "formats/arrays/json_document.h"
#include "formats/arrays/safetensors.h"
#include "formats/arrays/shard_files.h"
#include "formats/text/json/json_writer.h"

namespace tfkeep::formats {
namespace {

/// Pairs of a key and a file's name.
using WeightMap = std::vector<std::pair<std::string, std::string>>;

WeightMap read_weight_map(const Path& index) {
  const nlohmann::json document =
      parse_json_object(storage::read_file(index, largest_safetensors_header), index, 0);
  if (!document.contains("weight_map") || !document["weight_map"].is_object()) {
    throw Error(ErrorCode::WrongKind, Location{index},
                "this JSON file has no weight_map, so it is not the index of a checkpoint",
                "name the file that ends in .index.json or .weights.json");
  }
  WeightMap files;
  for (const auto& [name, value] : document["weight_map"].items()) {
    for (const auto& file : value.is_array() ? value : nlohmann::json::array({value})) {
      const Path relative =
          file.is_string() ? Path(file.get<std::string>()).lexically_normal() : Path();
      if (relative.empty() || relative.is_absolute() || *relative.begin() == "..") {
        throw Error(ErrorCode::Corrupt, Location{index},
                    "tensor " + quote(name) + " is not placed in a file of the index's folder",
                    checkpoint_remedy);
      }
      files.emplace_back(name, relative);
    }
  }
  return files;
}

std::vector<std::string> distinct_files(const WeightMap& weight_map) {
  std::set<std::string> names;
  for (const auto& [key, file] : weight_map) names.insert(file);
  return {names.begin(), names.end()};
}

bool has_key(const TensorSource& source, const std::string& key) {
  if (source.find(key) != nullptr || !key.starts_with('/')) return source.find(key) != nullptr;
  const std::string group = key == "/" ? "" : key.substr(1) + '/';
  const auto next = std::ranges::lower_bound(source.tensors(), group, {}, &TensorInfo::name);
  return next != source.tensors().end() && next->name.starts_with(group);
}

std::unique_ptr<TensorSource> open_listed_shards(const Path& index, const OpenShards& open,
                                                 std::optional<Error>& missing) {
  const WeightMap weight_map = read_weight_map(index);
  const std::vector<std::string> listed = distinct_files(weight_map);
  std::vector<std::string> present;
  missing.reset();
  for (const std::string& name : listed) {
    if (storage::is_file(index.parent_path() / name)) {
      present.push_back(name);
    } else if (!missing) {
      storage::throw_if_denied(index.parent_path() / name);
      missing.emplace(ErrorCode::Truncated, Location{index.parent_path() / name},
                      fmt::format("this shard is missing (the checkpoint has {})", listed.size()),
                      checkpoint_remedy);
    }
  }
  if (missing && present.empty()) throw Error(*missing);
  std::unique_ptr<TensorSource> source = open(present);
  for (const auto& [key, file] : weight_map) {
    if (has_key(*source, key) || !std::ranges::binary_search(present, file)) continue;
    throw Error(ErrorCode::Corrupt, Location{index},
                fmt::format("it places tensor {} in {}, which lacks it", quote(key), file),
                checkpoint_remedy);
  }
  return source;
}

}  // namespace

std::vector<std::string> shards_in_index(const Path& index) {
  return distinct_files(read_weight_map(index));
}

std::unique_ptr<TensorSource> open_indexed_set(const Path& index, const OpenShards& open,
                                               std::optional<Error>& missing) {
  return open_one_version(
      index, [&] { return storage::status_of(index).stamp(); },
      [&] { return open_listed_shards(index, open, missing); });
}

std::string index_text(const std::vector<TensorGroup>& groups,
                       const std::vector<std::string>& names,
                       const std::function<std::string(const std::string& tensor)>& key_of) {
  std::uint64_t total = 0;
  std::map<std::string, std::set<std::string_view>> files;
  for (std::size_t shard = 0; shard < groups.size(); ++shard) {
    total += total_bytes(groups[shard]);
    for (const TensorInfo* tensor : groups[shard]) files[key_of(tensor->name)].insert(names[shard]);
  }
  std::string text;
  JsonWriter json(text);
  json.begin_object().key("metadata").begin_object().field("total_size", total).end_object();
  json.key("weight_map").begin_object();
  for (const auto& [key, shards] : files)
    shards.size() == 1 ? json.field(key, *shards.begin()) : json.key(key).array(shards);
  json.end_object().end_object().end_line();
  return text;
}

}  // namespace tfkeep::formats

#include <fmt/core.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "formats/resolver/splits.h"
#include "storage/store.h"

namespace tfkeep::formats {
namespace {

using Json = nlohmann::json;

constexpr std::uint64_t largest_manifest = std::uint64_t{64} << 20;

/// Protobuf's JSON has 64-bit integers as strings or as numbers.
std::vector<std::uint64_t> shard_lengths(const Json& split, const Path& file) {
  std::vector<std::uint64_t> lengths;
  if (!split.contains("shardLengths")) return lengths;
  for (const Json& item : split["shardLengths"]) {
    const Json length =
        item.is_string() ? Json::parse(item.get<std::string>(), nullptr, false) : item;
    if (!length.is_number_unsigned()) {
      throw Error(ErrorCode::Corrupt, Location{file}, "its shardLengths are not all counts",
                  "correct it, or name the files");
    }
    lengths.push_back(length.get<std::uint64_t>());
  }
  return lengths;
}

std::vector<ListedFiles> read_tfds(const Path& file) {
  const Json info = Json::parse(storage::read_file(file, largest_manifest), nullptr, false);
  // Hugging Face has a file of this name too, whose splits are an object and name no files.
  if (!info.is_object() || !info.contains("splits") || !info["splits"].is_array()) return {};
  const auto text_in = [](const Json& object, const char* key, const char* otherwise) {
    return object.contains(key) && object[key].is_string() ? object[key].get<std::string>()
                                                           : otherwise;
  };
  std::vector<ListedFiles> listed;
  for (const Json& split : info["splits"]) {
    const std::string name = text_in(split, "name", "");
    const std::vector<std::uint64_t> lengths = shard_lengths(split, file);
    const std::size_t shards = lengths.size();
    const std::pair<std::string_view, std::string> fields[] = {
        {"{DATASET}", "*"},
        {"{SPLIT}", name},
        {"{FILEFORMAT}", "*"},
        {"{SHARD_X_OF_Y}", shards == 0 ? "*[0-9]" : fmt::format("*-of-{:05}", shards)},
        {"{SHARD_INDEX}", "*[0-9]"},
        {"{NUM_SHARDS}", "*[0-9]"}};
    std::string pattern =
        text_in(split, "filepathTemplate", "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}");
    for (const auto& [field, value] : fields) {
      if (const std::size_t at = pattern.find(field); at != std::string::npos)
        pattern.replace(at, field.size(), value);
    }
    listed.push_back({name, pattern, lengths});
  }
  return listed;
}

/// The items of a list, or else the value itself.
std::vector<YAML::Node> one_or_more(const YAML::Node& node) {
  if (node.IsSequence()) return {node.begin(), node.end()};
  return {node};
}

std::vector<ListedFiles> files_of_config(const YAML::Node& config) {
  const Path folder = config["data_dir"] ? config["data_dir"].as<std::string>() : "";
  std::vector<ListedFiles> listed;
  for (const YAML::Node& entry : one_or_more(config["data_files"])) {
    // The Hub calls files that are in no split "train".
    const std::string split = entry.IsMap() ? entry["split"].as<std::string>() : "train";
    for (const YAML::Node& path : one_or_more(entry.IsMap() ? entry["path"] : entry))
      listed.push_back({split, storage::normal_path(folder / path.as<std::string>())});
  }
  return listed;
}

std::vector<ListedFiles> files_of_card(const YAML::Node& card, const Path& file) {
  if (!card.IsMap() || !card["configs"]) return {};
  const std::vector<YAML::Node> configs = one_or_more(card["configs"]);
  const auto names_files = [](const YAML::Node& config) {
    return config.IsMap() && (config["data_files"] || config["data_dir"]);
  };
  if (std::ranges::none_of(configs, names_files)) return {};
  if (configs.size() > 1) {
    throw Error(ErrorCode::InvalidArgument, Location{file},
                fmt::format("this lists {} datasets, such as {} and {}", configs.size(),
                            quote(configs[0]["config_name"].as<std::string>()),
                            quote(configs[1]["config_name"].as<std::string>())),
                "name the folder or the files of one");
  }
  if (configs[0]["data_files"]) return files_of_config(configs[0]);
  throw Error(ErrorCode::InvalidArgument, Location{file},
              "this says that the data is in " + quote(configs[0]["data_dir"].as<std::string>()),
              "name that folder");
}

/// A Hugging Face README starts with YAML between two lines of dashes.
std::vector<ListedFiles> read_dataset_card(const Path& file) {
  const std::string text = storage::read_file(file, largest_manifest);
  const std::string yaml = text.substr(0, text.find("\n---"));
  if (!(yaml.starts_with("---") || yaml.starts_with("\xef\xbb\xbf---")) ||
      yaml.find("configs") == std::string::npos)
    return {};
  try {
    return files_of_card(YAML::Load(yaml), file);
  } catch (const YAML::Exception& error) {
    throw Error(ErrorCode::Corrupt, Location{file},
                "its configs cannot be understood: " + printable(error.what()),
                "correct it, or name the files");
  }
}

}  // namespace

std::vector<ListedFiles> read_manifest(const Path& folder) {
  std::vector<ListedFiles> listed;
  Path file = folder / "dataset_info.json";
  if (storage::is_file(file)) listed = read_tfds(file);
  if (listed.empty()) {
    file = folder / "README.md";
    if (storage::is_file(file)) listed = read_dataset_card(file);
  }
  for (const auto& [split, pattern, shard_records] : listed) {
    // A split's name goes into the names of outputs.
    if (split.empty() || split.find_first_of(std::string_view("/*\0", 3)) != std::string::npos) {
      throw Error(ErrorCode::Corrupt, Location{file}, quote(split) + " cannot name a split",
                  "correct it, or name the files");
    }
    if (pattern.starts_with('/') || ("/" + pattern).find("/../") != std::string::npos) {
      throw Error(ErrorCode::Corrupt, Location{file}, quote(pattern) + " leads out of the folder",
                  "correct it, or name the files");
    }
  }
  return listed;
}

}  // namespace tfkeep::formats

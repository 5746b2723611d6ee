#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <sstream>

#include "base/file.h"
#include "base/text.h"
#include "formats/resolver/splits.h"

namespace tfkeep::resolver {
namespace {

using Json = nlohmann::json;
using Path = std::filesystem::path;

constexpr std::uint64_t largest_manifest = std::uint64_t{64} << 20;

std::vector<ListedFiles> read_tfds(const Path& file) {
  const Json info = Json::parse(read_file(file, largest_manifest), nullptr, false);
  // Hugging Face has a file of this name too, whose splits are an object and name no files.
  if (!info.is_object() || !info.contains("splits") || !info["splits"].is_array()) return {};
  const auto text_in = [](const Json& object, const char* key, const char* otherwise) {
    return object.contains(key) && object[key].is_string() ? object[key].get<std::string>()
                                                           : otherwise;
  };
  std::vector<ListedFiles> listed;
  for (const Json& split : info["splits"]) {
    const std::string name = text_in(split, "name", "");
    const std::size_t shards = split.contains("shardLengths") ? split["shardLengths"].size() : 0;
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
    listed.push_back({name, pattern});
  }
  return listed;
}

std::string_view trimmed(std::string_view text, std::string_view around) {
  text.remove_prefix(std::min(text.find_first_not_of(around), text.size()));
  return text.substr(0, text.find_last_not_of(around) + 1);
}

/// Reads YAML only as far as the Hub writes it: each "split:" has a "path:", or a list of them.
std::vector<ListedFiles> read_dataset_card(const Path& file) {
  std::istringstream card(read_file(file, largest_manifest));
  std::string line;
  if (!std::getline(card, line) || !line.starts_with("---")) return {};
  std::vector<ListedFiles> listed;
  std::vector<std::string> configs;
  std::string split;
  bool is_in_configs = false;
  bool is_in_paths = false;
  while (std::getline(card, line) && !line.starts_with("---")) {
    if (line.find_first_of(" -#\r") != 0 && !line.empty())
      is_in_configs = line.starts_with("configs:");
    const std::string_view item = trimmed(line, " -\r");
    if (!is_in_configs || item.empty() || item.starts_with('#')) continue;
    const std::size_t colon = item.find(':');
    const std::string_view key = colon == std::string_view::npos ? "" : item.substr(0, colon);
    const std::string_view value = trimmed(item.substr(colon + 1), " \"'");
    if (key == "config_name") configs.emplace_back(value);
    if (key == "config_name" || key == "split") split = key == "split" ? value : "";
    if (!key.empty()) is_in_paths = key == "path" && !split.empty();
    if (!is_in_paths || value.empty()) continue;
    std::istringstream paths(std::string(value.starts_with('[') ? trimmed(value, "[]") : value));
    for (std::string path; std::getline(paths, path, ',');)
      listed.push_back({split, std::string(trimmed(path, " \"'"))});
  }
  if (configs.size() > 1 && !listed.empty()) {
    throw Error(ErrorCode::InvalidArgument, Location{file},
                fmt::format("this lists {} datasets, such as {} and {}", configs.size(),
                            quote(configs[0]), quote(configs[1])),
                "name the folder or the files of one");
  }
  return listed;
}

}  // namespace

std::vector<ListedFiles> read_manifest(const Path& folder) {
  std::vector<ListedFiles> listed;
  Path file = folder / "dataset_info.json";
  if (is_file(file)) listed = read_tfds(file);
  if (listed.empty()) {
    file = folder / "README.md";
    if (is_file(file)) listed = read_dataset_card(file);
  }
  for (const auto& [split, pattern] : listed) {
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

}  // namespace tfkeep::resolver

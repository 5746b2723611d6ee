#pragma once

// The names of a checkpoint's files. Paths are always literal, never patterns.

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace tfkeep {

inline constexpr const char* state_file_name = "checkpoint";

std::filesystem::path index_path(const std::filesystem::path& prefix);
/// "-00001-of-00004".
std::string shard_suffix(std::size_t shard, std::size_t count);
std::filesystem::path data_path(const std::filesystem::path& prefix, std::size_t shard,
                                std::size_t count);

/// If `name` is a data file's, the prefix's name and the shard count in it.
struct DataFileName {
  std::string prefix;
  std::size_t count;
};
std::optional<DataFileName> parse_data_file_name(const std::string& name);

/// The files of the V1 checkpoint that `path` names, whether as a file, one of its shards, or the
/// pattern "P-?????-of-00004" that state files hold. Some may be missing. Empty if it names none.
std::vector<std::filesystem::path> v1_files(const std::filesystem::path& path);

/// The index of a bundle, or else the first file of a V1 checkpoint; nullopt if there is neither.
std::optional<std::filesystem::path> main_file_of(const std::filesystem::path& prefix);

/// Changes whenever that file is replaced; empty if there is none.
std::string version_of(const std::filesystem::path& prefix);

/// The checkpoints named `prefix`-N in its folder, by N.
std::map<std::int64_t, std::filesystem::path> numbered_checkpoints(
    const std::filesystem::path& prefix);

/// Removes the prefix's data files, except those of a bundle with `kept_count` shards.
void remove_data_files(const std::filesystem::path& prefix, std::size_t kept_count = 0);

/// Removes all of a checkpoint's files, the index first, so that no half of one is ever offered.
void remove_checkpoint(const std::filesystem::path& prefix);

}  // namespace tfkeep

#pragma once

// The names of a checkpoint's files. Paths are always literal, never patterns.

#include <tfkeep/error.h>

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/paths.h"

namespace tfkeep::tensor_bundle {

inline constexpr const char* state_file_name = "checkpoint";

Path index_path(const Path& prefix);
/// "-00001-of-00004".
std::string shard_suffix(std::size_t shard, std::size_t count);
Path data_path(const Path& prefix, std::size_t shard, std::size_t count);

/// If `name` is a data file's, the prefix's name and the shard count in it.
struct DataFileName {
  std::string prefix;
  std::size_t count;
};
std::optional<DataFileName> parse_data_file_name(const std::string& name);

/// The files of the V1 checkpoint that `path` names, whether as a file, one of its shards, or the
/// pattern "P-?????-of-00004" that state files hold. Some may be missing. Empty if it names none.
std::vector<Path> v1_files(const Path& path);

/// The index of a bundle, or else the first file of a V1 checkpoint; nullopt if there is neither.
std::optional<Path> main_file_of(const Path& prefix);

/// Changes whenever that file is replaced; empty if there is none.
std::string version_of(const Path& prefix);

/// If `name` is like "ckpt-12", its two parts.
struct NumberedName {
  std::string stem;
  std::int64_t number;
};
std::optional<NumberedName> parse_numbered_name(std::string_view name);

/// The checkpoints named `prefix`-N in its folder, by N.
std::map<std::int64_t, Path> numbered_checkpoints(const Path& prefix);

/// The names of the prefix's data files in its folder, whatever their count.
std::vector<std::string> data_files_of(const Path& prefix);

/// Where several workers put their parts of one checkpoint.
Path parts_folder(const Path& prefix);
inline constexpr std::string_view parts_folder_suffix = "_temp";

/// Whether a read failed for a reason that says nothing about the checkpoint.
inline bool is_system_failure(const Error& error) {
  return error.code() == ErrorCode::Io || error.code() == ErrorCode::Interrupted;
}

/// Removes all of the checkpoints' files, the indexes first, so that no half of one is ever
/// offered.
void remove_checkpoints(std::span<const Path> prefixes);

}  // namespace tfkeep::tensor_bundle

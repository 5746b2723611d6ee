#pragma once

// Which split a file or folder belongs to: as a manifest says, or else as its name does.

#include <tfkeep/error.h>

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/paths.h"

namespace tfkeep::formats {

/// In place of a split's name, asks for them all.
inline constexpr std::string_view every_split = "*";

/// Whether a word such as train, val, dev or test is one of the words of `name`.
bool has_split_word(std::string_view name);

/// Those of `names` that are the same as another but for such a word, as "trainset" and "testset"
/// are, each with its word.
std::map<std::string, std::string> split_pairs(const std::vector<std::string>& names);

/// The split of each of a folder's `names`. All are empty unless one has a split word; a name
/// without one, such as "extra" beside "train", then makes a split of its own.
std::vector<std::string> splits_by_name(const std::vector<std::string>& names);

/// Makes a split of each name that is another of its split with words added, as "data_clean" and
/// a download's "data (1)" are "data". In front they count only with a word that tells of versions:
/// "clean_sales" is a version of "sales", but "new_york" is none of "york". If there were no
/// splits, every name is then one.
void separate_versions(const std::vector<std::string>& names, std::vector<std::string>& splits);

/// A name such as "X_train_01", taken apart.
struct PartName {
  std::string whole;  ///< "X"
  std::string part;   ///< Its split words and numbers, if it has any.
};
PartName part_name(std::string_view name);

/// Whether the number in a name counts shards: it is one of N, has five digits or more, stands
/// alone, or goes with a word such as "part".
bool is_named_as_shard(std::string_view name);

/// Throws unless `wanted` is every_split or one of the `splits` of `input`. With nothing wanted,
/// there must be no choice.
void require_split(const Path& input, const std::set<std::string>& splits, std::string_view wanted);

inline bool takes_split(std::string_view wanted, std::string_view split) {
  return wanted.empty() || wanted == every_split || wanted == split;
}

struct ListedFiles {
  std::string split;
  std::string pattern;                       ///< Below the manifest's folder; "**" crosses folders.
  std::vector<std::uint64_t> shard_records;  ///< For each file, if the manifest counts them.
};

/// What the manifest in `folder` lists: TFDS's dataset_info.json, or the `configs` at the top of a
/// Hugging Face README.md. Empty if there is none.
std::vector<ListedFiles> read_manifest(const Path& folder);

}  // namespace tfkeep::formats

#pragma once

#include <tfkeep/error.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/paths.h"

namespace tfkeep::storage {

/// The parts of a name such as "train-00002-of-00004.gz".
struct ShardName {
  std::string stem;
  std::uint64_t index = 0;
  std::uint64_t count = 0;
  std::string suffix;

  /// Any name that calls itself one of several, such as "train_3_of_4-1f0c.parquet".
  static std::optional<ShardName> parse(std::string_view name);
  /// Only what to_string() gives, for a caller that deletes files or makes up their names.
  static std::optional<ShardName> parse_exact(std::string_view name);
  /// Parses "train@4.gz" as its first shard.
  static std::optional<ShardName> parse_set(std::string_view name);

  /// As TensorFlow spells it.
  [[nodiscard]] std::string to_string() const;
  /// What the shards of a set have in common: "train.parquet". What stands between the count and
  /// the extension is left out, since Hugging Face puts each shard's own hash there.
  [[nodiscard]] std::string set_name() const;
};

/// A shard's set_name(), and any other name as it is.
std::string without_shard_numbers(std::string_view name);

/// The name of another shard of the same set, in the same spelling.
std::string with_shard_index(std::string name, std::uint64_t index);

/// NotFound if a set among `files` lacks a shard, and WrongKind if two sets that differ only in
/// their counts are among them.
std::optional<Error> fault_in_sets(const std::vector<Path>& files);

/// Throws WrongKind if `files` has an output both as one file and as shards: one is left over.
void refuse_two_layouts(const std::vector<Path>& files);

}  // namespace tfkeep::storage

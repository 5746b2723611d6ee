#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tfkeep {

/// The parts of a name such as "train-00002-of-00004.gz".
struct ShardName {
  std::string stem;
  std::uint64_t index = 0;
  std::uint64_t count = 0;
  std::string suffix;

  static std::optional<ShardName> parse(std::string_view name);
  /// Parses "train@4.gz" as its first shard.
  static std::optional<ShardName> parse_set(std::string_view name);
  [[nodiscard]] std::string to_string() const;
};

/// Throws NotFound if a shard set among `files` lacks a shard, and WrongKind if two sets that
/// differ only in their counts are among them.
void require_whole_sets(const std::vector<std::filesystem::path>& files);

}  // namespace tfkeep

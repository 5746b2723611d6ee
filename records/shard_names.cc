#include "records/shard_names.h"

#include <fmt/core.h>
#include <tfkeep/error.h>

#include <charconv>
#include <map>
#include <set>

#include "base/text.h"

namespace tfkeep {
namespace {

constexpr std::string_view digits = "0123456789";

/// Takes the number that starts `text`.
std::optional<std::uint64_t> take_number(std::string_view& text) {
  std::uint32_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc{}) return std::nullopt;
  text = {end, text.end()};
  return number;
}

}  // namespace

std::optional<ShardName> ShardName::parse(std::string_view name) {
  const std::size_t of = name.rfind("-of-");
  if (of == std::string_view::npos || of == 0) return std::nullopt;
  const std::size_t dash = name.find_last_not_of(digits, of - 1);
  if (dash == std::string_view::npos || name[dash] != '-') return std::nullopt;
  std::string_view first = name.substr(dash + 1);
  std::string_view rest = name.substr(of + 4);
  const std::optional<std::uint64_t> index = take_number(first);
  const std::optional<std::uint64_t> count = take_number(rest);
  if (!index || !count || *index > *count) return std::nullopt;
  return ShardName{std::string(name.substr(0, dash)), *index, *count, std::string(rest)};
}

std::optional<ShardName> ShardName::parse_set(std::string_view name) {
  const std::size_t at = name.rfind('@');
  if (at == std::string_view::npos) return std::nullopt;
  std::string_view rest = name.substr(at + 1);
  const std::optional<std::uint64_t> count = take_number(rest);
  if (count.value_or(0) == 0 || !(rest.empty() || rest.starts_with('.'))) return std::nullopt;
  return ShardName{std::string(name.substr(0, at)), 0, *count, std::string(rest)};
}

std::string ShardName::to_string() const {
  const std::size_t width = std::max<std::size_t>(5, std::to_string(count).size());
  return fmt::format("{0}-{1:0{4}}-of-{2:0{4}}{3}", stem, index, count, suffix, width);
}

void require_whole_sets(const std::vector<std::filesystem::path>& files) {
  struct Set {
    ShardName name;
    std::set<std::uint64_t> indices;
  };
  std::map<std::tuple<std::filesystem::path, std::string, std::string>, Set> sets;
  for (const std::filesystem::path& file : files) {
    const std::optional<ShardName> shard = ShardName::parse(file.filename().string());
    if (!shard) continue;
    Set& set = sets.try_emplace({file.parent_path(), shard->stem, shard->suffix}, Set{*shard})
                   .first->second;
    if (set.name.count != shard->count) {
      throw Error(ErrorCode::WrongKind, Location{file},
                  fmt::format("shards of a set of {} are mixed with a set of {}", shard->count,
                              set.name.count),
                  fmt::format("choose one, as {}@{}{}", shard->stem, shard->count, shard->suffix));
    }
    set.indices.insert(shard->index);
  }
  for (auto& [key, set] : sets) {
    if (set.indices.size() >= set.name.count) continue;
    // Some writers count from 1.
    set.name.index = set.indices.contains(set.name.count) ? 1 : 0;
    while (set.indices.contains(set.name.index)) ++set.name.index;
    throw Error(ErrorCode::NotFound, Location{std::get<0>(key) / set.name.to_string()},
                fmt::format("this shard is missing: its set has only {} of {}", set.indices.size(),
                            counted(set.name.count, "shard")),
                "copy the set again, or name the files to read one by one");
  }
}

}  // namespace tfkeep

#include "storage/shard_names.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <set>

#include "base/text.h"

namespace tfkeep::storage {
namespace {

constexpr std::size_t of_size = std::string_view("-of-").size();

/// Takes the number that starts `text`.
std::optional<std::uint64_t> take_number(std::string_view& text) {
  std::uint32_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc{}) return std::nullopt;
  text = {end, text.end()};
  return number;
}

/// Where a shard's index starts and ends in its name; npos as the end if it has none.
std::pair<std::size_t, std::size_t> index_in(std::string_view name) {
  std::size_t of = name.rfind("-of-");
  if (of == std::string_view::npos) of = name.rfind("_of_");
  return {name.substr(0, of).find_last_not_of("0123456789") + 1, of};
}

/// A path's folder with its slash, and its name. Thousands of Path objects would be slower.
std::pair<std::string_view, std::string_view> folder_and_name(const Path& file) {
  const std::string_view whole = file.native();
  const std::size_t start = whole.rfind('/') + 1;
  return {whole.substr(0, start), whole.substr(start)};
}

}  // namespace

std::optional<ShardName> ShardName::parse(std::string_view name) {
  const auto [start, end] = index_in(name);
  if (end == std::string_view::npos) return std::nullopt;
  std::string_view stem = name.substr(0, start);
  if (stem.ends_with('-') || stem.ends_with('_') || stem.ends_with('.')) stem.remove_suffix(1);
  std::string_view first = name.substr(start);
  std::string_view rest = name.substr(end + of_size);
  const std::optional<std::uint64_t> index = take_number(first);
  const std::optional<std::uint64_t> count = take_number(rest);
  if (!index || !count || *index > *count) return std::nullopt;
  return ShardName{std::string(stem), *index, *count, std::string(rest)};
}

std::optional<ShardName> ShardName::parse_exact(std::string_view name) {
  std::optional<ShardName> shard = parse(name);
  return shard && shard->to_string() == name ? shard : std::nullopt;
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

std::string ShardName::set_name() const {
  return stem + suffix.substr(std::min(suffix.find('.'), suffix.size()));
}

std::string without_shard_numbers(std::string_view name) {
  const std::optional<ShardName> shard = ShardName::parse(name);
  return shard ? shard->set_name() : std::string(name);
}

std::string with_shard_index(std::string name, std::uint64_t index) {
  const auto [start, end] = index_in(name);
  return name.replace(start, end - start, fmt::format("{:0{}}", index, end - start));
}

std::optional<Error> fault_in_sets(const std::vector<Path>& files) {
  struct Set {
    const Path* first;
    std::uint64_t count;
    std::set<std::uint64_t> indices;
  };
  std::map<std::pair<std::string_view, std::string>, Set> sets;
  for (const Path& file : files) {
    const auto [folder, name] = folder_and_name(file);
    const std::optional<ShardName> shard = ShardName::parse(name);
    if (!shard) continue;
    Set& set =
        sets.try_emplace({folder, shard->set_name()}, Set{&file, shard->count}).first->second;
    if (set.count != shard->count) {
      return Error(
          ErrorCode::WrongKind, Location{file},
          fmt::format("shards of a set of {} are mixed with a set of {}", shard->count, set.count),
          fmt::format("choose one, as {}@{}{}", shard->stem, shard->count,
                      shard->set_name().substr(shard->stem.size())));
    }
    set.indices.insert(shard->index);
  }
  for (const auto& [key, set] : sets) {
    const std::uint64_t first = set.indices.contains(set.count) ? 1 : 0;  // Some count from 1.
    std::uint64_t absent = first;
    while (set.indices.contains(absent)) ++absent;
    if (absent >= first + set.count) continue;
    // Without either end, a set may count from 0 or from 1. Name a shard that both would have.
    if (absent == 0 && set.indices.size() + 1 < set.count) {
      for (absent = 1; set.indices.contains(absent);) ++absent;
    }
    return Error(
        ErrorCode::NotFound,
        Location{set.first->parent_path() / with_shard_index(set.first->filename(), absent)},
        fmt::format("this shard is missing: its set has only {} of {}", set.indices.size(),
                    counted(set.count, "shard")),
        "copy the set again, or name the files to read one by one");
  }
  return std::nullopt;
}

void refuse_two_layouts(const std::vector<Path>& files) {
  std::set<std::string> sets;
  std::vector<const Path*> singles;
  for (const Path& file : files) {
    const auto [folder, name] = folder_and_name(file);
    if (const std::optional<ShardName> shard = ShardName::parse(name)) {
      sets.insert(std::string(folder) + shard->set_name());
    } else {
      singles.push_back(&file);
    }
  }
  for (const Path* const file : singles) {
    if (!sets.contains(file->native())) continue;
    throw Error(ErrorCode::WrongKind, Location{*file},
                "this file is mixed with shards of the same name, so one is an earlier version",
                "remove the earlier one, or name just the file or just the shards");
  }
}

}  // namespace tfkeep::storage

#include "base/suggest.h"

#include <algorithm>
#include <cctype>
#include <numeric>
#include <tuple>
#include <utility>
#include <vector>

#include "base/text.h"

namespace tfkeep::inline base {
namespace {

constexpr std::size_t most_suggestions = 3;

/// The fewest edits that turn `typed` into some part of `name`, ignoring case. People type the
/// telling part of a long name.
std::size_t edits_to_part_of(std::string_view typed, std::string_view name) {
  std::vector<std::size_t> edits(typed.size() + 1);
  std::iota(edits.begin(), edits.end(), 0);
  std::size_t fewest = edits.back();
  for (const unsigned char letter : name) {
    std::size_t diagonal = 0;
    for (std::size_t at = 1; at <= typed.size(); ++at) {
      const bool same =
          std::tolower(letter) == std::tolower(static_cast<unsigned char>(typed[at - 1]));
      const std::size_t next =
          std::min({diagonal + (same ? 0 : 1), edits[at] + 1, edits[at - 1] + 1});
      diagonal = std::exchange(edits[at], next);
    }
    fewest = std::min(fewest, edits.back());
  }
  return fewest;
}

}  // namespace

std::string did_you_mean(std::string_view typed, std::span<const std::string_view> names) {
  std::vector<std::tuple<std::size_t, std::size_t, std::string_view>> near;
  for (const std::string_view name : names) {
    const std::size_t edits = edits_to_part_of(typed, name);
    if (edits <= (typed.size() + 1) / 3) near.emplace_back(edits, name.size(), name);
  }
  std::sort(near.begin(), near.end());
  near.erase(std::unique(near.begin(), near.end()), near.end());
  near.resize(std::min(near.size(), most_suggestions));
  std::string list;
  for (const auto& [edits, size, name] : near) list += (list.empty() ? "" : " or ") + quote(name);
  return list.empty() ? list : "did you mean " + list + "?";
}

Error no_such_tensor(const std::filesystem::path& path, std::string_view typed,
                     std::span<const std::string_view> names) {
  const std::string suggestion = did_you_mean(typed, names);
  return {ErrorCode::NotFound, Location{path}, "no tensor is named " + quote(typed),
          suggestion.empty() ? "list the names with `tfkeep ckpt ls`" : suggestion};
}

}  // namespace tfkeep::inline base

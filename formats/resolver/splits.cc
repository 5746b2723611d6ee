#include "formats/resolver/splits.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <map>
#include <span>

#include "base/text.h"
#include "storage/shard_names.h"

namespace tfkeep::formats {
namespace {

using NameWords = std::vector<std::string>;

/// A word stands after those that it starts with.
constexpr std::string_view split_words[] = {"train", "training", "val", "valid", "validation",
                                            "test",  "testing",  "dev", "eval"};

bool is_split_word(std::string_view word) { return std::ranges::count(split_words, word) != 0; }

std::string split_words_in(std::span<const std::string> words) {
  std::string joined;
  for (const std::string& word : words) {
    if (is_split_word(word)) joined += joined.empty() ? word : "_" + word;
  }
  return joined;
}

/// The split word that is one of the words of a name such as "train", "trainImages" or "xtest".
std::string_view split_word_within(std::string_view name) {
  for (const std::string& word : name_words(name)) {
    for (const std::string_view split : split_words) {
      if (word.find(split) == std::string::npos) continue;
      const std::string rest = std::string(word).erase(word.find(split), split.size());
      if (rest.empty() || rest == "x" || rest == "y") return split;
    }
  }
  return {};
}

bool tells_of_versions(std::string_view name) {
  constexpr std::string_view version_words[] = {
      "data",  "dataset", "raw", "clean", "cleaned", "processed", "filtered", "sample",
      "small", "full",    "all", "old",   "final",   "copy",      "backup"};
  return std::ranges::any_of(name_words(name), [&](const std::string& word) {
    return is_split_word(word) || std::ranges::count(version_words, word) != 0;
  });
}

}  // namespace

bool has_split_word(std::string_view name) {
  return std::ranges::any_of(name_words(name), is_split_word);
}

std::map<std::string, std::string> split_pairs(const std::vector<std::string>& names) {
  std::map<std::string, std::string> pairs;
  // From a name with "/" in place of its word, to that word and the name.
  std::map<std::string, std::pair<std::string_view, std::string_view>> seen;
  for (const std::string_view name : std::set<std::string_view>(names.begin(), names.end())) {
    const std::string letters = fmt::to_string(fmt::join(name_words(name), ""));
    for (const std::string_view word : split_words) {
      const std::size_t at = letters.rfind(word);
      if (at == std::string::npos) continue;
      const std::string rest = std::string(letters).replace(at, word.size(), "/");
      const auto [other_word, other] = seen.try_emplace(rest, word, name).first->second;
      if (other_word == word) continue;
      pairs[std::string(name)] = word;
      pairs[std::string(other)] = other_word;
    }
  }
  return pairs;
}

std::vector<std::string> splits_by_name(const std::vector<std::string>& names) {
  if (names.empty()) return {};
  std::map<std::string_view, NameWords> words;  // The shards of a set have one name.
  for (const std::string& name : names) {
    if (!words.contains(name)) words.emplace(name, name_words(name));
  }
  const std::map<std::string, std::string> pairs = split_pairs(names);
  // Words that start every name are the dataset's own, as in "unit_test-train".
  std::span<const std::string> shared = words.begin()->second;
  for (const auto& [name, own] : words)
    shared = {shared.begin(), std::ranges::mismatch(shared, own).in1};
  const auto rest_of = [&](const NameWords& own) { return std::span(own).subspan(shared.size()); };
  bool differ = !pairs.empty();
  std::set<std::string_view> starts;  // "traindata" is a split only beside such as "testset".
  for (const auto& [name, own] : words) {
    for (const std::string& word : rest_of(own)) {
      differ |= is_split_word(word);
      const auto* const start =
          std::ranges::find_if(split_words, [&](auto split) { return word.starts_with(split); });
      if (start != std::end(split_words)) starts.insert(*start);
    }
  }
  differ |= starts.size() > 1 && starts.contains("train");
  std::vector<std::string> splits;
  for (const std::string& name : names) {
    const std::span rest = rest_of(words[name]);
    std::string split = split_words_in(differ ? rest : shared);
    if (split.empty() && pairs.contains(name)) split = pairs.at(name);
    if (differ && split.empty()) split = rest.empty() ? name : rest[0];
    splits.push_back(std::move(split));
  }
  return splits;
}

void separate_versions(const std::vector<std::string>& names, std::vector<std::string>& splits) {
  std::set<std::pair<std::string, std::string_view>> known;
  for (std::size_t at = 0; at < names.size(); ++at) known.emplace(splits[at], names[at]);
  const auto is_version = [&](std::string_view name, const std::string& split) {
    const auto adds_words = [&](std::string_view original, std::string_view added) {
      const bool is_appended_by_spark = original == "part" && added.size() == 32;
      return !is_appended_by_spark && known.contains({split, original}) &&
             (!name_words(added).empty() || added.ends_with(')'));
    };
    constexpr std::string_view separators = " -._(";
    for (std::size_t cut = name.find_first_of(separators); cut != std::string_view::npos;
         cut = name.find_first_of(separators, cut + 1)) {
      const std::string_view front = name.substr(0, cut);
      const std::string_view back = name.substr(cut + 1);
      if (adds_words(front, back) || (adds_words(back, front) && tells_of_versions(name)))
        return true;
    }
    return false;
  };
  bool found = false;
  for (std::size_t at = 0; at < names.size(); ++at) {
    if (!is_version(names[at], splits[at])) continue;
    splits[at] = names[at];
    found = true;
  }
  for (std::size_t at = 0; found && at < names.size(); ++at) {
    if (splits[at].empty()) splits[at] = names[at];
  }
}

PartName part_name(std::string_view name) {
  PartName parts;
  for (std::size_t start = 0; start < name.size();) {
    const std::size_t end = std::min(name.find_first_of(" -._", start), name.size());
    std::string word(name.substr(start, end - start));
    if (const std::string_view split = split_word_within(word); !split.empty()) {
      const auto found = std::ranges::search(word, split, {},
                                             [](unsigned char each) { return std::tolower(each); });
      word.erase(found.begin(), found.end());
      parts.part.append(split).append("_");
    }
    const std::size_t own = word.find_last_not_of("0123456789") + 1;
    if (own != 0) parts.whole.append(parts.whole.empty() ? "" : "_").append(word.substr(0, own));
    if (own != word.size()) parts.part.append(word.substr(own)).append("_");
    start = end + 1;
  }
  return parts;
}

bool is_named_as_shard(std::string_view name) {
  constexpr std::string_view shard_words[] = {"part", "shard", "chunk", "batch"};
  constexpr std::ptrdiff_t shard_digits = 5;
  const NameWords words = name_words(name);
  return storage::ShardName::parse(name) || words.empty() ||
         std::ranges::find_first_of(words, shard_words) != words.end() ||
         !std::ranges::search_n(name, shard_digits, true, {}, is_digit).empty();
}

void require_split(const Path& input, const std::set<std::string>& splits,
                   std::string_view wanted) {
  if (wanted.empty() ? splits.size() <= 1
                     : wanted == every_split || splits.contains(std::string(wanted))) {
    return;
  }
  if (wanted.empty()) {
    throw Error(ErrorCode::InvalidArgument, Location{input},
                fmt::format("this dataset has the splits {}", fmt::join(splits, ", ")),
                "take one with --from-split NAME (split= in Python), or join them with '*' as the "
                "name; `convert --keep-splits` writes an output for each");
  }
  throw Error(ErrorCode::NotFound, Location{input}, "there is no split " + quote(wanted),
              splits.empty() ? "this dataset has none, so leave the option out"
                             : fmt::format("choose among {}", fmt::join(splits, ", ")));
}

}  // namespace tfkeep::formats

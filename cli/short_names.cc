#include "cli/short_names.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <ranges>
#include <span>
#include <unordered_set>
#include <utility>

#include "base/text.h"
#include "cli/table.h"

namespace tfkeep::cli {
namespace {

/// Where each of some sorted, different names parts from the others, in bytes.
class Branches {
 public:
  explicit Branches(const std::vector<std::string_view>& names)
      : shared_(names.size() + 1, none), earlier_(shared_.size()), later_(shared_.size()) {
    for (std::size_t at = 1; at < names.size(); ++at)
      shared_[at] = std::ranges::mismatch(names[at], names[at - 1]).in1 - names[at].begin();
    for (std::size_t at = 1; at < names.size(); ++at) {
      for (earlier_[at] = at - 1; shared_[earlier_[at]] >= shared_[at];)
        earlier_[at] = earlier_[earlier_[at]];
      const std::size_t back = names.size() - at;
      for (later_[back] = back + 1; shared_[later_[back]] >= shared_[back];)
        later_[back] = later_[later_[back]];
    }
  }

  [[nodiscard]] std::vector<std::size_t> of(std::size_t name) const {
    std::vector<std::size_t> places;
    for (std::size_t at = name; shared_[at] != none; at = earlier_[at])
      places.push_back(static_cast<std::size_t>(shared_[at]));
    for (std::size_t at = name + 1; shared_[at] != none; at = later_[at])
      places.push_back(static_cast<std::size_t>(shared_[at]));
    return places;
  }

 private:
  static constexpr std::ptrdiff_t none = -1;

  /// How many bytes each name shares with the one before it.
  std::vector<std::ptrdiff_t> shared_;
  /// For each of those, the nearest that is less, on either side.
  std::vector<std::size_t> earlier_;
  std::vector<std::size_t> later_;
};

/// For each of some different names, the most bytes at its end that another one ends in too.
std::vector<std::size_t> shared_endings(const std::vector<std::string_view>& names) {
  const auto backwards = [&](std::size_t at) { return names[at] | std::views::reverse; };
  std::vector<std::size_t> order(names.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, std::ranges::lexicographical_compare, backwards);
  std::vector<std::size_t> shared(names.size());
  for (std::size_t at = 1; at < order.size(); ++at) {
    const auto name = backwards(order[at]);
    shared[order[at]] = static_cast<std::size_t>(
        std::ranges::mismatch(name, backwards(order[at - 1])).in1 - name.begin());
    shared[order[at - 1]] = std::max(shared[order[at - 1]], shared[order[at]]);
  }
  return shared;
}

/// A name whose letters can be left out one by one.
class CutName {
 public:
  CutName(std::string_view name, const std::vector<std::size_t>& branches) {
    std::vector<bool> is_branch(name.size() + 1);
    for (const std::size_t place : branches) is_branch[place] = true;
    const std::size_t lead_size = name.rfind(' ') + 1;
    for (std::size_t at = 0; at < name.size(); at += letters_.back().text.size()) {
      const std::string_view text =
          name.substr(at, std::max<std::size_t>(utf8_character_size(name.substr(at)), 1));
      if (at < lead_size) ++lead_;
      bool tells = false;
      for (std::size_t byte = 0; byte < text.size(); ++byte) tells = tells || is_branch[at + byte];
      letters_.push_back({text, display_width(text), tells});
      width_ += letters_.back().width;
    }
    keep_numbers_whole();
  }

  /// The first of these that fits: the name without parts that tell nothing; its last parts or
  /// words, if no other name ends in them; or the letters that are nearest to the telling ones.
  std::string fitted(std::size_t room, std::size_t shared_ending) {
    std::string ending = own_ending(room, shared_ending, "/.");
    const std::string last_words = own_ending(room, shared_ending, "/._");
    if (ending.empty() && display_width(last_words) > room / 2) ending = last_words;
    const std::vector<std::size_t> distances = leave_out_plain_parts(room);
    if (width_ > room && !ending.empty()) return ending;
    std::vector<std::size_t> order(letters_.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater{}, [&](std::size_t at) { return distances[at]; });
    for (auto next = order.begin(); width_ > room && next != order.end(); ++next) leave_out(*next);

    std::string text;
    for (std::size_t at = 0; at < letters_.size(); ++at) {
      const bool saves_nothing = !is_out(at - 1) && !is_out(at + 1) && letters_[at].width == 1;
      if (!is_out(at) || saves_nothing) {
        text += letters_[at].text;
      } else if (!is_out(at - 1)) {
        text += "…";
      }
    }
    return text;
  }

 private:
  struct Letter {
    std::string_view text;
    std::size_t width;
    bool tells;  ///< Whether it sets the name apart from another.
    bool is_out = false;
  };

  [[nodiscard]] bool is_separator(std::size_t at) const {
    return letters_[at].text == "/" || letters_[at].text == ".";
  }
  [[nodiscard]] bool is_out(std::size_t at) const {
    return at < letters_.size() && letters_[at].is_out;
  }

  /// "…" and as many of the last parts as fit. Empty if another name ends in them too.
  [[nodiscard]] std::string own_ending(std::size_t room, std::size_t shared_ending,
                                       std::string_view separators) const {
    if (lead_ > 0) return "";
    std::size_t first = letters_.size();
    std::size_t width = 1;
    for (std::size_t at = letters_.size(); at-- > 1 && (width += letters_[at].width) <= room;) {
      if (separators.find(letters_[at - 1].text) != std::string_view::npos) first = at;
    }
    std::string ending;
    for (const Letter& letter : std::span(letters_).subspan(first)) ending += letter.text;
    // "2.bias" is the end of "12.bias", but not its last parts.
    return !ending.empty() && ending.size() >= shared_ending ? "…" + ending : "";
  }

  /// From the left, while there is too little room. Gives each letter's distance.
  std::vector<std::size_t> leave_out_plain_parts(std::size_t room) {
    std::vector<std::size_t> distances(letters_.size());
    for (std::size_t at = 0; at < lead_; ++at) distances[at] = letters_[at].tells ? 0 : 1;
    for (std::size_t begin = lead_, end = lead_; begin < letters_.size(); begin = end) {
      while (end < letters_.size() && !is_separator(end)) ++end;
      end = std::min(end + 1, letters_.size());
      if (end == letters_.size()) letters_[begin == lead_ ? end - 1 : begin].tells = true;
      const auto part = std::span(letters_).subspan(begin, end - begin);
      if (width_ > room && std::ranges::none_of(part, &Letter::tells)) {
        for (std::size_t at = begin; at < end; ++at) leave_out(at);
      }
      measure_distances(begin, end, distances);
    }
    return distances;
  }

  /// Layer 12 must not pass for layer 2.
  void keep_numbers_whole() {
    for (std::size_t begin = 0, end = 0; begin < letters_.size(); begin = end + 1) {
      for (end = begin; end < letters_.size() && is_digit(letters_[end].text[0]);) ++end;
      const auto number = std::span(letters_).subspan(begin, end - begin);
      if (std::ranges::none_of(number, &Letter::tells)) continue;
      for (Letter& digit : number) digit.tells = true;
    }
  }

  /// From each letter of a part to the nearest telling one in it.
  void measure_distances(std::size_t begin, std::size_t end,
                         std::vector<std::size_t>& distances) const {
    std::size_t distance = letters_.size();
    for (std::size_t at = begin; at < end; ++at)
      distances[at] = distance = letters_[at].tells ? 0 : distance + 1;
    distance = letters_.size();
    for (std::size_t at = end; at-- > begin;) {
      distance = letters_[at].tells ? 0 : distance + 1;
      distances[at] = std::min(distances[at], distance);
    }
  }

  /// Each run of letters that are left out takes one column, for its "…".
  void leave_out(std::size_t at) {
    if (std::exchange(letters_[at].is_out, true)) return;
    width_ = width_ + 1 - letters_[at].width - (is_out(at - 1) ? 1 : 0) - (is_out(at + 1) ? 1 : 0);
  }

  std::vector<Letter> letters_;
  std::size_t width_ = 0;
  /// The letters up to the last space, such as a tree's lines or "rename to ". They go late.
  std::size_t lead_ = 0;
};

}  // namespace

std::vector<std::string> short_names(const std::vector<std::string_view>& names,
                                     std::size_t width) {
  std::vector<std::string_view> sorted = names;
  std::ranges::sort(sorted);
  sorted.erase(std::unique(sorted.begin(), sorted.end()), sorted.end());
  const Branches branches(sorted);
  const std::vector<std::size_t> endings = shared_endings(sorted);

  std::vector<std::string> forms(sorted.size());
  std::unordered_set<std::string_view> taken;
  for (std::size_t at = 0; at < sorted.size(); ++at) {
    if (display_width(sorted[at]) <= width) taken.insert(forms[at] = sorted[at]);
  }
  std::size_t last_number = 1;
  for (std::size_t at = 0; at < sorted.size(); ++at) {
    if (display_width(sorted[at]) <= width) continue;
    std::string number;
    do {
      const std::size_t room = width - std::min(width, number.size());
      forms[at] = CutName(sorted[at], branches.of(at)).fitted(room, endings[at]) + number;
      if (taken.contains(forms[at])) number = fmt::format("#{}", ++last_number);
    } while (!taken.insert(forms[at]).second);
  }

  std::vector<std::string> result;
  result.reserve(names.size());
  for (const std::string_view name : names)
    result.push_back(
        forms[static_cast<std::size_t>(std::ranges::lower_bound(sorted, name) - sorted.begin())]);
  return result;
}

}  // namespace tfkeep::cli

#include "cli/short_names.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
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

/// A name whose letters can be left out one by one.
class CutName {
 public:
  CutName(std::string_view name, const std::vector<std::size_t>& branches) {
    std::vector<bool> is_branch(name.size() + 1);
    for (const std::size_t place : branches) is_branch[place] = true;
    bool is_indent = true;  // A tree's lines.
    for (std::size_t at = 0; at < name.size(); at += letters_.back().text.size()) {
      const std::string_view text =
          name.substr(at, std::max<std::size_t>(utf8_character_size(name.substr(at)), 1));
      is_indent = is_indent && std::string_view(" │├└─").find(text) != std::string_view::npos;
      bool tells = is_indent;
      for (std::size_t byte = 0; byte < text.size(); ++byte) tells = tells || is_branch[at + byte];
      letters_.push_back({text, display_width(text), tells});
      width_ += letters_.back().width;
    }
    keep_numbers_whole();
  }

  /// Leaves out whole parts that tell nothing, from the left. Then it leaves out letters, starting
  /// with those that are farthest from a telling one.
  std::string fitted(std::size_t room) {
    std::vector<std::size_t> distances(letters_.size());
    for (std::size_t begin = 0, end = 0; begin < letters_.size(); begin = end) {
      while (end < letters_.size() && !is_separator(end)) ++end;
      end = std::min(end + 1, letters_.size());
      if (end == letters_.size()) letters_[begin == 0 ? end - 1 : begin].tells = true;
      if (std::ranges::none_of(std::span(letters_).subspan(begin, end - begin), &Letter::tells) &&
          width_ > room) {
        for (std::size_t at = begin; at < end; ++at) leave_out(at);
      }
      measure_distances(begin, end, distances);
    }
    std::vector<std::size_t> order(letters_.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater{}, [&](std::size_t at) { return distances[at]; });
    for (auto next = order.begin(); width_ > room && next != order.end(); ++next) leave_out(*next);

    std::string text;
    for (std::size_t at = 0; at < letters_.size(); ++at) {
      if (!is_out(at)) text += letters_[at].text;
      if (is_out(at) && !is_out(at - 1)) text += "…";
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
};

}  // namespace

std::vector<std::string> short_names(const std::vector<std::string_view>& names,
                                     std::size_t width) {
  std::vector<std::string_view> sorted = names;
  std::ranges::sort(sorted);
  sorted.erase(std::unique(sorted.begin(), sorted.end()), sorted.end());
  const Branches branches(sorted);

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
      forms[at] = CutName(sorted[at], branches.of(at)).fitted(room) + number;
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

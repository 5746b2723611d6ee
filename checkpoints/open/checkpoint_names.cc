#include "checkpoints/open/checkpoint_names.h"

#include <algorithm>
#include <charconv>
#include <string_view>

#include "base/text.h"

namespace tfkeep::checkpoints {
namespace {

bool is_year(std::int64_t count) { return count >= 1970 && count <= 2099; }

/// `counts` has a day and a month, in either order, and then a year, starting at `date`.
NameReadings date_readings(const Counts& counts, std::size_t date) {
  const auto reading = [&](std::int64_t month, std::int64_t day) -> std::optional<Counts> {
    if (month < 1 || month > 12 || day < 1 || day > 31) return std::nullopt;
    Counts ordered = counts;
    std::ranges::copy(std::array{counts[date + 2], month, day}, &ordered[date]);
    return ordered;
  };
  return {std::nullopt, reading(counts[date + 1], counts[date]),
          reading(counts[date], counts[date + 1])};
}

/// For digits that only may be a date, such as 30112026, 11-30-26 and 30-11.
NameReadings short_date_readings(const std::string& name) {
  constexpr std::string_view forms[] = {"00000000", "00-00-00", "00_00_00", "00.00.00",
                                        "000000",   "00-00",    "00_00"};
  std::string shape = " " + name + " ";
  std::ranges::replace_if(shape, is_digit, '0');
  for (std::size_t at = 0; at < name.size(); ++at) {
    for (const std::string_view form : forms) {
      if (shape[at] == '0' || shape.compare(at + 1, form.size(), form) != 0 ||
          shape[at + 1 + form.size()] == '0')
        continue;
      std::string digits = name.substr(at, form.size());
      std::erase_if(digits, [](char letter) { return !is_digit(letter); });
      Counts counts = parse_name(name.substr(0, at)).counts;
      const std::size_t date = counts.size();
      const std::string fields = digits.insert(4, " 0").insert(2, " ");  // No year is year 0.
      std::ranges::copy(parse_name(fields + " " + name.substr(at + form.size())).counts,
                        std::back_inserter(counts));
      const bool has_false_year = form == forms[0] && !is_year(counts[date + 2]);
      return has_false_year ? NameReadings() : date_readings(counts, date);
    }
  }
  return {};
}

}  // namespace

NumberedName parse_name(std::string text) {
  constexpr std::string_view digits = "0123456789";
  std::ranges::replace(text, '/', ' ');
  NumberedName name;
  for (std::size_t at = 0; at < text.size();) {
    const std::size_t start = std::min(text.find_first_of(digits, at), text.size());
    name.pattern.append(text, at, start - at);
    if (start == text.size()) break;
    name.pattern += '/';
    at = text.find_last_of(digits, text.find_first_not_of(".0123456789", start) - 1) + 1;
    if (std::count(text.data() + start, text.data() + at, '.') == 1) continue;
    for (const char* next = text.data() + start; next < text.data() + at; ++next)
      next = std::from_chars(next, text.data() + at, name.counts.emplace_back()).ptr;
  }
  return name;
}

std::vector<std::string_view> model_numbers(std::string_view name) {
  constexpr std::string_view model_words[] = {"seed", "fold", "trial", "rank"};
  std::vector<std::string_view> numbers;
  while (!name.empty()) {
    const std::string_view before(name.begin(), std::ranges::find_if(name, is_digit));
    name.remove_prefix(before.size());
    const std::string_view digits = take_digits(name);
    const std::vector<std::string> words = name_words(before);
    if (!words.empty() && std::ranges::count(model_words, words.back()) != 0)
      numbers.push_back(digits);
  }
  return numbers;
}

NameReadings readings_of(const std::string& name) {
  const Counts counts = parse_name(name).counts;
  const auto year =
      static_cast<std::size_t>(std::ranges::find_if(counts, is_year) - counts.begin());
  NameReadings readings;
  if (year == counts.size()) {
    readings = short_date_readings(name);
  } else if (year >= 2) {
    readings = date_readings(counts, year - 2);
    if (readings[1] || readings[2]) return readings;  // 01-02-2027 is a date beyond doubt.
  }
  readings[0] = counts;
  return readings;
}

}  // namespace tfkeep::checkpoints

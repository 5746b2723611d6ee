#include "cli/values.h"

#include <fmt/core.h>
#include <tfkeep/error.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <ctime>

#include "base/text.h"

namespace tfkeep::cli {

std::uint64_t parse_byte_size(std::string_view text, std::string_view option) {
  double amount = 0;
  std::string unit(std::from_chars(text.begin(), text.end(), amount).ptr, text.end());
  std::erase(unit, ' ');
  std::ranges::transform(unit, unit.begin(),
                         [](unsigned char letter) { return std::tolower(letter); });
  if (!unit.empty() && unit != "b") {
    const std::size_t power = std::string_view("kmgt").find(unit[0]);
    const std::string rest = unit.substr(1);
    const bool known =
        power != std::string_view::npos && (rest.empty() || rest == "b" || rest == "ib");
    amount *= known ? std::pow(rest == "b" ? 1000 : 1024, power + 1) : 0;
  }
  if (amount >= 1 && amount < 1e18) return static_cast<std::uint64_t>(amount);
  throw Error(ErrorCode::InvalidArgument,
              fmt::format("{} takes a size, not {}", option, quote(text)),
              "write it as in 500MB or 2GiB");
}

std::string bars_of(const Histogram& histogram) {
  constexpr const char* bars[] = {" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  std::string text;
  if (histogram.counts.size() < 2) return text;
  const double highest = std::ranges::max(histogram.counts);
  for (const double count : histogram.counts)
    text += bars[static_cast<int>(std::ceil(8 * count / highest))];
  return text;
}

std::string time_text(double unix_seconds) {
  constexpr double year_10000 = 253402300800;
  if (!(std::abs(unix_seconds) < year_10000)) return "-";
  const auto time = static_cast<std::time_t>(unix_seconds);
  std::tm local{};
  char text[32];
  return {text, std::strftime(text, sizeof text, "%Y-%m-%d %H:%M:%S", localtime_r(&time, &local))};
}

}  // namespace tfkeep::cli

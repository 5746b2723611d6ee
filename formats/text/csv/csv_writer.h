#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace tfkeep::formats {

/// Appends CSV (RFC 4180, with "\n" line ends) to a string, which the caller may drain between
/// calls. Commas and quotes are placed for you.
class CsvWriter {
 public:
  /// Unless `raw`, text that a spreadsheet would run as a formula gets a leading apostrophe.
  explicit CsvWriter(std::string& out, bool raw = false) : out_(out), raw_(raw) {}

  /// Empty text is written as "", which sets it apart from a missing value.
  CsvWriter& text(std::string_view cell);
  /// The shortest digits that parse back to the same bits; or nan, inf or -inf.
  CsvWriter& number(float cell);
  CsvWriter& number(double cell);
  CsvWriter& number(std::int64_t cell);
  CsvWriter& missing() { return encoded({}); }
  /// One or more cells that are CSV already.
  CsvWriter& encoded(std::string_view cells);
  CsvWriter& end_row();

  /// How many cells got an apostrophe.
  [[nodiscard]] std::uint64_t guarded_cells() const noexcept { return guarded_cells_; }

 private:
  enum class Row { Unstarted, Blank, Filled };

  std::string& out_;
  bool raw_;
  Row row_ = Row::Unstarted;
  std::uint64_t guarded_cells_ = 0;
};

/// The line for stderr that accounts for `count` guarded cells.
std::string describe_guarded_cells(std::uint64_t count);

}  // namespace tfkeep::formats

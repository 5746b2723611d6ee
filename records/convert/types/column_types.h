#pragma once

#include <tfkeep/convert_records.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "formats/text/cell_number.h"
#include "records/convert/types/large_floats.h"

namespace tfkeep::records {

/// The kind of a column whose cells have these traits; None if it has no cells.
FeatureKind kind_for(formats::Traits traits);

/// The first cell of a column to show some traits.
struct FirstCell {
  formats::Traits traits = 0;
  std::string place;  ///< Such as "line 7".
  std::string cell;
  std::filesystem::path path;
};

/// What some rows of a column showed, and what was made of them.
struct Evidence {
  static constexpr unsigned wrote_flat = 1 << 4;
  static constexpr unsigned wrote_nested = 1 << 5;
  static constexpr unsigned bit_of(FeatureKind kind) { return 1U << static_cast<int>(kind); }

  formats::Traits traits = 0;
  unsigned inferred = 0;  ///< The kinds and forms written on the strength of the traits.
  unsigned written = 0;   ///< Those, and the ones that an option or a JSON tag chose.
  std::uint64_t present = 0;
  std::uint64_t rounded = 0;
  std::uint64_t placeholders = 0;  ///< Taken as missing.
  std::vector<FirstCell> first_cells;
  formats::PrintStyles print_styles = formats::print_style::any;  ///< Those that fit every cell.

  std::vector<LargeFloat> large_floats;
  std::string_view line_word;    ///< "line" or "row".
  LargeFloatSet earlier_floats;  ///< In a column's total.
};

/// The types of a table's columns, learnt as its rows pass in order.
class ColumnTypes {
 public:
  /// Keeps the traits, and forgets what was written.
  void start_pass();
  /// The traits known when settle() was last called. Any thread may ask.
  [[nodiscard]] formats::Traits settled_traits(std::string_view name) const;
  void settle();

  /// A column's total, which lives as long as this object.
  Evidence& total_of(const std::string& name);
  /// Moves `part` into `total`, and leaves it knowing all the traits so far. Returns false if rows
  /// have now been written under a type that is no longer the column's.
  static bool merge(Evidence& part, Evidence& total, const std::filesystem::path& path);

  /// Throws if the input is ambiguous, or `options` gives the type of a column that it lacks.
  /// `expects_commas` is for a table, such as one with semicolons, where a point needs proof;
  /// in any other, a comma does.
  void check(const ConvertRecordsOptions& options, bool expects_commas) const;
  void describe(std::uint64_t rows, ConvertRecordsReport& report) const;
  /// Nothing tells Excel's 8,20 and 3,15 from lists of labels, so the reading is pointed out.
  void describe_decimal_commas(ConvertRecordsReport& report) const;

 private:
  using Totals = std::map<std::string, Evidence, std::less<>>;
  void check_decimal_marks(bool expects_commas) const;

  Totals totals_;
  std::vector<const Totals::value_type*> in_order_;
  std::map<std::string, formats::Traits, std::less<>> settled_;
};

}  // namespace tfkeep::records

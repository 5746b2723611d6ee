#include "records/convert/types/column_types.h"

#include <fmt/core.h>
#include <tfkeep/error.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "base/suggest.h"
#include "base/text.h"

namespace tfkeep::records {
namespace {

constexpr formats::Traits any_point = formats::trait::point | formats::trait::point_or_group;
constexpr formats::Traits any_comma = formats::trait::comma | formats::trait::comma_or_group;
constexpr formats::Traits any_wide = formats::trait::wide_integer | formats::trait::wide_decimal;

bool has(formats::Traits traits, formats::Traits any_of) { return (traits & any_of) != 0; }

const FirstCell& first_cell_with(const Evidence& column, formats::Traits any_of) {
  return *std::ranges::find_if(column.first_cells,
                               [&](const FirstCell& cell) { return has(cell.traits, any_of); });
}

Error error_at(const FirstCell& cell, std::string_view cause, std::string remedy) {
  return {ErrorCode::WrongKind, Location{cell.path}, fmt::format("{}: {}", cell.place, cause),
          std::move(remedy)};
}

/// Why a column with numbers in it did not become what a user might expect; empty if it did.
std::string explain(const std::string& name, const Evidence& column) {
  const formats::Traits traits = column.traits;
  const FeatureKind kind = kind_for(traits);
  const auto because = [&](formats::Traits any_of, std::string_view reason,
                           std::string_view remedy) {
    const FirstCell& cell = first_cell_with(column, any_of);
    return fmt::format("column {} {} because {} on {} {}{}", quote(name),
                       kind == FeatureKind::Bytes ? "stays text" : "is int64", quote(cell.cell),
                       cell.place, reason, remedy);
  };
  if (kind == FeatureKind::Int64 &&
      has(traits, formats::trait::whole_decimal | formats::trait::wide_decimal)) {
    return because(any_wide, "is whole, like the rest, and float32 would change it", "");
  }
  if (kind != FeatureKind::Bytes) return {};
  if (has(traits, formats::trait::dressed))
    return because(formats::trait::dressed, "may be a formatted number",
                   "; --type reads it as one");
  if (has(traits, formats::trait::separated)) {
    return because(formats::trait::separated,
                   "may have separators of thousands or another decimal mark",
                   "; --type with --decimal reads it as a number");
  }
  if (has(traits, formats::trait::identifier))
    return because(formats::trait::identifier, "would change as a number", "");
  if (!has(traits, (formats::trait::fits_float & ~formats::trait::not_finite) |
                       formats::trait::above_numbers))
    return {};
  if (has(traits, formats::trait::text))
    return because(formats::trait::text, "is not a number", "");
  if (has(traits, any_point) && has(traits, any_comma)) {
    return because(any_comma, "has a comma where others have a point",
                   "; --type with --decimal reads them as numbers");
  }
  return because(any_wide, "would change as float32, which other cells need",
                 "; --type can choose float or float64");
}

/// Throws if no kind would keep a column's numbers apart, and as numbers.
void require_kind(const std::string& name, const Evidence& column) {
  const FeatureKind kind = kind_for(column.traits);
  const auto remedy = [&](std::string_view lossless) {
    return fmt::format("pass --type {}={}", printable(name), lossless);
  };
  if (kind == FeatureKind::Float && has(column.traits, formats::trait::merged)) {
    const FirstCell& cell = first_cell_with(column, formats::trait::merged);
    throw error_at(cell,
                   column.earlier_floats.is_full()
                       ? fmt::format("column {} has too many large numbers to check that float32 "
                                     "keeps them apart",
                                     quote(name))
                       : fmt::format("a number with the whole part {} in column {} would be the "
                                     "same float32 as a different one before it",
                                     cell.cell, quote(name)),
                   remedy("float64 to keep 8 raw bytes for tf.io.decode_raw, or =float to round"));
  }
  if (kind != FeatureKind::Bytes && column.print_styles == 0) {
    const FirstCell& cell = first_cell_with(column, formats::trait::last_zero);
    throw error_at(cell,
                   fmt::format("{} in column {} may be a list: it ends in a zero, though other "
                               "cells have more or fewer decimals",
                               quote(cell.cell), quote(name)),
                   remedy("bytes to keep lists as text, or --decimal , for numbers"));
  }
  if (kind == FeatureKind::Bytes && has(column.traits, formats::trait::typed) &&
      !has(column.traits, formats::trait::text) &&
      has(column.traits, formats::trait::identifier | any_wide)) {
    const FirstCell& cell = first_cell_with(column, has(column.traits, formats::trait::identifier)
                                                        ? formats::trait::identifier
                                                        : any_wide);
    throw error_at(cell,
                   fmt::format("{} in column {} fits neither int64 nor float32 with the rest",
                               cell.cell, quote(name)),
                   remedy("bytes to keep its digits as text, or =float64 for 8 raw bytes"));
  }
}

}  // namespace

FeatureKind kind_for(formats::Traits traits) {
  if (has(traits, formats::trait::final) || (has(traits, any_point) && has(traits, any_comma)))
    return FeatureKind::Bytes;
  if (!has(traits, formats::trait::fits_float))
    return has(traits, formats::trait::placeholder) ? FeatureKind::Bytes : FeatureKind::None;
  // A wide number written with a point is an identifier only among whole numbers.
  if (has(traits, formats::trait::fraction | formats::trait::infinite))
    return has(traits, formats::trait::wide_integer) ? FeatureKind::Bytes : FeatureKind::Float;
  if (has(traits, any_wide)) return FeatureKind::Int64;
  return has(traits, formats::trait::whole_decimal | formats::trait::not_finite)
             ? FeatureKind::Float
             : FeatureKind::Int64;
}

void ColumnTypes::start_pass() {
  for (auto& [name, total] : totals_)
    total = {.traits = total.traits, .first_cells = std::move(total.first_cells)};
  settle();
}

void ColumnTypes::settle() {
  for (const auto& [name, total] : totals_) settled_[name] = total.traits;
}

formats::Traits ColumnTypes::settled_traits(std::string_view name) const {
  const auto found = settled_.find(name);
  return found == settled_.end() ? 0 : found->second;
}

Evidence& ColumnTypes::total_of(const std::string& name) {
  const auto [place, is_new] = totals_.try_emplace(name);
  if (is_new) in_order_.push_back(&*place);
  return place->second;
}

bool ColumnTypes::merge(Evidence& part, Evidence& total, const std::filesystem::path& path) {
  if (has(total.traits, formats::trait::merged)) part.large_floats.clear();
  if (const LargeFloat* merged = total.earlier_floats.add_until_merged(part.large_floats)) {
    part.first_cells.insert(
        part.first_cells.begin(),
        {formats::trait::merged, fmt::format("{} {}", part.line_word, merged->line),
         fmt::format("{}", merged->whole_part)});
  }
  for (FirstCell& cell : part.first_cells) {
    cell.path = path;
    // What follows a cell of text depends on how the rows were shared out, and changes nothing.
    cell.traits &= ~total.traits & (has(total.traits, formats::trait::final)
                                        ? formats::trait::flat | formats::trait::nested
                                        : ~formats::Traits{0});
    total.traits |= cell.traits;
    if (cell.traits != 0) total.first_cells.push_back(std::move(cell));
  }
  total.print_styles &= part.print_styles;
  total.inferred |= part.inferred;
  total.written |= part.written;
  total.present += part.present;
  total.rounded += part.rounded;
  total.placeholders += part.placeholders;
  part = {.traits = total.traits};
  const unsigned allowed =
      Evidence::bit_of(kind_for(total.traits)) |
      (has(total.traits, formats::trait::nested) ? Evidence::wrote_nested : Evidence::wrote_flat);
  return (total.inferred & ~allowed) == 0;
}

void ColumnTypes::check(const ConvertRecordsOptions& options, bool expects_commas) const {
  std::set<std::string> named = options.float64_columns;
  for (const auto& [name, kind] : options.types) named.insert(name);
  for (const std::string& name : named) {
    if (totals_.empty() || totals_.contains(name)) continue;
    std::vector<std::string_view> names;
    for (const auto& column : totals_) names.push_back(column.first);
    throw Error(ErrorCode::NotFound,
                fmt::format("--type names {}, which is not a column being read", quote(name)),
                did_you_mean(name, names));
  }
  for (const auto* column : in_order_) {
    require_kind(column->first, column->second);
    if (has(column->second.traits, formats::trait::flat) &&
        has(column->second.traits, formats::trait::nested)) {
      throw error_at(first_cell_with(column->second, formats::trait::nested),
                     fmt::format("{} is a list of lists here, but not on {}", quote(column->first),
                                 first_cell_with(column->second, formats::trait::flat).place),
                     "give it one form, or leave it out with --drop");
    }
  }
  if (!options.decimal_mark) check_decimal_marks(expects_commas);
}

/// A table has one decimal mark. 1,234 and 1.234 do not show which, and neither does 8,20 where no
/// commas are expected: it may be a list.
void ColumnTypes::check_decimal_marks(bool expects_commas) const {
  const auto marks_of = [](const Evidence& column) {
    return kind_for(column.traits) == FeatureKind::Bytes ? 0
                                                         : column.traits & (any_point | any_comma);
  };
  formats::Traits table = 0;
  for (const auto* column : in_order_) table |= marks_of(column->second);
  for (const auto* column : in_order_) {
    const formats::Traits marks = marks_of(column->second);
    const formats::Traits sure = table & (formats::trait::point | formats::trait::comma);
    const bool doubts_commas =
        has(marks, any_comma) && (sure != formats::trait::comma || !expects_commas);
    const bool doubts_points =
        marks == formats::trait::point_or_group && sure != formats::trait::point && expects_commas;
    if (doubts_commas || doubts_points) {
      const FirstCell& cell = first_cell_with(column->second, marks);
      throw error_at(
          cell,
          fmt::format(
              "{} in column {} may have a decimal mark, or a separator of thousands or of a list",
              quote(cell.cell), quote(column->first)),
          "name the decimal mark with --decimal , or --decimal .");
    }
  }
}

void ColumnTypes::describe_decimal_commas(ConvertRecordsReport& report) const {
  for (const auto* column : in_order_) {
    const auto& [name, total] = *column;
    if (!has(total.traits, any_comma) || kind_for(total.traits) == FeatureKind::Bytes) continue;
    report.notices.push_back(fmt::format(
        "took commas for decimal marks, as in {} in column {}; --type COLUMN=bytes keeps the text",
        quote(first_cell_with(total, any_comma).cell), quote(name)));
    return;
  }
}

void ColumnTypes::describe(std::uint64_t rows, ConvertRecordsReport& report) const {
  std::uint64_t rounded = 0;
  std::uint64_t placeholders = 0;
  std::vector<std::string> rounded_columns;
  for (const auto* column : in_order_) {
    const auto& [name, total] = *column;
    const auto kind = static_cast<FeatureKind>(std::bit_width((total.written & 0xf) | 1) - 1);
    report.columns.push_back({name, kind, (total.written & Evidence::wrote_nested) != 0,
                              rows - std::min(rows, total.present), total.rounded});
    if (std::string note = explain(name, total); !note.empty())
      report.notices.push_back(std::move(note));
    rounded += total.rounded;
    placeholders += total.placeholders;
    if (total.rounded != 0) rounded_columns.push_back(quote(name));
  }
  if (placeholders != 0) {
    report.notices.push_back(
        fmt::format("took {} such as NA among numbers as missing", counted(placeholders, "cell")));
  }
  if (rounded != 0) {
    const std::size_t others = rounded_columns.size() - 1;
    report.notices.push_back(
        fmt::format("{} in {}{} lost digits, rounded to float32; --type COLUMN=bytes keeps every "
                    "digit, as text, and =float64 as 8 raw bytes",
                    counted(rounded, "value"), rounded_columns[0],
                    others == 0 ? "" : " and " + counted(others, "other column")));
  }
}

}  // namespace tfkeep::records

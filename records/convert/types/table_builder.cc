#include "records/convert/types/table_builder.h"

#include <fmt/core.h>

#include <cmath>

#include "base/text.h"

namespace tfkeep::records {

std::optional<std::size_t> TableBuilder::add_column(std::string_view name, bool is_feature_list,
                                                    std::optional<FeatureKind> tag) {
  if (!context_.filter.keeps(name)) return std::nullopt;
  const Column& column =
      columns_.emplace_back(std::string(name), FeatureKind::None, is_feature_list);
  const auto chosen = context_.options.types.find(column.name);
  if (chosen != context_.options.types.end() && tag != FeatureKind::None) tag = chosen->second;
  if (!tag && name == context_.options.image_column && !name.empty()) tag = FeatureKind::Bytes;
  const bool is_float64 =
      context_.options.float64_columns.contains(column.name) && tag != FeatureKind::None;
  if (is_float64) tag = FeatureKind::Bytes;
  fields_.push_back({.forced = tag,
                     .is_float64 = is_float64,
                     .evidence = {.traits = types_.settled_traits(name)}});
  mark_unmerged(columns_.size() - 1);
  return columns_.size() - 1;
}

void TableBuilder::start(std::span<const std::uint64_t> lines) {
  start(lines.size(), 0);
  lines_ = lines;
}

void TableBuilder::start(std::size_t rows, std::uint64_t first_row) {
  // Among very many keys, each of which few rows have, none may keep memory for every row.
  constexpr std::size_t many_columns = 2048;
  for (const std::size_t index : filled_) {
    Column& column = columns_[index];
    if (columns_.size() > many_columns && column.rows.present_count() * 32 < rows_) {
      column = Column(std::move(column.name), column.kind, column.is_feature_list);
    }
    column.clear();
  }
  filled_.clear();
  rows_ = rows;
  lines_ = {};
  first_row_ = first_row;
  rejected_.clear();
}

std::string TableBuilder::place_of(std::uint64_t line) const {
  return fmt::format("{} {}", line_word(), line);
}

void TableBuilder::observe(std::size_t index, formats::Traits traits, std::size_t row,
                           std::string_view cell) {
  constexpr std::size_t longest_shown = 40;
  Evidence& evidence = fields_[index].evidence;
  if ((traits & ~evidence.traits) == 0) return;
  evidence.traits |= traits;
  evidence.first_cells.push_back(
      {traits, place_of(line_of(row)), std::string(cell.substr(0, longest_shown))});
}

void TableBuilder::reject(std::size_t row, std::string cause, std::string remedy) {
  rejected_.resize(rows_);
  if (rejected_[row]) return;
  rejected_[row] = true;
  bad_rows.push_back({line_of(row), std::move(cause), std::move(remedy)});
}

std::size_t TableBuilder::row_of_value(std::size_t index, std::size_t value) const {
  const auto list_of = [](const Lists& lists, std::size_t item) {
    const auto* const after =
        std::ranges::upper_bound(lists.offsets, static_cast<std::int64_t>(item));
    return static_cast<std::size_t>(after - lists.offsets.data()) - 1;
  };
  const Column& column = columns_[index];
  return list_of(column.rows, column.is_feature_list ? list_of(column.steps, value) : value);
}

/// Among whole numbers, NaN is how NumPy and pandas hold a gap.
void TableBuilder::leave_out_nans(std::size_t index, const float* reals) {
  Column& column = columns_[index];
  Lists& lists = column.is_feature_list ? column.steps : column.rows;
  Lists kept;
  std::size_t count = 0;
  for (std::size_t list = 0; list < lists.size(); ++list) {
    const bool is_gap =
        !column.is_feature_list && lists.length(list) == 1 && std::isnan(reals[lists.start(list)]);
    fields_[index].evidence.placeholders += is_gap ? 1 : 0;
    for (std::size_t at = lists.start(list); !is_gap && at < lists.start(list + 1); ++at) {
      column.int64s[count++] = column.int64s[at];
      if (!std::isnan(reals[at])) continue;
      reject(row_of_value(index, at),
             fmt::format("column {} has nan in a list of whole numbers", quote(column.name)),
             "pass --type with float or float64");
    }
    kept.push_back(count, lists.has(list) && !is_gap);
  }
  lists = std::move(kept);
  column.int64s.resize(count);
}

void TableBuilder::fill_as_raw_bytes(std::size_t index, Bytes values) {
  Column& column = columns_[index];
  Lists& lists = column.is_feature_list ? column.steps : column.rows;
  filled_.push_back(index);
  column.kind = FeatureKind::Bytes;
  Lists singles;
  for (std::size_t list = 0; list < lists.size(); ++list) {
    if (lists.has(list))
      column.push_bytes(text_of(values.subspan(lists.start(list), lists.length(list))));
    singles.push_back(column.value_count(), lists.has(list));
  }
  lists = std::move(singles);
}

void TableBuilder::finish() {
  for (const std::size_t index : filled_) {
    mark_unmerged(index);
    const Column& column = columns_[index];
    std::size_t present = column.rows.present_count();
    if (present == 0) continue;
    for (std::size_t row = 0; row < rejected_.size(); ++row)
      present -= rejected_[row] && column.rows.has(row) ? 1 : 0;
    Evidence& evidence = fields_[index].evidence;
    const unsigned written =
        Evidence::bit_of(column.kind) |
        (column.is_feature_list ? Evidence::wrote_nested : Evidence::wrote_flat);
    evidence.present += present;
    evidence.written |= written;
    if (!fields_[index].forced) evidence.inferred |= written;
  }
  if (!needs_frames) {
    records.count +=
        rows_ - static_cast<std::size_t>(std::count(rejected_.begin(), rejected_.end(), true));
  } else if (rejected_.empty()) {
    encoder_.encode(columns_, filled_, rows_, records);
  } else {
    FrameBuffer all;
    encoder_.encode(columns_, filled_, rows_, all);
    std::size_t row = 0;
    for (const Bytes payload : all.block()) {
      if (!rejected_[row++]) records.add(block_around(payload));
    }
  }
}

bool TableBuilder::merge_into(ColumnTypes& types, const Path& path) {
  bool holds = true;
  for (const std::size_t index : unmerged_) {
    Field& field = fields_[index];
    field.is_unmerged = false;
    if (field.total == nullptr) field.total = &types.total_of(columns_[index].name);
    holds &= ColumnTypes::merge(field.evidence, *field.total, path);
  }
  unmerged_.clear();
  return holds;
}

}  // namespace tfkeep::records

// TableBuilder's loops over values. Each is written once, over a small adapter for each input.

#include <fmt/core.h>
#include <tfkeep/cast.h>

#include <bit>
#include <charconv>
#include <cmath>

#include "base/text.h"
#include "records/convert/types/table_builder.h"

namespace tfkeep::records {
namespace {

/// One cell for each row, where an empty cell is missing.
struct CsvCells {
  static constexpr bool are_rows = true;
  const char* base;
  const formats::CsvCell* first;
  std::size_t stride;
  std::size_t count;
  formats::DecimalMarks marks;

  [[nodiscard]] std::string_view text(std::size_t at) const {
    return {base + first[at * stride].begin, first[at * stride].size};
  }
  [[nodiscard]] formats::Number number(std::size_t at, double* exact = nullptr) const {
    return formats::read_number(text(at), marks, exact);
  }
  [[nodiscard]] static bool may_be_number(std::size_t) { return true; }
};

struct TextValues {
  static constexpr bool are_rows = false;
  const TextValue* values;
  std::size_t count;
  bool reads_strings;
  formats::DecimalMarks string_marks;
  formats::DecimalMarks marks;

  [[nodiscard]] std::string_view text(std::size_t at) const { return values[at].text; }
  [[nodiscard]] bool may_be_number(std::size_t at) const {
    return values[at].form == TextValue::Form::Number;
  }
  [[nodiscard]] formats::Number number(std::size_t at, double* exact = nullptr) const {
    const auto [text, form] = values[at];
    if (form == TextValue::Form::Number) return formats::read_number(text, marks, exact);
    if (form == TextValue::Form::Boolean)
      return formats::read_number(text == "true" ? "1" : "0", marks, exact);
    const formats::Number read =
        reads_strings ? formats::read_number(text, string_marks, exact) : formats::Number{};
    return (read.traits & formats::trait::fits_float) != 0
               ? read
               : formats::Number{.traits = formats::trait::text};
  }
};

template <class Value>
struct TypedValues {
  static constexpr bool are_rows = false;
  const Value* values;
  std::size_t count;
  mutable char digits[32] = {};

  /// Valid until the next call.
  [[nodiscard]] std::string_view text(std::size_t at) const {
    return {digits, std::to_chars(digits, digits + sizeof digits, values[at]).ptr};
  }
  [[nodiscard]] formats::Number number(std::size_t at, double* exact = nullptr) const {
    if (exact != nullptr) *exact = static_cast<double>(values[at]);
    return formats::number_of(values[at]);
  }
};

/// Takes a copy of `cells`, which no store can change and so stays in registers.
template <class Cells, class Visit>
[[gnu::always_inline]] inline void for_each_number(const Cells cells, NumberBlock& block,
                                                   Visit visit) {
  for (std::size_t first = 0; first < cells.count; first += NumberBlock::capacity) {
    const std::size_t count = std::min(NumberBlock::capacity, cells.count - first);
    if constexpr (requires { cells.marks; }) {
      for (std::size_t at = 0; at < count; ++at) {
        cells.may_be_number(first + at) ? block.set(at, cells.text(first + at))
                                        : block.leave_unread(at);
      }
      block.read(count, cells.marks);
      for (std::size_t at = 0; at < count; ++at) {
        visit(first + at,
              block.traits[at] != NumberBlock::unread ? block[at] : cells.number(first + at));
      }
    } else {
      for (std::size_t at = first; at < first + count; ++at) visit(at, cells.number(at));
    }
  }
}

/// Judged by a few cells from `first` on.
template <class Cells>
bool are_mostly_numbers(const Cells& cells, std::size_t first) {
  int lead = 0;
  for (std::size_t at = first; at < std::min(first + 16, cells.count); ++at) {
    const formats::Traits traits = cells.number(at).traits;
    lead += (traits & formats::trait::text) != 0         ? -1
            : (traits & formats::trait::fits_float) != 0 ? 1
                                                         : 0;
  }
  return lead > 0;
}

template <class Cells>
void fill_as_text(Column& column, const Cells& cells) {
  column.kind = FeatureKind::Bytes;
  column.truncate_values(0);
  if constexpr (Cells::are_rows) {
    std::size_t total = 0;
    for (std::size_t row = 0; row < cells.count; ++row) total += cells.text(row).size();
    char* const data = column.byte_data.room(total + 32);
    std::int64_t* const ends = column.byte_offsets.room(cells.count + 1);
    std::int64_t* const rows = column.rows.offsets.data() + 1;
    std::size_t size = 0;
    std::size_t kept = 0;
    for (std::size_t row = 0; row < cells.count; ++row) {
      const std::string_view text = cells.text(row);
      std::memcpy(data + size, text.data(), 32);
      if (text.size() > 32) std::memcpy(data + size, text.data(), text.size());
      size += text.size();
      ends[kept] = static_cast<std::int64_t>(size);
      kept += text.empty() ? 0 : 1;
      rows[row] = static_cast<std::int64_t>(kept);
    }
    column.byte_data.set_end(data + size);
    column.byte_offsets.set_end(ends + kept);
  } else {
    for (std::size_t at = 0; at < cells.count; ++at) column.push_bytes(cells.text(at));
  }
}

/// A shortcut for most cells, by their last digit and the place of their comma.
bool plainly_fits(formats::PrintStyles styles, std::string_view cell) {
  using namespace formats::print_style;
  const auto decimals = static_cast<std::size_t>(std::bit_width(styles / no_decimals / 2));
  return cell.size() > decimals && is_digit(cell.back()) &&
         (styles < no_decimals || cell[cell.size() - decimals - 1] == ',') &&
         ((styles & (shortest | shortest_with_mark)) == 0 || cell.back() != '0');
}

/// Marks as present the rows that have a value.
void set_validity(Lists& rows) {
  rows.validity.resize((rows.size() + 7) / 8);
  const std::int64_t* const offsets = rows.offsets.data();
  const std::size_t count = rows.size();
  for (std::size_t first = 0; first < count; first += 8) {
    std::int64_t bits = 0;
    for (std::size_t row = std::min(first + 8, count); row > first; --row)
      bits += bits + offsets[row] - offsets[row - 1];
    rows.validity[first / 8] = static_cast<std::uint8_t>(bits);
  }
}

}  // namespace

formats::Traits TableBuilder::Field::fitting() const {
  if (forced == FeatureKind::Int64)
    return formats::trait::placeholder | formats::trait::fits_int64 | formats::trait::nan;
  return formats::trait::placeholder | formats::trait::fits_float |
         (is_float64 ? formats::trait::beyond_float : 0);
}

/// The slow way through the cells, for when they show something new: it finds which of them do.
template <class Cells>
void TableBuilder::examine(std::size_t index, const Cells& cells) {
  const Field& field = fields_[index];
  const formats::Traits fitting = field.fitting();
  for (std::size_t at = 0; at < cells.count; ++at) {
    const formats::Traits traits = cells.number(at).traits & ~formats::trait::rounded;
    const bool is_misfit = field.forced && traits != 0 && (traits & fitting) == 0;
    // Only the decimal mark is still in question where the kind is given.
    const formats::Traits shown =
        field.forced ? traits & (formats::trait::comma | formats::trait::comma_or_group |
                                 formats::trait::point | formats::trait::point_or_group)
                     : traits;
    if (!is_misfit && (shown & ~field.evidence.traits) == 0) continue;
    const std::size_t row = Cells::are_rows ? at : row_of_value(index, at);
    if (is_misfit) {
      reject(row,
             fmt::format("{} in column {} cannot be {}", quote(cells.text(at).substr(0, 40)),
                         quote(columns_[index].name),
                         field.is_float64 ? "float64" : kind_name(*field.forced)),
             "check --type and --decimal");
    } else {
      const bool is_odd_one =
          (shown & formats::trait::text) != 0 && are_mostly_numbers(cells, at + 1);
      observe(index, shown | (is_odd_one ? formats::trait::above_numbers : 0), row, cells.text(at));
      if ((shown & formats::trait::final) != 0) return;
    }
  }
}

/// Keeps the whole parts that float32 may be too narrow for.
template <class Cells>
void TableBuilder::keep_large_floats(std::size_t index, const Cells& cells,
                                     const std::int64_t* whole_parts) {
  const Column& column = columns_[index];
  Evidence& evidence = fields_[index].evidence;
  if ((evidence.traits & formats::trait::merged) != 0 || count_large(column.floats) == 0) return;

  evidence.line_word = line_word();
  evidence.large_floats.reserve(column.floats.size());
  std::size_t row = 0;
  for (std::size_t value = 0; value < column.floats.size(); ++value) {
    const float rounded = column.floats[value];
    if (!is_large(rounded) || std::isinf(rounded)) continue;
    if (column.is_feature_list) row = row_of_value(index, value);
    while (!column.is_feature_list && column.rows.start(row + 1) <= value) ++row;
    auto whole_part = static_cast<double>(whole_parts[value]);
    const bool is_beyond_int64 = std::abs(rounded) >= 0x1p63F;
    if (is_beyond_int64) std::ignore = cells.number(Cells::are_rows ? row : value, &whole_part);
    evidence.large_floats.push_back({whole_part, rounded, line_of(row)});
  }
}

/// `seen` has the traits of all the cells.
template <class Cells>
void TableBuilder::narrow_print_styles(std::size_t index, const Cells& cells,
                                       formats::Traits seen) {
  formats::PrintStyles common = fields_[index].evidence.print_styles;
  if ((seen & (formats::trait::integer | formats::trait::wide_integer)) != 0)
    common &= formats::print_style::of_integer;
  const bool has_commas = (seen & (formats::trait::comma | formats::trait::comma_or_group)) != 0;
  for (std::size_t row = 0; has_commas && row < cells.count; ++row) {
    const std::string_view cell = cells.text(row);
    if (plainly_fits(common, cell)) continue;
    const formats::PrintStyles styles = formats::print_styles_of(cell);
    if ((styles & formats::print_style::shortest) == 0)
      observe(index, formats::trait::last_zero, row, cell);
    common &= styles;
  }
  fields_[index].evidence.print_styles = common;
}

template <class Cells>
void TableBuilder::fill_as_float64(std::size_t index, const Cells& cells) {
  Column& column = columns_[index];
  column.kind = FeatureKind::Bytes;
  examine(index, cells);
  for (std::size_t at = 0; at < cells.count; ++at) {
    double exact = 0;
    const formats::Traits traits = cells.number(at, &exact).traits;
    fields_[index].evidence.placeholders += traits == formats::trait::placeholder ? 1 : 0;
    if (!Cells::are_rows || (traits & ~formats::trait::placeholder) != 0)
      column.push_bytes(text_of(std::as_bytes(std::span(&exact, 1))));
    if constexpr (Cells::are_rows)
      column.rows.offsets[at + 1] = static_cast<std::int64_t>(column.value_count());
  }
}

/// Reads the cells as both kinds of number, and keeps the one that they turn out to be, if any.
template <class Cells>
bool TableBuilder::fill_as_numbers(std::size_t index, const Cells& cells) {
  Column& column = columns_[index];
  Field& field = fields_[index];
  std::int64_t* const integers = column.int64s.room(cells.count + 1);
  float* const reals = column.floats.room(cells.count + 1);
  std::int64_t* const rows = column.rows.offsets.data() + 1;
  formats::Traits seen = 0;
  std::size_t kept = 0;
  std::size_t rounded = 0;
  for_each_number(cells, block_, [&](std::size_t at, formats::Number number) {
    integers[kept] = number.integer;
    reals[kept] = number.real;
    seen |= number.traits;
    rounded += number.traits & formats::trait::rounded;
    kept += !Cells::are_rows || (number.traits & formats::trait::fits_float) != 0 ? 1 : 0;
    if constexpr (Cells::are_rows) rows[at] = static_cast<std::int64_t>(kept);
  });
  const formats::Traits expected =
      field.evidence.traits | formats::trait::rounded | (field.forced ? field.fitting() : 0);
  if ((seen & ~expected) != 0) examine(index, cells);
  column.kind = field.forced.value_or(kind_for(field.evidence.traits));
  if (column.kind == FeatureKind::Bytes) return false;
  if (column.kind == FeatureKind::Int64) column.int64s.set_end(integers + kept);
  if (column.kind == FeatureKind::Float) {
    column.floats.set_end(reals + kept);
    field.evidence.rounded += rounded / formats::trait::rounded;
    if (!field.forced && !std::is_same_v<Cells, TypedValues<float>>)
      keep_large_floats(index, cells, integers);
  }
  if constexpr (Cells::are_rows) {
    if (!field.forced && cells.marks.first != cells.marks.second)
      narrow_print_styles(index, cells, seen);
  }
  if (Cells::are_rows && (seen & formats::trait::placeholder) != 0) {
    for (std::size_t at = 0; at < cells.count; ++at)
      field.evidence.placeholders += cells.text(at).empty() ? 0 : 1;
    field.evidence.placeholders -= kept;
  }
  if constexpr (Cells::are_rows) set_validity(column.rows);
  if (column.kind == FeatureKind::Int64 && (seen & formats::trait::nan) != 0)
    leave_out_nans(index, reals);
  return true;
}

template <class Cells>
void TableBuilder::fill_from(std::size_t index, const Cells& cells) {
  const Field& field = fields_[index];
  Column& column = columns_[index];
  filled_.push_back(index);
  if constexpr (Cells::are_rows) column.rows.offsets.resize(cells.count + 1);
  const bool is_text = field.forced ? field.forced == FeatureKind::Bytes
                                    : (field.evidence.traits & formats::trait::final) != 0;
  if (!is_text && fill_as_numbers(index, cells)) return;
  field.is_float64 ? fill_as_float64(index, cells) : fill_as_text(column, cells);
  if constexpr (Cells::are_rows) set_validity(column.rows);
}

void TableBuilder::fill(std::size_t index, const formats::CsvChunk& chunk, std::size_t column,
                        formats::DecimalMarks marks) {
  if (chunk.rows() == 0) return;
  fill_from(index, CsvCells{chunk.text(), &chunk.cells()[column],
                            chunk.cells().size() / chunk.rows(), chunk.rows(), marks});
}

void TableBuilder::fill(std::size_t index, std::span<const TextValue> values) {
  const char mark = context_.options.decimal_mark.value_or('.');
  fill_from(
      index,
      TextValues{values.data(), values.size(), fields_[index].forced.has_value(), {mark, mark}});
}

void TableBuilder::fill(std::size_t index, const Tensor& numbers) {
  const Field& field = fields_[index];
  if (numbers.dtype() == DType::UInt8 && field.forced == FeatureKind::Bytes && !field.is_float64)
    return fill_as_raw_bytes(index, numbers.bytes());
  if (!field.forced) observe(index, formats::trait::typed, 0);
  const auto fill_as = [&]<class Value>(Value) {
    const Tensor values =
        numbers.dtype() == dtype_of<Value>() ? numbers : cast(numbers, dtype_of<Value>());
    // Lists that are all empty still have the kind of their type.
    if (values.element_count() == 0 && !fields_[index].forced)
      observe(index, formats::number_of(Value{}).traits, 0);
    fill_from(index, TypedValues<Value>{values.values<Value>().data(), values.element_count()});
  };
  if (numbers.dtype() == DType::Float64) return fill_as(double{});
  if (numbers.dtype() == DType::UInt64) return fill_as(std::uint64_t{});
  dtype_kind(numbers.dtype()) == DTypeKind::Float ? fill_as(float{}) : fill_as(std::int64_t{});
}

}  // namespace tfkeep::records

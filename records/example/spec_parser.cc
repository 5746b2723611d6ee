#include "records/example/spec_parser.h"

#include <fmt/core.h>

#include "base/text.h"

namespace tfkeep {
using namespace records;

namespace {

using Length = FeatureSpec::Length;

const char* fault_in(const FeatureSpec& spec) {
  if (spec.kind == FeatureKind::None) return "needs a kind";
  if (spec.length == Length::Multiple &&
      (spec.is_feature_list || spec.shape.element_count() == 0)) {
    return "cannot have a multiple of this shape";
  }
  if (kind_of(spec.default_value) == FeatureKind::None) return nullptr;
  if (spec.is_feature_list || spec.length == Length::Any) return "cannot have a default";
  const std::uint64_t needed = spec.length == Length::Fixed ? spec.shape.element_count() : 1;
  const bool fits = kind_of(spec.default_value) == spec.kind &&
                    column_of(spec.default_value).value_count() == needed;
  return fits ? nullptr : "has a default of another kind or size";
}

BatchDecoder decoder_for(const ParseSpec& spec) {
  if (spec.empty()) return {};
  std::vector<Column> columns;
  for (const FeatureSpec& feature : spec) {
    if (const char* fault = fault_in(feature)) {
      throw Error(ErrorCode::InvalidArgument,
                  fmt::format("the spec of feature {} {}", quote(feature.name), fault));
    }
    columns.emplace_back(feature.name, feature.kind, feature.is_feature_list);
  }
  return BatchDecoder(std::move(columns));
}

std::size_t list_holding(const Lists& lists, std::size_t item) {
  const auto* const after =
      std::ranges::upper_bound(lists.offsets, static_cast<std::int64_t>(item));
  return static_cast<std::size_t>(after - lists.offsets.data()) - 1;
}

/// The first bytes value that is not UTF-8.
std::optional<std::size_t> first_binary_value(const Column& column) {
  if (is_ascii({column.byte_data.data(), column.byte_data.size()})) return std::nullopt;
  for (std::size_t value = 0; value < column.value_count(); ++value) {
    if (!is_utf8(column.bytes(value))) return value;
  }
  return std::nullopt;
}

/// Lays out rows of the size of `fill`, which a missing row gets.
template <class Value>
void fill_numbers(const Lists& rows, const Array<Value>& values, const Array<Value>& fill,
                  Array<Value>& out) {
  const std::size_t stride = fill.size();
  out.resize(rows.size() * stride);
  const std::int64_t* const offsets = rows.offsets.data();
  // Without a branch, since whether a row is present is hard to predict.
  const auto source = [&, bases = std::array{fill.data(), values.data()}](std::size_t row) {
    const auto is_present = static_cast<std::int64_t>(offsets[row + 1] != offsets[row]);
    return bases[static_cast<std::size_t>(is_present)] + (offsets[row] & -is_present);
  };
  Value* const first = out.data();
  const std::size_t count = rows.size();
  if (stride == 1) {
    for (std::size_t row = 0; row < count; ++row) first[row] = *source(row);
  } else {
    for (std::size_t row = 0; row < count; ++row)
      std::copy_n(source(row), stride, first + row * stride);
  }
}

Column with_defaults(const Column& column, const Feature& default_value) {
  const Column fill = column_of(default_value);
  const std::size_t stride = fill.value_count();
  const std::size_t rows = column.rows.size();
  Column out(column.name, column.kind);
  if (column.kind == FeatureKind::Int64)
    fill_numbers(column.rows, column.int64s, fill.int64s, out.int64s);
  if (column.kind == FeatureKind::Float)
    fill_numbers(column.rows, column.floats, fill.floats, out.floats);
  if (column.kind == FeatureKind::Bytes && stride == 1 && fill.byte_data.empty()) {
    out.byte_data = column.byte_data;
    out.byte_offsets.resize(rows + 1);
    for (std::size_t row = 0; row <= rows; ++row) {
      out.byte_offsets[row] = column.byte_offsets[column.rows.start(row)];
    }
  } else if (column.kind == FeatureKind::Bytes) {
    for (std::size_t row = 0; row < rows; ++row) {
      const bool present = column.rows.has(row);
      out.append_values(present ? column : fill, present ? column.rows.start(row) : 0, stride);
    }
  }
  out.rows.offsets.resize(rows + 1);
  std::int64_t end = 0;
  for (std::int64_t& offset : out.rows.offsets)
    offset = std::exchange(end, end + static_cast<std::int64_t>(stride));
  out.rows.validity.assign((rows + 7) / 8, 0xff);
  out.rows.truncate(rows);
  return out;
}

/// Copies each row to the start of its `stride` places in `out`, which holds the padding.
template <class Value, class Get>
void scatter_rows(const Column& column, std::size_t stride, std::span<Value> out, Get value) {
  for (std::size_t row = 0; row < column.rows.size(); ++row) {
    const auto start = [&](std::size_t index) {
      const std::size_t list = column.rows.start(index);
      return column.is_feature_list ? column.steps.start(list) : list;
    };
    for (std::size_t at = start(row); at < start(row + 1); ++at) {
      out[row * stride + at - start(row)] = value(at);
    }
  }
}

template <class Value>
Tensor dense_numbers(const Column& column, const Array<Value>& values, const Array<Value>& padding,
                     const Shape& shape, std::size_t stride) {
  Tensor tensor = Tensor::uninitialized(dtype_of<Value>(), shape);
  std::ranges::fill(tensor.mutable_values<Value>(), padding.empty() ? Value{} : padding[0]);
  scatter_rows(column, stride, tensor.mutable_values<Value>(),
               [&](std::size_t at) { return values[at]; });
  return tensor;
}

}  // namespace

SpecParser::SpecParser(ParseSpec spec) : spec_(std::move(spec)), decoder_(decoder_for(spec_)) {}

void SpecParser::check(const Column& column, const FeatureSpec& spec) {
  const auto refuse = [&](std::size_t row, const std::string& cause, const char* remedy) {
    failed_row_ = row;
    throw Error(ErrorCode::WrongKind, fmt::format("feature {} {}", quote(spec.name), cause),
                remedy);
  };
  if (const auto value = spec.is_text ? first_binary_value(column) : std::nullopt) {
    const std::size_t list = list_holding(column.value_lists(), *value);
    refuse(spec.is_feature_list ? list_holding(column.rows, list) : list, "is not UTF-8 text",
           "read it as bytes");
  }
  if (spec.length == Length::Any) return;
  const Lists& rows = column.rows;
  const bool may_be_missing = spec.length == Length::Multiple || spec.allow_missing ||
                              kind_of(spec.default_value) != FeatureKind::None;
  if (!may_be_missing && rows.present_count() != rows.size()) {
    std::size_t row = 0;
    while (rows.has(row)) ++row;
    refuse(row, "is missing", "give it a default, or let its length vary");
  }
  const Lists& lists = column.value_lists();
  const std::uint64_t size = spec.shape.element_count();
  if (size == 1 && !spec.is_feature_list && rows.holds_single_items()) return;
  for (std::size_t list = 0; list < lists.size(); ++list) {
    const std::size_t length = lists.length(list);
    const std::size_t needed =
        size * static_cast<std::size_t>(spec.is_feature_list | lists.has(list));
    if (spec.length == Length::Fixed ? length == needed : length % size == 0) continue;
    refuse(spec.is_feature_list ? list_holding(rows, list) : list,
           fmt::format("has {}, which do not fit shape {}", counted(length, "value"),
                       spec.shape.to_string()),
           "see the lengths with `tfkeep records schema`");
  }
}

Batch SpecParser::parse(std::span<const Bytes> payloads) {
  failed_row_.reset();
  const Batch& decoded = decoder_.decode(payloads);
  // Copies, so that the decoder's arrays stay warm and the caller's are no larger than needed.
  Batch batch{decoded.rows};
  batch.columns.reserve(decoded.columns.size());
  for (std::size_t index = 0; index < spec_.size(); ++index) {
    const Column& column = decoded.columns[index];
    check(column, spec_[index]);
    const bool needs_defaults = spec_[index].length == Length::Fixed &&
                                kind_of(spec_[index].default_value) != FeatureKind::None &&
                                column.rows.present_count() != batch.rows;
    batch.columns.push_back(needs_defaults ? with_defaults(column, spec_[index].default_value)
                                           : column);
  }
  if (!spec_.empty()) return batch;
  std::vector<const Column*> found;
  for (const Column& column : decoded.columns) {
    if (column.rows.present_count() != 0) found.push_back(&column);
  }
  std::ranges::sort(found, {}, [](const Column* column) {
    return std::tie(column->name, column->is_feature_list, column->kind);
  });
  for (const Column* column : found) batch.columns.push_back(*column);
  return batch;
}

Batch parse_examples(std::span<const Bytes> payloads, const ParseSpec& spec) {
  SpecParser parser(spec);
  try {
    return parser.parse(payloads);
  } catch (const Error& error) {
    throw Error(error.code(), fmt::format("record {}: {}", parser.failed_row(), error.cause()),
                error.remedy());
  }
}

Tensor to_dense(const Column& column, const FeatureSpec& spec) {
  const bool is_any = spec.length == Length::Any;
  if (fault_in(spec) != nullptr || (is_any && spec.is_feature_list) || spec.kind != column.kind ||
      spec.is_feature_list != column.is_feature_list) {
    throw Error(ErrorCode::InvalidArgument,
                fmt::format("feature {} has no dense form under this spec", quote(column.name)));
  }
  if (spec.length == Length::Fixed && !spec.is_feature_list &&
      column.rows.present_count() != column.rows.size()) {
    throw Error(ErrorCode::InvalidArgument,
                fmt::format("feature {} is missing from some records", quote(column.name)),
                "give it a default");
  }
  std::size_t longest = 0;
  for (std::size_t row = 0; row < column.rows.size(); ++row) {
    longest = std::max(longest, column.rows.length(row));
  }
  const Shape item = is_any ? Shape{} : spec.shape;
  std::vector<std::int64_t> sizes{static_cast<std::int64_t>(column.rows.size())};
  std::size_t stride = item.element_count();
  if (spec.is_feature_list || spec.length != Length::Fixed) {
    const std::size_t items = spec.is_feature_list ? longest : longest / item.element_count();
    sizes.push_back(static_cast<std::int64_t>(items));
    stride *= items;
  }
  const Lists& lists = column.value_lists();
  for (std::size_t list = 0; list < lists.size(); ++list) {
    if (lists.length(list) > (spec.is_feature_list ? item.element_count() : stride)) {
      throw Error(ErrorCode::InvalidArgument,
                  fmt::format("feature {} was not parsed with this spec", quote(column.name)));
    }
  }
  sizes.insert(sizes.end(), item.sizes().begin(), item.sizes().end());
  const Shape shape(std::move(sizes));
  const Column padding = column_of(spec.default_value);
  if (column.kind == FeatureKind::Int64)
    return dense_numbers(column, column.int64s, padding.int64s, shape, stride);
  if (column.kind == FeatureKind::Float)
    return dense_numbers(column, column.floats, padding.floats, shape, stride);
  std::vector<std::string> strings(shape.element_count(),
                                   std::string(padding.value_count() == 0 ? "" : padding.bytes(0)));
  scatter_rows(column, stride, std::span(strings),
               [&](std::size_t at) { return column.bytes(at); });
  return Tensor::of_strings(std::move(strings), shape);
}

}  // namespace tfkeep

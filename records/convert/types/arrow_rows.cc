#include "records/convert/types/arrow_rows.h"

#include <fmt/core.h>

#include <tfkeep/cast.h>

#include <algorithm>
#include <charconv>
#include <deque>

#include "base/text.h"

namespace tfkeep::records {
namespace {

bool bit_at(const void* bits, std::int64_t index) {
  return (static_cast<const std::uint8_t*>(bits)[index / 8] >> index % 8 & 1) != 0;
}

template <class Value>
Value item_at(const void* items, std::int64_t index) {
  return load<Value>(static_cast<const Value*>(items) + index);
}

std::int64_t offset_at(const ArrowArray& array, bool is_large, std::int64_t index) {
  return is_large ? item_at<std::int64_t>(array.buffers[1], index)
                  : item_at<std::int32_t>(array.buffers[1], index);
}

/// The numbers after the colon of a format such as "d:38,10".
std::vector<std::int64_t> parameters_of(std::string_view format) {
  std::vector<std::int64_t> numbers;
  for (const char* at = format.data() + format.find(':'); at != format.end();) {
    at = std::from_chars(at + 1, format.end(), numbers.emplace_back()).ptr;
  }
  return numbers;
}

std::optional<DType> dtype_of_format(std::string_view format) {
  constexpr DType dtypes[] = {DType::Int8,    DType::UInt8,   DType::Int16,  DType::UInt16,
                              DType::Int32,   DType::UInt32,  DType::Int64,  DType::UInt64,
                              DType::Float16, DType::Float32, DType::Float64};
  if (format == "tdD" || format == "tts" || format == "ttm") return DType::Int32;
  if (format.starts_with('t') && !format.starts_with("ti")) return DType::Int64;
  const std::size_t place = std::string_view("cCsSiIlLefg").find(format);
  return format.size() == 1 && place != std::string_view::npos ? std::optional(dtypes[place])
                                                               : std::nullopt;
}

std::optional<FeatureKind> kind_of_format(std::string_view format) {
  if (format == "n" || format == "g") return std::nullopt;
  if (const std::optional<DType> dtype = dtype_of_format(format))
    return dtype_kind(*dtype) == DTypeKind::Float ? FeatureKind::Float : FeatureKind::Int64;
  return format == "b" ? FeatureKind::Int64 : FeatureKind::Bytes;
}

/// Those items as a vector, with zero where there is none.
Tensor gather(const ArrowArray& array, DType dtype, std::span<const std::int64_t> places) {
  Tensor values = Tensor::uninitialized(dtype, {std::ssize(places)});
  const auto copy = [&]<class Word>(Word) {
    std::byte* out = values.mutable_bytes().data();
    for (const std::int64_t place : places) {
      store(std::exchange(out, out + sizeof(Word)),
            place < 0 ? Word{} : item_at<Word>(array.buffers[1], place));
    }
  };
  const std::size_t size = dtype_size(dtype);
  size == 8   ? copy(std::uint64_t{})
  : size == 4 ? copy(std::uint32_t{})
  : size == 2 ? copy(std::uint16_t{})
              : copy(std::uint8_t{});
  return values;
}

/// Where the items of a list start and end. `width` is that of a fixed-size list, or negative.
std::pair<std::int64_t, std::int64_t> items_of_list(const ArrowArray& array,
                                                    std::string_view format, std::int64_t width,
                                                    std::int64_t place) {
  if (width >= 0) return {place * width, (place + 1) * width};
  const bool is_large = format.back() == 'L';
  const std::int64_t first = offset_at(array, is_large, place);
  if (format[1] != 'v') return {first, offset_at(array, is_large, place + 1)};
  const void* const sizes = array.buffers[2];
  return {first, first + (is_large ? item_at<std::int64_t>(sizes, place)
                                   : item_at<std::int32_t>(sizes, place))};
}

/// Turns places in a run-end encoded array into the numbers of their runs.
void find_runs(const ArrowSchema& schema, const ArrowArray& ends, std::span<std::int64_t> places) {
  const auto search = [&]<class End>(End) {
    const End* const first = static_cast<const End*>(ends.buffers[1]) + ends.offset;
    for (std::int64_t& place : places) {
      if (place >= 0) place = std::upper_bound(first, first + ends.length, place) - first;
    }
  };
  if (schema.format[0] == 's') return search(std::int16_t{});
  schema.format[0] == 'i' ? search(std::int32_t{}) : search(std::int64_t{});
}

/// A two's-complement integer of any width, over ten to the `scale`.
std::string decimal_text(Bytes number, std::int64_t scale) {
  const bool negative = number.back() >= std::byte{0x80};
  std::vector<std::uint32_t> words(number.size() / 4);
  std::uint64_t carry = negative ? 1 : 0;
  for (std::size_t index = 0; index < words.size(); ++index, carry >>= 32) {
    carry += load<std::uint32_t>(&number[index * 4]) ^ (negative ? ~0U : 0U);
    words[index] = static_cast<std::uint32_t>(carry);
  }
  std::string text(static_cast<std::size_t>(std::max<std::int64_t>(-scale, 0)), '0');
  for (std::int64_t place = 0; !words.empty() || place <= scale; ++place) {
    if (place == scale && scale > 0) text += '.';
    std::uint64_t rest = 0;
    for (auto word = words.rbegin(); word != words.rend(); ++word, rest %= 10) {
      rest = rest << 32 | *word;
      *word = static_cast<std::uint32_t>(rest / 10);
    }
    text += static_cast<char>('0' + rest);
    while (!words.empty() && words.back() == 0) words.pop_back();
  }
  if (negative) text += '-';
  return {text.rbegin(), text.rend()};
}

std::string_view bytes_at(const ArrowArray& array, char format, std::int64_t place) {
  if (format != 'v') {
    const char* const data = static_cast<const char*>(array.buffers[2]);
    return {data + offset_at(array, format < 'a', place),
            data + offset_at(array, format < 'a', place + 1)};
  }
  const char* const view = static_cast<const char*>(array.buffers[1]) + place * 16;
  const auto size = load<std::uint32_t>(view);
  if (size <= 12) return {view + 4, size};
  return {static_cast<const char*>(array.buffers[2 + load<std::int32_t>(view + 8)]) +
              load<std::int32_t>(view + 12),
          size};
}

std::string name_below(const std::string& parent, const ArrowSchema& field) {
  return parent.empty() ? field.name : parent + "/" + field.name;
}

[[noreturn]] void refuse_column(std::string_view name, std::string_view fault) {
  throw Error(ErrorCode::Unsupported, fmt::format("column {} {}", quote(name), fault),
              "leave it out with --drop");
}

}  // namespace

void ArrowRows::build(const ArrowSchema& schema, const ArrowArray& batch, std::uint64_t first_row,
                      const std::optional<RangeColumn>& range) {
  builder_.start(static_cast<std::size_t>(batch.length), first_row);
  Places places;
  for (std::int64_t row = 0; row < batch.length; ++row) places.push_back(row);
  next_column_ = 0;
  if (range) {
    std::vector<std::uint64_t> values;  // Unsigned, so that no range can overflow.
    for (std::uint64_t row = first_row - 1; std::ssize(values) < batch.length; ++row) {
      values.push_back(static_cast<std::uint64_t>(range->start) +
                       row * static_cast<std::uint64_t>(range->step));
    }
    const void* buffers[] = {nullptr, values.data()};
    add(range->name, {.format = "l"}, {.length = batch.length, .n_buffers = 2, .buffers = buffers},
        places);
  }
  add("", schema, batch, std::move(places));
  builder_.finish();
}

void ArrowRows::add(const std::string& name, const ArrowSchema& schema, const ArrowArray& array,
                    Places places) {
  const std::string_view format = schema.format;
  const void* const validity =
      array.null_count != 0 && array.n_buffers != 0 ? array.buffers[0] : nullptr;
  for (std::int64_t& place : places) {
    if (place < 0) continue;
    place += array.offset;
    place |= -static_cast<std::int64_t>(format == "n" ||
                                        (validity != nullptr && !bit_at(validity, place)));
  }
  if (schema.dictionary != nullptr) {
    const Tensor keys = cast(gather(array, *dtype_of_format(format), places), DType::Int64);
    const std::span<const std::int64_t> key_of = keys.values<std::int64_t>();
    for (std::size_t at = 0; at < places.size(); ++at)
      places[at] = places[at] < 0 ? -1 : key_of[at];
    add(name, *schema.dictionary, *array.dictionary, std::move(places));
  } else if (format == "+s") {
    for (std::int64_t field = 0; field < schema.n_children; ++field) {
      add(name_below(name, *schema.children[field]), *schema.children[field],
          *array.children[field], places);
    }
  } else if (format == "+r") {
    find_runs(*schema.children[0], *array.children[0], places);
    add(name, *schema.children[1], *array.children[1], std::move(places));
  } else if (format.starts_with("+v") || format == "+l" || format == "+L" || format == "+m" ||
             format.starts_with("+w:")) {
    const std::int64_t width = format[1] == 'w' ? parameters_of(format)[0] : -1;
    Lists& lists = levels_.emplace_back();
    Places items;
    for (const std::int64_t place : places) {
      if (place >= 0) {
        const auto [first, end] = items_of_list(array, format, width, place);
        for (std::int64_t item = first; item < end; ++item) items.push_back(item);
      }
      lists.push_back(items.size(), place >= 0);
    }
    add(name, *schema.children[0], *array.children[0], std::move(items));
    levels_.pop_back();
  } else {
    add_values(name, schema, array, places);
  }
}

void ArrowRows::add_values(const std::string& name, const ArrowSchema& schema,
                           const ArrowArray& array, Places& places) {
  if (next_column_ == columns_.size()) {
    const auto kind = kinds_ == Kinds::FromTypes ? kind_of_format(schema.format) : std::nullopt;
    if (columns_.emplace_back(builder_.add_column(name, levels_.size() == 2, kind))) {
      if (!names_.insert(name).second) refuse_column(name, "appears twice");
      if (levels_.size() > 2)
        refuse_column(name, "nests more than two lists, and a feature list nests two");
    }
  }
  const std::optional<std::size_t> kept_column = columns_[next_column_++];
  if (!kept_column) return;
  const std::size_t index = *kept_column;
  Column& column = builder_.column(index);
  std::size_t kept = 0;
  if (levels_.empty()) {
    for (const std::int64_t place : places) {
      places[kept] = place;
      kept += place >= 0 ? 1 : 0;
      column.rows.push_back(kept, place >= 0);
    }
    places.resize(kept);
  } else {
    column.rows = levels_[0];
    if (column.is_feature_list) column.steps = levels_[1];
    for (std::size_t at = 0; at < places.size(); ++at) {
      if (places[at] >= 0) continue;
      builder_.reject(
          builder_.row_of_value(index, at),
          fmt::format("column {} has a null in a list, which no feature can hold", quote(name)),
          "leave it out with --drop");
    }
  }
  builder_.observe(index, column.is_feature_list ? formats::trait::nested : formats::trait::flat,
                   0);
  fill(index, schema.format, array, places);
}

void ArrowRows::fill(std::size_t index, std::string_view format, const ArrowArray& array,
                     const Places& places) {
  if (const std::optional<DType> dtype = dtype_of_format(format))
    return builder_.fill(index, gather(array, *dtype, places));
  const bool has_parameters = format.starts_with("d:") || format.starts_with("w:");
  const bool is_bytes = format == "u" || format == "U" || format == "z" || format == "Z" ||
                        format == "vu" || format == "vz";
  if (!has_parameters && !is_bytes && format != "b" && format != "n") {
    refuse_column(builder_.column(index).name,
                  fmt::format("has the Arrow type {}, which no feature can hold", quote(format)));
  }
  const std::vector<std::int64_t> parameters =
      has_parameters ? parameters_of(format) : std::vector<std::int64_t>{0};
  const std::int64_t width = format[0] != 'd'        ? parameters[0]
                             : parameters.size() > 2 ? parameters[2] / 8
                                                     : 16;
  std::deque<std::string> decimals;
  texts_.clear();
  for (const std::int64_t place : places) {
    if (place < 0) {  // In a row that has been rejected.
      texts_.push_back({"false", TextValue::Form::Boolean});
    } else if (is_bytes) {
      texts_.push_back({bytes_at(array, format[0], place), TextValue::Form::String});
    } else if (format == "b") {
      texts_.push_back(
          {bit_at(array.buffers[1], place) ? "true" : "false", TextValue::Form::Boolean});
    } else {
      const std::string_view item(static_cast<const char*>(array.buffers[1]) + place * width,
                                  static_cast<std::size_t>(width));
      texts_.push_back({format[0] == 'w'
                            ? item
                            : decimals.emplace_back(decimal_text(bytes_of(item), parameters[1])),
                        TextValue::Form::String});
    }
  }
  if (is_bytes && !builder_.forced_kind(index)) builder_.observe(index, formats::trait::text, 0);
  if (format == "b" && !builder_.forced_kind(index))
    builder_.observe(index, formats::trait::integer, 0);
  builder_.fill(index, texts_);
}

void ArrowNotes::add(const ArrowSchema& schema, const std::string& name) {
  if (schema.dictionary != nullptr) return add(*schema.dictionary, name);
  const std::string_view format = schema.format;
  for (const ArrowSchema* child :
       std::span(schema.children, static_cast<std::size_t>(schema.n_children))) {
    add(*child, format == "+s" ? name_below(name, *child) : name);
  }
  if (schema.n_children != 0 || !filter_.keeps(name)) return;
  if (format.starts_with("d:")) {
    notes_.insert(fmt::format(
        "column {} is a decimal, kept exactly as text unless --type says otherwise", quote(name)));
  } else if (format.starts_with('t') && dtype_of_format(format)) {
    constexpr std::string_view units[] = {"days", "seconds", "milliseconds", "microseconds",
                                          "nanoseconds"};
    const std::string_view start = format[1] == 't'   ? " since midnight"
                                   : format[1] == 'D' ? ""
                                                      : " since 1970";
    const std::string unit =
        std::string(units[std::string_view("Dsmun").find(format[2])]).append(start);
    if (const std::string& first = units_.try_emplace(name, unit).first->second; first != unit) {
      throw Error(
          ErrorCode::WrongKind,
          fmt::format("column {} counts {}, but in an earlier file {}", quote(name), unit, first),
          "save the files with one unit, or leave it out with --drop");
    }
    notes_.insert(fmt::format("column {} counts {}", quote(name), unit));
  }
}

}  // namespace tfkeep::records

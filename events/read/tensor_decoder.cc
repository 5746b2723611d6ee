#include <fmt/core.h>
#include <tfkeep/cast.h>

#include <algorithm>
#include <vector>

#include "events/read/event_decoder.h"

namespace tfkeep {
using namespace events;

namespace {

using Wire = protozero::pbf_wire_type;

// One listed value fills any shape, so the file's size does not bound such a tensor's.
constexpr std::uint64_t most_repeats = std::uint64_t{1} << 20;

namespace image {
constexpr field::Number height = 1, width = 2, file = 4;
}
namespace audio_field {
constexpr field::Number file = 4;
}
namespace histogram {
constexpr field::Number least = 1, greatest = 2, limits = 6, counts = 7;
}

/// Where a TensorProto lists elements of a dtype that it does not hold as raw bytes.
struct List {
  field::Number number;
  Wire wire;
};

List list_of(DType dtype) {
  constexpr std::pair<DType, List> lists[] = {
      {DType::Float32, {5, Wire::fixed32}},   {DType::Float64, {6, Wire::fixed64}},
      {DType::Complex64, {9, Wire::fixed32}}, {DType::Int64, {10, Wire::varint}},
      {DType::Bool, {11, Wire::varint}},      {DType::Complex128, {12, Wire::fixed64}},
      {DType::Float16, {13, Wire::varint}},   {DType::BFloat16, {13, Wire::varint}},
      {DType::UInt32, {16, Wire::varint}},    {DType::UInt64, {17, Wire::varint}}};
  for (const auto& [listed, list] : lists) {
    if (listed == dtype) return list;
  }
  constexpr List float8s{18, Wire::length_delimited}, small_integers{7, Wire::varint};
  return dtype_kind(dtype) == DTypeKind::Float ? float8s : small_integers;
}

/// The raw elements of a list, packed or not. Each varint gives `size` bytes.
std::string listed_bytes(std::string_view message, List list, std::size_t size) {
  std::string bytes;
  const auto add = [&](std::uint64_t bits, std::size_t count) {
    bytes.append(reinterpret_cast<const char*>(&bits), count);
  };
  for (auto reader = reader_of(message); reader.next(list.number);) {
    if (reader.wire_type() == Wire::length_delimited && list.wire == Wire::varint) {
      for (const std::uint64_t bits : reader.get_packed_uint64()) add(bits, size);
    } else if (reader.wire_type() == Wire::length_delimited) {
      bytes += view_of(reader);
    } else if (reader.wire_type() != list.wire) {
      reader.skip();
    } else if (list.wire == Wire::varint) {
      add(reader.get_uint64(), size);
    } else if (list.wire == Wire::fixed32) {
      add(reader.get_fixed32(), 4);
    } else {
      add(reader.get_fixed64(), 8);
    }
  }
  return bytes;
}

/// PyTorch lists the float32 bits of a 16-bit float. Those of any but 0 are too wide for 16 bits,
/// with or without a sign.
bool lists_float32_bits(std::string_view listed) {
  for (std::size_t at = 0; at + sizeof(std::int32_t) <= listed.size(); at += sizeof(std::int32_t)) {
    const auto bits = load<std::int32_t>(listed.data() + at);
    if (bits < INT16_MIN || bits > UINT16_MAX) return true;
  }
  return false;
}

/// The raw elements of a tensor that lists them.
std::string listed_elements(std::string_view message, DType dtype) {
  if (dtype == DType::Float16 || dtype == DType::BFloat16) {
    const std::string wide = listed_bytes(message, list_of(dtype), sizeof(float));
    if (lists_float32_bits(wide)) {
      const auto count = static_cast<std::int64_t>(wide.size() / sizeof(float));
      Tensor floats = Tensor::uninitialized(DType::Float32, Shape{count});
      std::ranges::copy(bytes_of(wide), floats.mutable_bytes().begin());
      return std::string(text_of(cast(floats, dtype).bytes()));
    }
  }
  std::string bytes = listed_bytes(message, list_of(dtype), dtype_size(dtype));
  // PyTorch puts these in the list for uint32.
  if (bytes.empty() && dtype == DType::UInt8)
    return listed_bytes(message, list_of(DType::UInt32), 1);
  return bytes;
}

Shape shape_of(std::string_view tensor) {
  std::vector<std::int64_t> sizes;
  for_each_field(field_of(tensor, field::tensor::shape), field::tensor::shape_axis,
                 [&](auto axis) { sizes.push_back(integer_of(axis, field::tensor::axis_size)); });
  try {
    return Shape(std::move(sizes));
  } catch (const Error& error) {
    throw Error(ErrorCode::Corrupt, error.cause());
  }
}

/// Checks that `count` stored elements, of `size` bytes in all, can give a tensor of `shape`.
void check_count(const Shape& shape, std::size_t count, std::size_t size, bool pads) {
  const std::uint64_t needed = shape.element_count();
  if (count == needed) return;
  if ((count > 1 && !pads) || count > needed) {
    throw Error(ErrorCode::Corrupt,
                fmt::format("a tensor of shape {} has {} elements", shape.to_string(), count));
  }
  if (needed > most_repeats / std::max<std::size_t>(size / 16, 1)) {
    throw Error(ErrorCode::Unsupported,
                fmt::format("a tensor repeats one value to fill the shape {}", shape.to_string()));
  }
}

Tensor decode_strings(std::string_view message, const Shape& shape, bool pads) {
  std::vector<std::string> strings;
  for_each_field(message, field::tensor::strings, [&](auto text) { strings.emplace_back(text); });
  // PyTorch gives its images no shape.
  if (shape.rank() == 0 && strings.size() > 1) return Tensor::of_strings(std::move(strings));
  const std::string filler = strings.empty() ? "" : strings.back();
  check_count(shape, strings.size(), filler.size(), pads);
  strings.resize(shape.element_count(), filler);
  return Tensor::of_strings(std::move(strings), shape);
}

Tensor decode_numbers(std::string_view message, DType dtype, const Shape& shape, bool pads) {
  const std::size_t size = dtype_size(dtype);
  std::string_view bytes = field_of(message, field::tensor::content);
  const std::string listed = bytes.empty() ? listed_elements(message, dtype) : "";
  if (bytes.empty()) bytes = listed;
  if (bytes.size() % size != 0) {
    throw Error(ErrorCode::Corrupt, "a tensor ends inside one of its elements");
  }
  check_count(shape, bytes.size() / size, size, pads);
  Tensor tensor = Tensor::zeros(dtype, shape);
  const MutableBytes target = tensor.mutable_bytes();
  std::ranges::copy(bytes_of(bytes), target.begin());
  for (std::size_t at = bytes.size(); at < target.size() && !bytes.empty(); at += size) {
    std::memcpy(target.data() + at, &bytes[bytes.size() - size], size);
  }
  return tensor;
}

std::vector<double> doubles_of(std::string_view message, field::Number number) {
  const std::string bytes = listed_bytes(message, {number, Wire::fixed64}, sizeof(double));
  std::vector<double> values;
  for (std::size_t at = 0; at + sizeof(double) <= bytes.size(); at += sizeof(double)) {
    values.push_back(load<double>(bytes.data() + at));
  }
  return values;
}

/// As TensorBoard upgrades it: no empty buckets at the ends, and the extremes as the outer edges.
Tensor decode_histogram(std::string_view message) {
  const std::vector<double> limits = doubles_of(message, histogram::limits);
  const std::vector<double> counts = doubles_of(message, histogram::counts);
  if (limits.size() != counts.size()) {
    throw Error(ErrorCode::Corrupt, "a histogram's limits and counts do not pair up");
  }
  const auto extreme = [&](field::Number number) {
    const std::vector<double> values = doubles_of(message, number);
    return values.empty() ? 0 : values.back();
  };
  std::size_t begin = 0;
  std::size_t end = counts.size();
  while (begin < end && counts[begin] == 0) ++begin;
  while (begin < end && counts[end - 1] == 0) --end;
  std::vector<double> rows;
  for (std::size_t i = begin; i < end; ++i) {
    rows.insert(rows.end(), {i == begin ? extreme(histogram::least) : limits[i - 1],
                             i + 1 == end ? extreme(histogram::greatest) : limits[i], counts[i]});
  }
  return Tensor::copy_of(rows, Shape{static_cast<std::int64_t>(end - begin), 3});
}

}  // namespace

Tensor events::decode_tensor(std::string_view message, bool pads) {
  return decoding("a tensor", [&] {
    const std::int64_t number = integer_of(message, field::tensor::dtype);
    const std::optional<DType> dtype = dtype_from_number(number);
    if (!dtype || *dtype == DType::Variant) {
      throw Error(ErrorCode::Unsupported, fmt::format("a tensor has dtype number {}", number));
    }
    return *dtype == DType::String ? decode_strings(message, shape_of(message), pads)
                                   : decode_numbers(message, *dtype, shape_of(message), pads);
  });
}

Tensor LogValue::tensor() const {
  return decoding("a summary", [&] {
    switch (form) {
      case Form::Number:
        return Tensor::scalar(static_cast<float>(value));
      case Form::Tensor:
        return decode_tensor(content);
      case Form::Image:
        return Tensor::of_strings({std::to_string(integer_of(content, image::width)),
                                   std::to_string(integer_of(content, image::height)),
                                   std::string(field_of(content, image::file))});
      case Form::Histogram:
        return decode_histogram(content);
      case Form::Audio:
        return Tensor::of_strings({std::string(field_of(content, audio_field::file)), ""},
                                  Shape{1, 2});
      case Form::Graph:
        return Tensor::scalar(std::string(content));
      case Form::None:
        break;
    }
    return Tensor();
  });
}

}  // namespace tfkeep

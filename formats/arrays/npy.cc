#include "formats/arrays/npy.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <numeric>
#include <utility>
#include <vector>

#include "base/buffer.h"
#include "base/text.h"
#include "formats/arrays/strided.h"

namespace tfkeep::formats {
namespace {

// NumPy itself refuses more than 10,000 bytes.
constexpr std::size_t longest_npy_header = std::size_t{16} << 10;

constexpr std::pair<DType, std::string_view> type_codes[] = {
    {DType::Bool, "b1"},      {DType::Int8, "i1"},       {DType::Int16, "i2"},
    {DType::Int32, "i4"},     {DType::Int64, "i8"},      {DType::UInt8, "u1"},
    {DType::UInt16, "u2"},    {DType::UInt32, "u4"},     {DType::UInt64, "u8"},
    {DType::Float16, "f2"},   {DType::Float32, "f4"},    {DType::Float64, "f8"},
    {DType::Complex64, "c8"}, {DType::Complex128, "c16"}};

[[noreturn]] void malformed() {
  throw Error(ErrorCode::Corrupt, "the array's header is damaged", "copy the file again");
}

/// The header is a Python dict. This is its text from the value of `key` on.
std::string_view value_of(std::string_view dict, std::string_view key) {
  std::size_t at = dict.find(key);
  if (at != std::string_view::npos) at = dict.find_first_not_of("'\": ", at + key.size());
  if (at == std::string_view::npos) malformed();
  return dict.substr(at);
}

Shape parse_shape(std::string_view text) {
  if (!text.starts_with('(')) malformed();
  std::vector<std::int64_t> sizes;
  for (text.remove_prefix(1); !text.starts_with(')');) {
    const auto [end, fault] =
        std::from_chars(text.data(), text.data() + text.size(), sizes.emplace_back());
    text.remove_prefix(static_cast<std::size_t>(end - text.data()));
    text.remove_prefix(std::min(text.find_first_not_of("L, "), text.size()));  // Python 2 wrote 3L.
    if (fault != std::errc{}) malformed();
  }
  return Shape(std::move(sizes));
}

std::string utf8_of(std::string_view utf32, bool big_endian) {
  std::string text;
  for (std::size_t at = 0; at < utf32.size(); at += 4) {
    auto point = load<std::uint32_t>(&utf32[at]);
    if (big_endian) point = __builtin_bswap32(point);
    // The first byte starts with a 1 for each byte of the character, and each other carries 6 bits.
    const int extra = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    const int leading_ones = extra == 0 ? 0 : 0xff80 >> extra;
    text += static_cast<char>(leading_ones | (point >> (6 * extra)));
    for (int next = extra; next-- > 0;)
      text += static_cast<char>(0x80 | ((point >> (6 * next)) & 0x3f));
  }
  return text;
}

/// Elements of a fixed width, padded with zeros.
class PaddedStrings final : public PieceReader {
 public:
  PaddedStrings(const NpyHeader& header, std::unique_ptr<PieceReader> bytes)
      : header_(header), bytes_(std::move(bytes)) {}

  void read(std::uint64_t first, const Tensor& target) override {
    const std::size_t width = header_.item_size;
    const Buffer stored(target.element_count() * width);
    bytes_->read(first * width,
                 Tensor::view_of_bytes(DType::UInt8, {std::ssize(stored.bytes())}, stored.bytes()));
    std::size_t at = 0;
    for (std::string& element : target.mutable_strings()) {
      const std::string_view padded =
          text_of(stored.bytes().subspan(std::exchange(at, at + width), width));
      element = header_.kind == 'U' ? utf8_of(padded, header_.big_endian) : std::string(padded);
      element.erase(element.find_last_not_of('\0') + 1);
    }
  }
  void verify() override { bytes_->verify(); }

 private:
  const NpyHeader& header_;
  std::unique_ptr<PieceReader> bytes_;
};

}  // namespace

void NpyHeader::parse_descr(std::string_view text) {
  const auto unsupported = [&](std::string_view name, const std::string& cause,
                               const char* remedy) {
    unreadable = {std::string(name), Error(ErrorCode::Unsupported, cause, remedy)};
  };
  if (text.starts_with('[')) {
    return unsupported("records", "it is an array of records",
                       "save each field as an array of its own");
  }
  const std::string_view descr = text.substr(0, text.find_first_of("'\""));
  if (descr.size() < 2) malformed();
  const std::string_view code = descr.substr(1);
  big_endian = descr[0] == '>';
  kind = code[0];
  const auto* known =
      std::ranges::find(type_codes, code, &std::pair<DType, std::string_view>::second);
  if (known != std::end(type_codes)) {
    dtype = known->first;
    item_size = dtype_size(dtype);
  } else if (kind == 'S' || kind == 'U') {
    std::uint32_t length = 0;
    std::from_chars(code.data() + 1, code.data() + code.size(), length);
    if (length == 0) malformed();
    dtype = DType::String;
    item_size = std::size_t{length} * (kind == 'U' ? 4 : 1);
  } else if (kind == 'O') {
    unsupported("object", "it holds pickled Python objects",
                "save it with a number or string dtype");
  } else {
    unsupported(
        descr, "its dtype, " + quote(descr) + ", has no counterpart in TensorFlow",
        kind == 'V'
            ? "NumPy saves bfloat16 and float8 this way, without saying which: save it as float32"
            : "save it with a number or string dtype");
  }
}

NpyHeader NpyHeader::read(const std::function<std::string(std::size_t)>& head, std::uint64_t size) {
  const std::string start = head(12);
  if (start.size() < 12 || !start.starts_with(npy_magic))
    throw Error(ErrorCode::WrongKind, "this is not a NumPy array", "save it with numpy.save");
  // After the magic come two bytes of version, and the size of the dict: 16 bits in version 1.
  const bool is_version_1 = start[6] == 1;
  const std::size_t lead = is_version_1 ? 10 : 12;
  const std::size_t length =
      lead + (is_version_1 ? load<std::uint16_t>(&start[8]) : load<std::uint32_t>(&start[8]));
  if (length > size) malformed();
  if (length > longest_npy_header) {
    throw Error(ErrorCode::Unsupported,
                fmt::format("its header of {} is past the limit of {}", byte_size(length),
                            byte_size(longest_npy_header)),
                "if it is an array of records, save each field as an array of its own");
  }

  NpyHeader header{head(length)};
  const std::string_view dict = std::string_view(header.bytes).substr(lead);
  header.parse_descr(value_of(dict, "descr"));
  header.shape = parse_shape(value_of(dict, "shape"));
  if (header.unreadable) return header;
  const std::string_view order = value_of(dict, "fortran_order");
  if (!order.starts_with("True") && !order.starts_with("False")) malformed();
  header.fortran_order = order.starts_with("True");
  const std::uint64_t room = size - length;
  if (room % header.item_size != 0 || room / header.item_size != header.shape.element_count()) {
    const bool cut = room / header.item_size < header.shape.element_count();
    throw Error(
        cut ? ErrorCode::Truncated : ErrorCode::Corrupt,
        fmt::format("{} of data do not make {} {}", counted(room, "byte"), dtype_name(header.dtype),
                    header.shape.to_string()),
        cut ? "copy the file again" : "save one array to a file, or several with numpy.savez");
  }
  return header;
}

std::unique_ptr<PieceReader> npy_elements(const NpyHeader& header, StoredRange data) {
  const bool is_text = header.dtype == DType::String;
  data.big_endian = header.big_endian && !is_text;
  std::unique_ptr<PieceReader> elements;
  if (header.fortran_order && header.shape.rank() > 1) {
    std::vector<std::size_t> reversed(header.shape.rank());
    std::iota(reversed.rbegin(), reversed.rend(), 0);
    std::vector<std::int64_t> stored = transposed(header.shape, reversed).sizes();
    if (is_text) {  // Its bytes are one more axis, which stays the last.
      reversed.push_back(stored.size());
      stored.push_back(static_cast<std::int64_t>(header.item_size));
    }
    elements = transposed_piece([data] { return piece_in_file(data); },
                                is_text ? DType::UInt8 : header.dtype, Shape(stored), reversed);
  } else {
    elements = piece_in_file(std::move(data));
  }
  if (!is_text) return elements;
  return std::make_unique<PaddedStrings>(header, std::move(elements));
}

std::optional<std::string> npy_descr(DType dtype) {
  const auto* known =
      std::ranges::find(type_codes, dtype, &std::pair<DType, std::string_view>::first);
  if (known == std::end(type_codes)) return std::nullopt;
  return (dtype_size(dtype) == 1 ? "|" : "<") + std::string(known->second);
}

std::string npy_header(std::string_view descr, const Shape& shape) {
  constexpr std::size_t lead = 10;
  constexpr std::size_t alignment = 64;
  std::string dict =
      fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': ({}{}), }}", descr,
                  fmt::join(shape.sizes(), ", "), shape.rank() == 1 ? "," : "");
  dict.append(alignment - 1 - (lead + dict.size()) % alignment, ' ') += '\n';
  std::string header(npy_magic);
  header += {'\1', '\0', static_cast<char>(dict.size()), static_cast<char>(dict.size() >> 8)};
  return header + dict;
}

}  // namespace tfkeep::formats

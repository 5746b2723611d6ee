#include "tensor_bundle/string_coding.h"

#include <algorithm>
#include <limits>
#include <protozero/varint.hpp>
#include <string>
#include <vector>

namespace tfkeep {
namespace {

template <class Number>
std::string fixed_width(Number number, bool big_endian = false) {
  std::string bytes(sizeof number, '\0');
  store(bytes.data(), number);
  if (big_endian) std::reverse(bytes.begin(), bytes.end());
  return bytes;
}

std::string checksummed_length(std::uint64_t length, bool big_endian) {
  return length > std::numeric_limits<std::uint32_t>::max()
             ? fixed_width(length, big_endian)
             : fixed_width(static_cast<std::uint32_t>(length), big_endian);
}

void append_varint(std::string& out, std::uint64_t number) {
  protozero::write_varint(std::back_inserter(out), number);
}

/// A running checksum, of which a copy is stored now and then, and then counts towards it too.
struct RunningCrc {
  void add(std::string_view bytes) { value = crc32c(bytes_of(bytes), value); }
  std::string seal(bool big_endian = false) {
    std::string stored = fixed_width(mask(value), big_endian);
    add(stored);
    return stored;
  }
  std::uint32_t value = 0;
};

/// Throws protozero::exception past the end.
struct Cursor {
  std::uint64_t varint() { return protozero::decode_varint(&at, end); }
  std::string_view take(std::uint64_t size) {
    if (size > static_cast<std::uint64_t>(end - at)) throw protozero::end_of_buffer_exception();
    at += size;
    return {at - size, size};
  }
  const char* at;
  const char* end;
};

bool decode_variants(Cursor& cursor, std::span<std::string> elements, RunningCrc& crc) {
  for (std::string& element : elements) {
    element = cursor.take(cursor.varint());
    crc.add(fixed_width<std::uint64_t>(element.size()));
    crc.add(element);
    if (cursor.take(4) != crc.seal()) return false;
  }
  return true;
}

bool decode_plain_strings(Cursor& cursor, bool big_endian, std::span<std::string> elements,
                          RunningCrc& crc) {
  std::vector<std::uint64_t> lengths(elements.size());
  for (std::uint64_t& length : lengths)
    crc.add(checksummed_length(length = cursor.varint(), big_endian));
  if (cursor.take(4) != crc.seal(big_endian)) return false;
  crc.add({cursor.at, cursor.end});
  for (std::size_t index = 0; index < elements.size(); ++index)
    elements[index] = cursor.take(lengths[index]);
  return true;
}

}  // namespace

MaskedCrc encode_strings(const Tensor& tensor, const std::function<void(Bytes)>& write) {
  RunningCrc crc;
  const bool variants = tensor.dtype() == DType::Variant;
  std::string lengths;
  if (!variants) {
    for (const std::string& element : tensor.strings()) {
      append_varint(lengths, element.size());
      crc.add(checksummed_length(element.size(), false));
    }
    write(bytes_of(lengths + crc.seal()));
  }
  for (const std::string& element : tensor.strings()) {
    if (variants) {
      lengths.clear();
      append_varint(lengths, element.size());
      write(bytes_of(lengths));
      crc.add(fixed_width<std::uint64_t>(element.size()));
    }
    write(bytes_of(element));
    crc.add(element);
    if (variants) write(bytes_of(crc.seal()));
  }
  return mask(crc.value);
}

std::optional<MaskedCrc> decode_strings(std::string_view stored, bool big_endian,
                                        const Tensor& target) {
  Cursor cursor{stored.data(), stored.data() + stored.size()};
  RunningCrc crc;
  try {
    const bool sound =
        target.dtype() == DType::Variant
            ? decode_variants(cursor, target.mutable_strings(), crc)
            : decode_plain_strings(cursor, big_endian, target.mutable_strings(), crc);
    if (sound && cursor.at == cursor.end) return mask(crc.value);
    return std::nullopt;
  } catch (const protozero::exception&) {
    return std::nullopt;
  }
}

}  // namespace tfkeep

#include "tensor_bundle/bundle/entry_fields.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "base/text.h"
#include "formats/arrays/file_piece.h"
#include "formats/arrays/shard_files.h"

namespace tfkeep::tensor_bundle {
namespace {

constexpr int format_version = 1;

// TensorFlow's OrderedCode, whose keys sort as the numbers in them do.

/// A byte for the size, and then the big-endian bytes.
void append_unsigned(std::string& key, std::uint64_t number) {
  const int size = (static_cast<int>(std::bit_width(number)) + 7) / 8;
  key += static_cast<char>(size);
  for (int byte = size; byte-- > 0;) key += static_cast<char>(number >> (8 * byte));
}

/// Big-endian, with as many leading bits inverted as there are bytes.
void append_signed(std::string& key, std::int64_t number) {
  const auto magnitude = static_cast<std::uint64_t>(number < 0 ? ~number : number);
  const int size = static_cast<int>(std::bit_width(magnitude)) / 7 + 1;
  const unsigned inverted = 0xffff0000U >> size;  // The top `size` bits of the first two bytes.
  for (int byte = 0; byte < size; ++byte) {
    const std::int64_t bits = number >> std::min(63, 8 * (size - 1 - byte));
    key += static_cast<char>(bits ^ (byte < 2 ? inverted >> (8 - 8 * byte) : 0));
  }
}

}  // namespace

TensorInfo tensor_in_entry(const Path& file, std::string_view name, std::int32_t dtype,
                           const proto::TensorShape& shape) {
  if (const auto known = dtype_from_number(dtype))
    return TensorInfo::numeric(std::string(name), *known, shape_in_entry(shape));
  return TensorInfo::listed_only(
      std::string(name), shape_in_entry(shape), 0,
      formats::foreign_dtype(file, name, fmt::format("number {}", dtype)));
}

Shape shape_in_entry(const proto::TensorShape& message) {
  if (message.unknown_rank()) throw Error(ErrorCode::Corrupt, "its rank is unknown");
  std::vector<std::int64_t> sizes;
  sizes.reserve(message.axes_size());
  for (const auto& axis : message.axes()) sizes.push_back(axis.size());
  return Shape(std::move(sizes));
}

Slice slice_in_entry(const proto::TensorSlice& message, const Shape& whole) {
  std::vector<std::int64_t> start;
  std::vector<std::int64_t> sizes;
  for (const auto& extent : message.extents()) {
    const bool all = !extent.has_length() && start.size() < whole.rank();
    sizes.push_back(all ? whole[start.size()] : extent.length());
    start.push_back(extent.start());
  }
  Slice slice{std::move(start), Shape(std::move(sizes))};
  if (!slice.fits(whole)) {
    throw Error(ErrorCode::Corrupt, fmt::format("the slice {} lies outside its shape {}",
                                                slice.to_string(), whole.to_string()));
  }
  return slice;
}

void check_version(const proto::FormatVersion& version) {
  const auto& refused = version.bad_consumers();
  if (version.producer() < 0 || version.min_consumer() > format_version ||
      std::find(refused.begin(), refused.end(), format_version) != refused.end()) {
    throw Error(ErrorCode::Unsupported,
                fmt::format("its format version, {}, is not meant for a reader of version {}",
                            version.producer(), format_version),
                "check for a newer tfkeep");
  }
}

void put_shape(const Shape& shape, proto::TensorShape& message) {
  for (const std::int64_t size : shape.sizes()) message.add_axes()->set_size(size);
}

void put_slice(const Slice& slice, proto::TensorSlice& message) {
  for (std::size_t axis = 0; axis < slice.start.size(); ++axis) {
    auto& extent = *message.add_extents();
    extent.set_start(slice.start[axis]);
    extent.set_length(slice.shape[axis]);
  }
}

std::string slice_key(std::string_view name, const proto::TensorSlice& slice) {
  std::string key;
  append_unsigned(key, 0);
  for (const char byte : name) {
    key += byte;
    if (byte == '\0' || byte == '\xff') key += static_cast<char>(~byte);
  }
  key += {'\0', '\1'};  // Ends the name, in which 0x00 and 0xff are escaped.
  append_unsigned(key, slice.extents_size());
  for (const auto& extent : slice.extents()) {
    append_signed(key, extent.start());
    append_signed(key, extent.has_length() ? extent.length() : -1);
  }
  return key;
}

Error blame_entry(const Error& fault, const Path& file, std::string_view name) {
  if (!fault.path().empty() || fault.code() == ErrorCode::Interrupted) return fault;
  const bool unsupported = fault.code() == ErrorCode::Unsupported;
  return {unsupported ? ErrorCode::Unsupported : ErrorCode::Corrupt, Location{file},
          name.empty() ? fault.cause() : fmt::format("tensor {}: {}", quote(name), fault.cause()),
          unsupported ? fault.remedy() : formats::checkpoint_remedy};
}

}  // namespace tfkeep::tensor_bundle

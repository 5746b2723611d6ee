#include "formats/arrays/idx.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

namespace tfkeep::formats {
namespace {

std::optional<DType> dtype_of_code(std::byte code) {
  constexpr std::pair<int, DType> codes[] = {{0x08, DType::UInt8},   {0x09, DType::Int8},
                                             {0x0b, DType::Int16},   {0x0c, DType::Int32},
                                             {0x0d, DType::Float32}, {0x0e, DType::Float64}};
  for (const auto& [known, dtype] : codes) {
    if (std::to_integer<int>(code) == known) return dtype;
  }
  return std::nullopt;
}

}  // namespace

bool is_idx(Bytes head) {
  // Two zeros, the dtype and the rank.
  return head.size() >= 4 && load<std::uint16_t>(head.data()) == 0 && dtype_of_code(head[2]) &&
         head[3] >= std::byte{1} && head[3] <= std::byte{8};
}

IdxReader::IdxReader(std::shared_ptr<File> file) : input_(std::move(file)) {
  std::array<std::byte, 4> word{};
  read_exactly(word);
  if (!is_idx(word))
    throw Error(ErrorCode::WrongKind, Location{input_.file().path(), 0}, "this is not an IDX file");
  dtype_ = *dtype_of_code(word[2]);
  std::vector<std::int64_t> sizes(std::to_integer<std::size_t>(word[3]));
  for (std::int64_t& size : sizes) {
    read_exactly(word);
    size = __builtin_bswap32(load<std::uint32_t>(word.data()));
  }
  try {
    shape_ = Shape(std::move(sizes));
  } catch (const Error& error) {
    throw Error(ErrorCode::Corrupt, Location{input_.file().path(), 4}, error.cause());
  }
  left_ = shape_.element_count() * dtype_size(dtype_);
}

void IdxReader::read_exactly(MutableBytes target) {
  if (input_.read(target) == target.size()) return;
  throw input_.fault().value_or(
      Error(ErrorCode::Truncated, Location{input_.file().path(), input_.file_offset()},
            "the file ends before the array that its header describes", "copy the file again"));
}

void IdxReader::read(std::size_t size, Buffer& buffer) {
  // In steps, so that memory follows the bytes that are there and not the header's word.
  for (std::size_t done = 0; done < size;) {
    const std::size_t step = std::min(size - done, std::size_t{1} << 20);
    buffer.grow(done + step, done);
    read_exactly(buffer.bytes().subspan(done, step));
    done += step;
  }
  if (const std::size_t width = dtype_size(dtype_); width > 1) {
    for (std::byte* at = buffer.data(); at < buffer.data() + size; at += width)
      std::reverse(at, at + width);
  }
  left_ -= size;
  if (left_ != 0) return;
  if (std::byte extra[1]; input_.read(extra) != 0) {
    throw Error(ErrorCode::Corrupt, Location{input_.file().path()},
                fmt::format("the file goes on after its array of shape {}", shape_.to_string()));
  }
  if (const std::optional<Error> fault = input_.fault()) throw Error(*fault);
}

}  // namespace tfkeep::formats

#include "formats/compression/deflater.h"

#include <fmt/core.h>
#include <isa-l/crc.h>
#include <isa-l/igzip_lib.h>
#include <libdeflate.h>
#include <tfkeep/error.h>
#define ZLIB_CONST
#include <zlib.h>

#include <utility>

#include "base/buffer.h"

namespace tfkeep::formats {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view gzip_header = "\x1f\x8b\x08\0\0\0\0\0\0\x03"sv;  // No name or date.
constexpr std::string_view zlib_header = "\x78\x9c"sv;
constexpr std::size_t piece_size = std::size_t{1} << 20;

Error compressor_failure() { return {ErrorCode::Io, "the compressor failed", "try another level"}; }

std::uint8_t* octets(const std::string& text) {
  return reinterpret_cast<std::uint8_t*>(const_cast<char*>(text.data()));
}

/// Both end `output` on a byte boundary without ending the stream, and return the room left.
std::size_t deflate_with_isal(const std::string& input, std::string& output) {
  const auto stream = std::make_unique<isal_zstream>();
  const Buffer tables(ISAL_DEF_LVL1_DEFAULT);
  isal_deflate_stateless_init(stream.get());
  stream->level = 1;
  stream->level_buf = reinterpret_cast<std::uint8_t*>(tables.data());
  stream->level_buf_size = ISAL_DEF_LVL1_DEFAULT;
  stream->flush = FULL_FLUSH;
  stream->next_in = octets(input);
  stream->avail_in = static_cast<std::uint32_t>(input.size());
  stream->next_out = octets(output);
  stream->avail_out = static_cast<std::uint32_t>(output.size());
  return isal_deflate_stateless(stream.get()) == COMP_OK ? stream->avail_out : 0;
}

/// Where, in bits, the last block of a whole deflate stream starts and ends. Only inflating tells.
std::pair<std::size_t, std::size_t> find_last_block(const std::uint8_t* data, std::size_t size) {
  // What zlib reports in data_type.
  constexpr int unused_bits = 63;
  constexpr int in_last_block = 64;
  constexpr int between_blocks = 128;
  z_stream stream{.next_in = data, .avail_in = static_cast<uInt>(size)};
  if (inflateInit2(&stream, -MAX_WBITS) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, int (*)(z_stream*)> owner(&stream, inflateEnd);
  const Buffer ignored(piece_size / 4);
  for (std::size_t start = 0;;) {
    stream.next_out = reinterpret_cast<std::uint8_t*>(ignored.data());
    stream.avail_out = static_cast<uInt>(ignored.size());
    if (inflate(&stream, Z_BLOCK) != Z_OK) throw compressor_failure();
    if ((stream.data_type & between_blocks) == 0) continue;
    const std::size_t bit =
        stream.total_in * 8 - static_cast<std::size_t>(stream.data_type & unused_bits);
    if ((stream.data_type & in_last_block) != 0) return {start, bit};
    start = bit;
  }
}

/// libdeflate is so much faster than zlib that it pays to reopen the stream, which it always ends.
std::size_t deflate_with_libdeflate(const std::string& input, std::string& output, int level) {
  const std::unique_ptr<libdeflate_compressor, void (*)(libdeflate_compressor*)> compressor(
      libdeflate_alloc_compressor(level), libdeflate_free_compressor);
  if (!compressor) throw std::bad_alloc();
  std::uint8_t* const out = octets(output);
  const std::size_t size = libdeflate_deflate_compress(compressor.get(), input.data(), input.size(),
                                                       out, output.size() - 8);
  const auto [start, end] = find_last_block(out, size);
  out[start / 8] &= static_cast<std::uint8_t>(~(1U << start % 8));  // Its "last block" bit.
  // An empty stored block follows: three zero bits, zeros up to a whole byte, and its length twice.
  out[end / 8] &= static_cast<std::uint8_t>((1U << end % 8) - 1);
  out[end / 8 + 1] = 0;
  const std::size_t aligned = (end + 3 + 7) / 8;
  store(out + aligned, std::uint32_t{0xffff0000});
  return output.size() - aligned - 4;
}

}  // namespace

Compression compression_for_name(const Path& path) {
  const Path suffix = path.extension();
  if (suffix == ".gz") return Compression::Gzip;
  return suffix == ".zz" || suffix == ".zlib" ? Compression::Zlib : Compression::None;
}

Deflater::Deflater(storage::OutputFile& file, Compression compression, int level)
    : file_(file),
      compression_(compression),
      level_(level),
      checksum_(compression == Compression::Zlib ? 1 : 0) {
  if (level < 1 || level > 9) {
    throw Error(ErrorCode::InvalidArgument, fmt::format("there is no compression level {}", level),
                "choose from 1, the fastest, to 9, the smallest");
  }
  if (compression == Compression::Gzip) file_.append(gzip_header);
  if (compression == Compression::Zlib) file_.append(zlib_header);
}

void Deflater::append(Bytes bytes) {
  if (compression_ == Compression::None) return file_.append(bytes);
  while (!bytes.empty()) {
    const std::size_t count = std::min(bytes.size(), piece_size - filling_.size());
    filling_ += text_of(bytes.first(count));
    bytes = bytes.subspan(count);
    if (filling_.size() == piece_size) {
      start_piece();
      filling_.reserve(piece_size);
    }
  }
}

Deflater::Piece Deflater::deflate_piece(const std::string& input, Compression compression,
                                        int level) {
  Piece piece{.deflated = std::string(input.size() + input.size() / 8 + 1024, '\0'),
              .checksum = compression == Compression::Gzip
                              ? crc32_gzip_refl(0, octets(input), input.size())
                              : isal_adler32(1, octets(input), input.size()),
              .size = input.size()};
  const std::size_t room = level == 1 ? deflate_with_isal(input, piece.deflated)
                                      : deflate_with_libdeflate(input, piece.deflated, level);
  if (room == 0) throw compressor_failure();
  piece.deflated.resize(piece.deflated.size() - room);
  return piece;
}

void Deflater::start_piece() {
  jobs_.start([input = std::exchange(filling_, {}), compression = compression_, level = level_] {
    return deflate_piece(input, compression, level);
  });
}

void Deflater::write(const Piece& piece) {
  const auto combine = compression_ == Compression::Gzip ? crc32_combine : adler32_combine;
  checksum_ = static_cast<std::uint32_t>(
      combine(checksum_, piece.checksum, static_cast<z_off_t>(piece.size)));
  size_ += piece.size;
  file_.append(piece.deflated);
}

void Deflater::finish() {
  if (compression_ == Compression::None) return;
  if (!filling_.empty()) start_piece();
  jobs_.finish();
  filling_.shrink_to_fit();
  file_.append("\x03\0"sv);  // An empty final block.
  const bool is_gzip = compression_ == Compression::Gzip;
  const std::uint32_t trailer[] = {is_gzip ? checksum_ : __builtin_bswap32(checksum_),
                                   static_cast<std::uint32_t>(size_)};
  file_.append(std::as_bytes(std::span(trailer, is_gzip ? 2 : 1)));
}

}  // namespace tfkeep::formats

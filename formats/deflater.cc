#include "formats/deflater.h"

#include <fmt/core.h>
#include <isa-l/crc.h>
#include <isa-l/igzip_lib.h>
#include <tfkeep/error.h>
#define ZLIB_CONST
#include <zlib.h>

#include <utility>

#include "base/buffer.h"

namespace tfkeep {
namespace {

using namespace std::string_view_literals;

constexpr std::size_t piece_size = std::size_t{1} << 20;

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

std::size_t deflate_with_zlib(const std::string& input, std::string& output, int level) {
  z_stream stream{};
  if (deflateInit2(&stream, level, Z_DEFLATED, -MAX_WBITS, 9, Z_DEFAULT_STRATEGY) != Z_OK) {
    throw std::bad_alloc();
  }
  stream.next_in = octets(input);
  stream.avail_in = static_cast<uInt>(input.size());
  stream.next_out = octets(output);
  stream.avail_out = static_cast<uInt>(output.size());
  const int status = deflate(&stream, Z_SYNC_FLUSH);
  deflateEnd(&stream);
  return status == Z_OK ? stream.avail_out : 0;
}

}  // namespace

Compression compression_for_name(const std::filesystem::path& path) {
  const std::filesystem::path suffix = path.extension();
  if (suffix == ".gz") return Compression::Gzip;
  return suffix == ".zz" || suffix == ".zlib" ? Compression::Zlib : Compression::None;
}

Deflater::Deflater(OutputFile& file, Compression compression, int level)
    : file_(file),
      compression_(compression),
      level_(level),
      checksum_(compression == Compression::Zlib ? 1 : 0) {
  if (level < 1 || level > 9) {
    throw Error(ErrorCode::InvalidArgument, fmt::format("there is no compression level {}", level),
                "choose from 1, the fastest, to 9, the smallest");
  }
  if (compression == Compression::Gzip) file_.append("\x1f\x8b\x08\0\0\0\0\0\0\x03"sv);
  if (compression == Compression::Zlib) file_.append("\x78\x9c"sv);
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
                                      : deflate_with_zlib(input, piece.deflated, level);
  if (room == 0) throw Error(ErrorCode::Io, "the compressor failed", "try another level");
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

}  // namespace tfkeep

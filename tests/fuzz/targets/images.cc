// JPEG and PNG files, and IDX, the format of MNIST's images.

#include <tfkeep/convert_records.h>
#include <zlib.h>

#include <csetjmp>
#include <cstdio>

// Each of these needs the header before it, and does not include it.
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include "formats/image/image.h"
#include "formats/image/media.h"
#include "tests/fuzz/target.h"

namespace tfkeep::fuzz::images_target {
namespace {

using namespace formats;

/// Gives each chunk of a PNG file its checksum.
void seal_chunks(std::string& png) {
  for (std::size_t at = 8; at + 12 <= png.size();) {
    const std::size_t size = __builtin_bswap32(load<std::uint32_t>(&png[at]));
    if (size > png.size() - at - 12) return;
    const uLong crc = crc32_z(0, reinterpret_cast<const Bytef*>(&png[at + 4]), size + 4);
    store(&png[at + 8 + size], __builtin_bswap32(static_cast<std::uint32_t>(crc)));
    at += size + 12;
  }
}

/// Whether libjpeg, reading every coefficient, meets no error and misses no data.
bool libjpeg_reads(const std::string& file) {
  static std::jmp_buf escape;
  static jpeg_error_mgr errors;
  static jpeg_decompress_struct jpeg;
  jpeg_destroy_decompress(&jpeg);
  jpeg.err = jpeg_std_error(&errors);
  errors.error_exit = [](j_common_ptr) { std::longjmp(escape, 1); };
  errors.emit_message = [](j_common_ptr, int) {
    if (errors.msg_code == JWRN_HIT_MARKER || errors.msg_code == JWRN_JPEG_EOF)
      std::longjmp(escape, 1);
  };
  if (setjmp(escape) != 0) return false;
  jpeg_create_decompress(&jpeg);
  jpeg_mem_src(&jpeg, reinterpret_cast<const unsigned char*>(file.data()), file.size());
  jpeg_read_header(&jpeg, TRUE);
  return jpeg_read_coefficients(&jpeg) != nullptr;
}

void check_idx(const std::string& content, const Path& folder) {
  test::put_file(folder / "images", content);
  ConvertRecordsReport report;
  if (refusal_of([&] { report = convert_records({folder / "images"}, folder / "out.tfrecord"); }))
    return;
  require(payloads_in(folder / "out.tfrecord").size() == report.records, "the count is true");
}

void run(std::string_view input, const Path& folder) {
  std::string file(input);
  if (file.starts_with('\0')) return check_idx(file, folder);
  if (media_suffix(file) == ".png") seal_chunks(file);
  ImageInfo header;
  ImageInfo decoded;
  if (refusal_of([&] { header = read_image_header(bytes_of(file)); })) return;
  // Larger ones are within the limits, but need more memory than a fuzzer allows.
  if (std::uint64_t{header.width} * header.height > 1 << 22) return;
  if (refusal_of([&] { decoded = check_image(bytes_of(file)); })) return;
  require(decoded.format != "JPEG" || libjpeg_reads(file), "libjpeg reads a JPEG that passes");
  require(header.width == decoded.width && header.height == decoded.height &&
              header.channels == decoded.channels,
          "the header describes the image");
}

Strings seeds_from(const Path& file) {
  std::string content = test::contents_of(file);
  if (!image_format(bytes_of(content))) return {};
  return {std::move(content)};
}

const Registration registration("images",
                                {run,
                                 seeds_from,
                                 {test::from_hex("0 0 8 3  0 0 0 2  0 0 0 1  0 0 0 2  1 2 3 4"),
                                  test::from_hex("0 0 d 1  0 0 0 1  3f 80 0 0")}});

}  // namespace
}  // namespace tfkeep::fuzz::images_target

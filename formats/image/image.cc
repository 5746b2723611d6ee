#include "formats/image/image.h"

#include <fmt/core.h>
#include <spng.h>
#include <tfkeep/error.h>

#include <csetjmp>
#include <cstdio>
#include <memory>

// Each of these needs the header before it, and does not include it.
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include "base/buffer.h"
#include "base/text.h"
#include "formats/image/jpeg_scan.h"

namespace tfkeep::formats {
namespace {

// TensorFlow decodes no image that large. Only a JPEG in several scans must be held whole.
constexpr std::uint64_t most_held_samples = std::uint64_t{1} << 29;
// Each may pass over the whole image in a few bytes. Encoders write about ten.
constexpr int most_scans = 500;
constexpr std::size_t most_png_metadata = std::size_t{64} << 20;

Error damage(std::string_view format, std::string_view reason) {
  return {ErrorCode::Corrupt, fmt::format("the {} image is damaged ({})", format, reason),
          "replace it"};
}

struct JpegErrors : jpeg_error_mgr {
  std::jmp_buf escape;
  jpeg_progress_mgr scan_counter;
};

/// Apart from its caller, because nothing with a destructor may lie between setjmp and longjmp.
bool run_jpeg_decoder(jpeg_decompress_struct& jpeg, JpegErrors& errors, Bytes file, bool decode) {
  if (setjmp(errors.escape) != 0) return false;
  jpeg_create_decompress(&jpeg);
  jpeg_mem_src(&jpeg, reinterpret_cast<const unsigned char*>(file.data()), file.size());
  jpeg_read_header(&jpeg, TRUE);
  if (!decode) return true;
  const std::uint64_t samples =
      std::uint64_t{jpeg.image_width} * jpeg.image_height * jpeg.num_components;
  if (jpeg_has_multiple_scans(&jpeg) != 0 && samples >= most_held_samples) {
    throw Error(
        ErrorCode::Unsupported,
        fmt::format("a progressive JPEG of {}x{} is past the limit of {} samples", jpeg.image_width,
                    jpeg.image_height, with_separators(most_held_samples)),
        "make it smaller");
  }
  jpeg.progress = &errors.scan_counter;
  // Damage shows while the coefficients are read, so the pixels may be few and grey.
  jpeg.scale_denom = 8;
  if (jpeg.jpeg_color_space == JCS_YCbCr) jpeg.out_color_space = JCS_GRAYSCALE;
  jpeg_start_decompress(&jpeg);
  if (is_flawless_scan(jpeg)) return true;
  JSAMPARRAY row = jpeg.mem->alloc_sarray(reinterpret_cast<j_common_ptr>(&jpeg), JPOOL_IMAGE,
                                          jpeg.output_width * 4, 1);
  while (jpeg.output_scanline < jpeg.output_height) jpeg_read_scanlines(&jpeg, row, 1);
  jpeg_finish_decompress(&jpeg);
  return true;
}

ImageInfo read_jpeg(Bytes file, bool decode) {
  JpegErrors errors{};
  jpeg_decompress_struct jpeg{};
  jpeg.err = jpeg_std_error(&errors);
  errors.error_exit = [](j_common_ptr failed) {
    std::longjmp(static_cast<JpegErrors*>(failed->err)->escape, 1);
  };
  errors.scan_counter.progress_monitor = [](j_common_ptr running) {
    if (reinterpret_cast<j_decompress_ptr>(running)->input_scan_number > most_scans)
      ERREXIT(running, JERR_BAD_SCAN_SCRIPT);
  };
  // libjpeg only warns of lost pixels. The warnings let through here lose none.
  errors.emit_message = [](j_common_ptr warned, int level) {
    const int code = warned->err->msg_code;
    if (level < 0 && code != JWRN_EXTRANEOUS_DATA && code != JWRN_JFIF_MAJOR &&
        code != JWRN_ADOBE_XFORM && code != JWRN_NOT_SEQUENTIAL) {
      warned->err->error_exit(warned);
    }
  };
  const std::unique_ptr<jpeg_decompress_struct, void (*)(j_decompress_ptr)> owner(
      &jpeg, jpeg_destroy_decompress);
  if (!run_jpeg_decoder(jpeg, errors, file, decode)) {
    if (jpeg.input_scan_number > most_scans) {
      throw Error(ErrorCode::Unsupported,
                  fmt::format("the JPEG image is past the limit of {} scans", most_scans),
                  "save it again");
    }
    char reason[JMSG_LENGTH_MAX];
    errors.format_message(reinterpret_cast<j_common_ptr>(&jpeg), reason);
    throw damage("JPEG", reason);
  }
  const int stored = jpeg.num_components;
  if (stored == 1) return {"JPEG", "GRAY", jpeg.image_width, jpeg.image_height, 1};
  return {"JPEG", stored == 4 ? "CMYK" : "RGB", jpeg.image_width, jpeg.image_height, 3};
}

/// libspng refuses more than 1,000 chunks of text, and its version 0.7.3 cannot be given another
/// limit. Returns such a file without the later ones, and nullopt for any other.
std::optional<std::string> without_surplus_text(std::string_view file) {
  constexpr std::size_t most_texts = 900;
  constexpr std::size_t signature_size = 8;
  constexpr std::size_t framing_size = 12;  // A length, a type and a checksum.
  std::optional<std::string> kept;
  std::size_t texts = 0;
  for (std::size_t at = signature_size; at + framing_size <= file.size();) {
    const std::string_view chunk =
        file.substr(at, framing_size + __builtin_bswap32(load<std::uint32_t>(&file[at])));
    const std::string_view type = chunk.substr(4, 4);
    if ((type == "tEXt" || type == "zTXt" || type == "iTXt") && ++texts > most_texts) {
      if (!kept) kept = file.substr(0, at);
    } else if (kept) {
      *kept += chunk;
    }
    at += chunk.size();
  }
  return kept;
}

ImageInfo read_png(Bytes file, bool decode) {
  const std::unique_ptr<spng_ctx, void (*)(spng_ctx*)> png(spng_ctx_new(0), spng_ctx_free);
  if (!png) throw std::bad_alloc();
  const auto require = [](int status) {
    if (status == SPNG_ECHUNK_LIMITS) {
      throw Error(ErrorCode::Unsupported,
                  "the PNG image's metadata is past the limit of " + byte_size(most_png_metadata),
                  "save it without");
    }
    if (status != SPNG_OK) throw damage("PNG", spng_strerror(status));
  };
  constexpr std::uint32_t longest_side = 1'000'000;  // As in libpng, which TensorFlow uses.
  require(spng_set_image_limits(png.get(), longest_side, longest_side));
  require(spng_set_chunk_limits(png.get(), most_png_metadata, most_png_metadata));
  require(spng_set_png_buffer(png.get(), file.data(), file.size()));
  spng_ihdr header{};
  require(spng_get_ihdr(png.get(), &header));
  const bool has_colour = (header.color_type & 2) != 0;
  spng_trns transparency{};
  const int found = spng_get_trns(png.get(), &transparency);  // Reads all before the pixels.
  // TensorFlow makes a channel of a palette's transparency, but not of one transparent colour.
  const bool has_alpha = (header.color_type & 4) != 0 ||
                         (header.color_type == SPNG_COLOR_TYPE_INDEXED && found == SPNG_OK);
  if (decode) {
    if (found != SPNG_ECHUNKAVAIL) require(found);
    const Buffer row(std::size_t{header.width} * 8);
    int status = spng_decode_image(png.get(), nullptr, 0, SPNG_FMT_RAW, SPNG_DECODE_PROGRESSIVE);
    while (status == SPNG_OK) status = spng_decode_scanline(png.get(), row.data(), row.size());
    require(status == SPNG_EOI ? spng_decode_chunks(png.get()) : status);
    // libspng does not miss the end of the last chunk, but libpng does.
    if (text_of(file).rfind("IEND\xae\x42\x60\x82") == std::string_view::npos) require(SPNG_IO_EOF);
  }
  return {"PNG", has_colour ? "RGB" : "GRAY", header.width, header.height,
          (has_colour ? 3U : 1U) + (has_alpha ? 1U : 0U)};
}

ImageInfo read_image(Bytes file, bool decode) {
  const std::optional<std::string_view> format = image_format(file);
  if (!format) {
    throw Error(ErrorCode::WrongKind, "this is not a JPEG or PNG image",
                "convert it to one of those");
  }
  if (format == "JPEG") return read_jpeg(file, decode);
  const std::optional<std::string> shorter = without_surplus_text(text_of(file));
  return read_png(shorter ? bytes_of(*shorter) : file, decode);
}

}  // namespace

ImageInfo read_image_header(Bytes file) { return read_image(file, false); }

ImageInfo check_image(Bytes file) { return read_image(file, true); }

}  // namespace tfkeep::formats

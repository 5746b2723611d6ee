#include "formats/image/png_writer.h"

#include <fmt/core.h>
#include <spng.h>
#include <tfkeep/error.h>

#include <memory>
#include <new>

namespace tfkeep::formats {

std::string encode_png(std::span<const std::uint8_t> pixels, std::size_t width, std::size_t height,
                       std::size_t channels) {
  const auto check = [&](int status) {
    if (status == SPNG_OK) return;
    throw Error(ErrorCode::InvalidArgument,
                fmt::format("cannot encode {} by {} pixels of {} channels as a PNG: {}", width,
                            height, channels, spng_strerror(status)));
  };
  constexpr std::uint8_t color_types[] = {
      SPNG_COLOR_TYPE_GRAYSCALE, SPNG_COLOR_TYPE_GRAYSCALE_ALPHA, SPNG_COLOR_TYPE_TRUECOLOR,
      SPNG_COLOR_TYPE_TRUECOLOR_ALPHA};
  if (channels < 1 || channels > std::size(color_types)) check(SPNG_ECOLOR_TYPE);
  if (width > INT32_MAX || height > INT32_MAX) check(SPNG_EOVERFLOW);

  const std::unique_ptr<spng_ctx, void (*)(spng_ctx*)> context(spng_ctx_new(SPNG_CTX_ENCODER),
                                                               spng_ctx_free);
  if (!context) throw std::bad_alloc();
  std::string file;
  const auto append = [](spng_ctx*, void* target, void* data, std::size_t size) noexcept -> int {
    try {
      static_cast<std::string*>(target)->append(static_cast<const char*>(data), size);
      return SPNG_OK;
    } catch (const std::bad_alloc&) {
      return SPNG_IO_ERROR;
    }
  };
  check(spng_set_png_stream(context.get(), append, &file));
  spng_ihdr header{.width = static_cast<std::uint32_t>(width),
                   .height = static_cast<std::uint32_t>(height),
                   .bit_depth = 8,
                   .color_type = color_types[channels - 1]};
  check(spng_set_ihdr(context.get(), &header));
  // The caller is a training loop, which minds time more than size.
  check(spng_set_option(context.get(), SPNG_IMG_COMPRESSION_LEVEL, 1));
  check(spng_set_option(context.get(), SPNG_FILTER_CHOICE, SPNG_FILTER_CHOICE_UP));
  check(spng_encode_image(context.get(), pixels.data(), pixels.size(), SPNG_FMT_PNG,
                          SPNG_ENCODE_FINALIZE));
  return file;
}

}  // namespace tfkeep::formats

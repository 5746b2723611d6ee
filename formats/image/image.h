#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "base/bytes.h"

namespace tfkeep::formats {

/// "JPEG" or "PNG" for a file that starts like one.
inline std::optional<std::string_view> image_format(Bytes head) {
  if (text_of(head).starts_with("\xff\xd8\xff")) return "JPEG";
  if (text_of(head).starts_with("\x89PNG\r\n\x1a\n")) return "PNG";
  return std::nullopt;
}

struct ImageInfo {
  std::string_view format;
  std::string_view colorspace;  ///< "GRAY", "RGB" or "CMYK", leaving any alpha aside.
  std::uint32_t width = 0;
  std::uint32_t height = 0;
  std::uint32_t channels = 0;  ///< As tf.io.decode_image gives them, which turns CMYK into RGB.
};

/// These are in the target tfkeep::images. Both throw WrongKind for another format, Corrupt for
/// damage and Unsupported past a limit, without a path. The first reads only the header; the second
/// decodes every pixel's data.
ImageInfo read_image_header(Bytes file);
ImageInfo check_image(Bytes file);

}  // namespace tfkeep::formats

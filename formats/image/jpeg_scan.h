#pragma once

struct jpeg_decompress_struct;  // NOLINT(readability-identifier-naming): libjpeg's

namespace tfkeep::formats {

/// After jpeg_start_decompress() on a file in memory: whether the rest of the file is one flawless
/// baseline scan. It only steps over the Huffman codes, which is several times faster than libjpeg
/// can read them. False proves nothing, and leaves the verdict to libjpeg.
bool is_flawless_scan(const jpeg_decompress_struct& jpeg);

}  // namespace tfkeep::formats

#pragma once

// How a bundle stores strings and variants. Their checksum is not the CRC of the stored bytes:
// it takes each length as a fixed-width number, although the file holds a varint.

#include <tfkeep/tensor.h>

#include <functional>
#include <optional>
#include <string_view>

#include "formats/crc32c.h"

namespace tfkeep {

/// Passes the stored form of a String or Variant tensor to `write`, and returns its checksum.
MaskedCrc encode_strings(const Tensor& tensor, const std::function<void(Bytes)>& write);

/// Fills `target` from its stored form, and returns the checksum to compare with the entry's;
/// nullopt if the lengths do not add up or fail their own checksum.
std::optional<MaskedCrc> decode_strings(std::string_view stored, bool big_endian,
                                        const Tensor& target);

}  // namespace tfkeep

#pragma once

// How a bundle stores strings and variants. Their checksum is not the CRC of the stored bytes:
// it takes each length as a fixed-width number, although the file holds a varint.
//
//   strings:   all lengths, the checksum so far, all elements
//   variants:  for each element, its length, the element, the checksum so far

#include <tfkeep/tensor.h>

#include <functional>
#include <memory>
#include <optional>

#include "formats/arrays/file_piece.h"
#include "formats/record/crc32c.h"

namespace tfkeep::tensor_bundle {

/// Passes a tensor's elements to `take`, in order and in any number of parts.
using StringParts = std::function<void(const std::function<void(const Tensor& part)>& take)>;

/// Passes the stored form of a String or Variant tensor to `write`, and returns its checksum.
/// Strings are gone through twice, because all their lengths are stored first.
formats::MaskedCrc encode_strings(DType dtype, const StringParts& parts,
                                  const std::function<void(Bytes)>& write);

/// Gets the checksum to compare with the entry's, or nullopt if the lengths do not add up or fail
/// their own checksum. It must throw for nullopt.
using StringCheck = std::function<void(std::optional<formats::MaskedCrc> computed)>;

/// The `count` elements in `stored`. Strings are read as they are asked for, and variants at once.
std::unique_ptr<PieceReader> stored_strings(DType dtype, std::uint64_t count,
                                            formats::StoredRange stored, const StringCheck& check);

}  // namespace tfkeep::tensor_bundle

#pragma once

#include <tfkeep/tensor_source.h>

#include <cstdint>
#include <string>
#include <vector>

#include "base/paths.h"
#include "formats/record/crc32c.h"

namespace tfkeep::tensor_bundle {

/// Five digits in a file's name, less one for the interim names of a replacement.
inline constexpr std::size_t most_bundle_shards = 99998;

/// Some bytes of a data file.
struct Extent {
  std::uint32_t shard = 0;
  formats::MaskedCrc crc{};
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
};

/// Where a tensor lies: in `slices` if there are any, and otherwise in `whole`.
struct Placement {
  struct StoredSlice {
    Slice slice;
    Extent extent;
  };
  Extent whole;
  std::vector<StoredSlice> slices;
};

struct BundleHeader {
  std::size_t shard_count = 1;
  bool big_endian = false;
  Metadata metadata;
};

/// What a `.index` file says.
struct BundleIndex {
  BundleHeader header;
  std::vector<TensorInfo> tensors;
  std::vector<Placement> placements;  ///< One for each tensor.

  /// Checks each entry against itself and the header. The tensors come in byte order of the names.
  static BundleIndex read(const Path& path);
  static BundleHeader read_header(const Path& path);

  /// Sorts the tensors, and joins the slices of those with one name. Throws InvalidArgument if
  /// they clash, or, unless `partial`, leave a gap.
  void sort_and_join(bool partial);
  /// The file's content, once sorted.
  [[nodiscard]] std::string serialize() const;
};

}  // namespace tfkeep::tensor_bundle

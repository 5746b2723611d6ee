#pragma once

#include <tfkeep/tensor_source.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>

#include "storage/store.h"

namespace tfkeep::formats {

/// A CRC over a range of a file, which threads can compute in parts.
struct RangeChecksum {
  std::uint32_t (*compute)(Bytes bytes, std::uint32_t before);
  std::uint32_t (*join)(std::uint32_t first, std::uint32_t second, std::uint64_t second_size);
  /// The CRC of any bytes before the elements that the checksum covers too.
  std::uint32_t before = 0;
  /// Throws if this is not the stored CRC.
  std::function<void(std::uint32_t computed)> check;
};

/// Fixed-size elements that follow each other in a file.
struct StoredRange {
  std::shared_ptr<const File> file;
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
  bool big_endian = false;
  std::optional<RangeChecksum> checksum;
  /// In place of that: verifies something larger, of which these bytes are a part.
  std::function<void()> verify_whole;
};

/// Work that several threads need, and the first does. The others wait, and get its Error too.
class CheckedOnce {
 public:
  void run(const std::function<void()>& work);

 private:
  std::mutex mutex_;
  bool is_done_ = false;
  std::optional<Error> failure_;
};

/// The same bytes, for readers that each take a part. The first to finish verifies them all.
StoredRange sharing_checksum(const StoredRange& range);

void swap_byte_order(const Tensor& tensor);

std::unique_ptr<PieceReader> piece_in_file(StoredRange range);

/// Reads all of the range, and throws if its checksum fails.
void verify_checksum(const StoredRange& range);

/// Hands all of the range to `take`, in order, and then does the same.
void copy_range(const StoredRange& range, const std::function<void(Bytes)>& take);

/// For a file of arrays, or an archive of them.
[[noreturn]] inline void throw_damaged(const Path& path, std::uint64_t offset,
                                       const std::string& cause,
                                       ErrorCode code = ErrorCode::Corrupt) {
  throw Error(code, Location{path, offset}, cause, "copy the file again");
}

/// Why the tensor `name` in `file`, whose dtype tfkeep does not have, can only be listed.
TensorInfo::Unreadable foreign_dtype(const Path& file, std::string_view name,
                                     const std::string& dtype);

}  // namespace tfkeep::formats

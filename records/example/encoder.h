#pragma once

#include <tfkeep/batch.h>

#include <array>
#include <vector>

#include "records/dataset/frame_buffer.h"

namespace tfkeep::records {

/// A range of a column's values as a serialized Feature.
class FeatureBytes {
 public:
  FeatureBytes(const Column& column, std::size_t first, std::size_t count);

  [[nodiscard]] std::size_t size() const noexcept;
  /// Writes size() bytes, and returns their end.
  char* write(char* out) const;

 private:
  const Column& column_;
  std::size_t first_;
  std::size_t count_;
  std::size_t values_size_ = 0;
  std::size_t list_size_ = 0;
};

/// Makes a record of each row of some columns: an Example, or a SequenceExample where the row has a
/// feature list. The bytes are those of serialize(). One thread at a time.
class BatchEncoder {
 public:
  /// Columns may come in any order, and may share a name if no row has it twice.
  void encode(std::span<Column> columns, std::size_t rows, FrameBuffer& out);
  /// Takes only the columns at `used`. The name at an index must be the same in every call.
  void encode(std::span<Column> columns, std::span<const std::size_t> used, std::size_t rows,
              FrameBuffer& out);

 private:
  /// What the loop over the rows needs of a column, in two cache lines.
  struct Plan {
    /// The start of an entry whose Feature holds one value that takes no bytes.
    std::array<char, 64> start;
    const Column* column;
    const std::int64_t* offsets;
    const void* values;
    const char* byte_data;
    std::size_t key_size;
    /// None unless each row has one short value or is missing.
    FeatureKind single_kind;
  };
  void make_plans(std::span<Column> columns, std::size_t rows);
  static char* put_features(std::span<const Plan> plans, std::size_t row, char* out);

  std::vector<std::size_t> used_;
  std::vector<std::size_t> order_;  ///< The same, by name.
  std::vector<Plan> features_;
  std::vector<const Column*> feature_lists_;
  std::size_t size_bound_ = 0;
};

}  // namespace tfkeep::records

#pragma once

// What the Parquet module, which links Apache Arrow, offers the rest of tfkeep, which does not.
// Both sides are built together. Arrow's failures arrive as std::runtime_error.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>

#include "records/batch/arrow_abi.h"

namespace tfkeep::records {

class ParquetReader {
 public:
  virtual ~ParquetReader() = default;
  virtual void export_schema(ArrowSchema& schema) = 0;
  [[nodiscard]] virtual std::uint64_t rows() const = 0;
  /// Whether the pages are so large or so many that the caller should keep few batches.
  [[nodiscard]] virtual bool is_heavy() const = 0;
  /// The next few thousand rows; false at the end.
  virtual bool next(ArrowArray& batch) = 0;
};

class ParquetWriter {
 public:
  virtual ~ParquetWriter() = default;
  /// Takes the batch over, and adds it to the current row group.
  virtual void write(ArrowArray& batch) = 0;
  virtual void start_row_group() = 0;
  virtual void close() = 0;
};

class ParquetModule {
 public:
  /// What these throw comes out of the module's call unchanged. Any thread may call ReadAt.
  using ReadAt = std::function<std::size_t(std::uint64_t offset, std::span<std::byte> target)>;
  using Append = std::function<void(std::span<const std::byte> bytes)>;

  virtual ~ParquetModule() = default;
  virtual std::unique_ptr<ParquetReader> open(ReadAt read_at, std::uint64_t size,
                                              std::size_t threads) = 0;
  /// Takes the schema over.
  virtual std::unique_ptr<ParquetWriter> create(Append append, ArrowSchema& schema,
                                                std::size_t threads) = 0;
};

}  // namespace tfkeep::records

extern "C" tfkeep::records::ParquetModule* tfkeep_parquet_module();

#pragma once

#include <set>

#include "records/convert/types/table_builder.h"

namespace tfkeep::records {

/// One table being read in chunks, by several workers.
class TableReader {
 public:
  virtual ~TableReader() = default;
  /// More would cost memory, and only wait for the reading and the disk.
  [[nodiscard]] virtual std::size_t most_workers() const { return 8; }
  /// Takes the next chunk for a worker; false if there is none. One call at a time.
  virtual bool take_chunk(std::size_t worker) = 0;
  /// Gets more chunks from an input that only the converting thread may read; false at the end.
  virtual bool refill() { return false; }
  /// Gives that chunk's rows to the worker's builder. Workers call it side by side.
  virtual void build(std::size_t worker, TableBuilder& builder) = 0;
};

/// What the sources of rows and columns share: one type for each column over all their files.
class TableSource : public Source {
 public:
  TableSource(Dataset inputs, SourceContext given)
      : files(std::move(inputs)), context(given), skipped_(given.options) {}

  bool read(const Receiver& receiver) override;
  void describe(ConvertRecordsReport& report) const final;

 protected:
  /// Opens the table that starts at files[next], and moves `next` past its files.
  virtual std::unique_ptr<TableReader> open(std::size_t& next) = 0;
  /// A pass over a table that is no file.
  bool read_unnamed(TableReader& reader, const Path& name, const Receiver& receiver);

  Dataset files;
  SourceContext context;
  std::set<std::string> notes;
  bool expects_decimal_commas = false;

 private:
  void start_pass();
  bool read_table(TableReader& reader, const Path& path, std::uint64_t size,
                  const Receiver& receiver, bool types_hold, std::uint64_t bytes_before);

  void require_same_table(const Path& path, std::set<std::string> columns);

  Path last_path_;
  std::set<std::string> last_columns_;
  ColumnTypes types_;
  SkippedRows skipped_;
  std::uint64_t rows_ = 0;
  std::uint64_t blank_rows_ = 0;
  std::uint64_t total_bytes_ = 0;
};

}  // namespace tfkeep::records

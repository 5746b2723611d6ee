#pragma once

// LevelDB's table format, which holds a bundle's index and the whole of a V1 checkpoint.

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "base/paths.h"

namespace tfkeep::formats {

class LargeRecord;

/// Whether `path` is a file that ends as a table does.
bool is_sorted_table(const Path& path);

/// Reads a table with every checksum verified. Any thread may call it.
class SortedTableReader {
 public:
  using Visit = std::function<void(std::string_view key, std::string_view value)>;

  /// Throws Truncated or Corrupt if the file is not a whole table.
  explicit SortedTableReader(const Path& path);
  ~SortedTableReader();

  /// The limit on what a table of this size may expand to, through Snappy and shared prefixes.
  [[nodiscard]] std::uint64_t most_content() const noexcept;
  /// Visits every record, in the order of the keys. Throws Unsupported if they pass most_content().
  void for_each(const Visit& visit) const;
  /// Visits the record with that key; false if there is none. `visit` must not use the table.
  bool find(std::string_view key, const Visit& visit) const;
  /// Null unless that record can be read in parts.
  [[nodiscard]] const LargeRecord* find_large(std::string_view key) const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

/// Builds a table in memory, byte for byte as TensorFlow does.
class SortedTableWriter {
 public:
  SortedTableWriter();
  ~SortedTableWriter();

  /// Throws InvalidArgument unless `key` is greater than the last one.
  void add(std::string_view key, std::string_view value);
  std::string finish();

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace tfkeep::formats

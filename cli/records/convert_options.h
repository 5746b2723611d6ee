#pragma once

#include <tfkeep/convert_records.h>

#include <optional>
#include <string>
#include <vector>

#include "cli/command.h"
#include "cli/csv_arguments.h"

namespace tfkeep::cli::records {

/// The options of `records convert`, as they are typed.
class ConvertArguments {
 public:
  void define(Command& command);
  /// Throws InvalidArgument for a value that cannot be read.
  [[nodiscard]] ConvertRecordsOptions options() const;

  ConvertRecordsOptions direct;  ///< Those that need no reading.

 private:
  std::string format_;
  std::string compression_;
  std::int64_t level_ = default_compression_level;
  std::optional<std::string> shard_size_;
  std::vector<std::string> splits_;
  std::vector<std::string> select_;
  std::vector<std::string> drop_;
  std::vector<std::string> rename_;
  std::vector<std::string> types_;
  std::string decimal_;
  CsvArguments csv_;
};

}  // namespace tfkeep::cli::records

#pragma once

#include <tfkeep/csv_options.h>

#include <cstdint>
#include <optional>
#include <string>

#include "cli/command.h"

namespace tfkeep::cli {

/// The options with which every verb that reads CSV is told its layout.
class CsvArguments {
 public:
  void add_to(Command& command);
  /// Throws InvalidArgument for a delimiter that cannot be one.
  [[nodiscard]] CsvOptions options() const;

 private:
  std::optional<std::string> delimiter_;
  std::optional<std::uint64_t> header_line_;
  std::uint64_t header_rows_ = 1;
  bool no_header_ = false;
  bool quotes_ = false;
  bool no_quotes_ = false;
  bool backslash_escapes_ = false;
};

}  // namespace tfkeep::cli

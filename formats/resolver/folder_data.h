#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/paths.h"

namespace tfkeep::formats {

struct DataFile {
  Path path;
  std::string split;
  bool is_absent = false;  ///< A manifest lists the pattern `path`, and its files are not there.
  std::optional<std::uint64_t> records;  ///< As a manifest says.
};

/// The data files of a folder, of all its splits. Throws NotFound if it has none, and WrongKind if
/// they are of a foreign format or of several.
std::vector<DataFile> data_in_folder(const Path& folder, std::vector<std::string>& notes);

/// A file's name without shard numbers and suffixes.
std::string bare_name(const Path& file);

/// What the numbered parts of one table, such as "day1.csv" and "day2.csv", have in common.
std::string series_name(const Path& file);

}  // namespace tfkeep::formats

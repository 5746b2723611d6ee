#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "formats/file_formats.h"
#include "formats/resolver/folder_data.h"

namespace tfkeep::formats {

/// The files that Dataset's `names` stand for, within `split` as require_split() takes it.
/// docs/records.md has the rules.
std::vector<DataFile> dataset_files(const std::vector<Path>& names, std::string_view split,
                                    std::vector<std::string>& notes);

/// The splits that dataset_files() can be asked for.
std::set<std::string> splits_in(const std::vector<Path>& names);

/// What a file is taken for without a look inside, which tells nothing if it is empty or damaged:
/// what its suffix says, and TFRecord for a shard without one. Otherwise Unknown.
FormatKind kind_by_name(const Path& file);

}  // namespace tfkeep::formats

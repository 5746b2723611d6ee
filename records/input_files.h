#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"

namespace tfkeep {

/// A Foreign file is one that foreign_file_error() knows.
enum class InputFormat {
  Empty,
  Records,
  Table,
  Json,
  Parquet,
  Npy,
  Npz,
  Idx,
  Image,
  Foreign,
  Unknown
};

/// "CSV", "TFRecord" and so on.
std::string_view format_name(InputFormat format);

/// What a regular file holds, judged by its first bytes.
InputFormat detect_format(const std::shared_ptr<File>& file);

/// For a file whose content cannot tell, being empty or damaged.
bool is_named_like_records(const std::filesystem::path& file);

/// Hidden files, and markers such as _SUCCESS.
bool is_bookkeeping(std::string_view name);

/// The files that one of Dataset's names stands for. From a folder that holds TFRecord files, only
/// those are taken; from any other, the files of its most common format.
std::vector<std::filesystem::path> expand_name(const std::filesystem::path& name,
                                               std::vector<std::string>& notices);

}  // namespace tfkeep

#pragma once

#include <tfkeep/error.h>

#include <filesystem>
#include <optional>
#include <string_view>

namespace tfkeep {

/// For a file that starts with `head` and that people take for a table, such as a workbook or an
/// archive: the error that says what it is and how to make it readable.
std::optional<Error> foreign_file_error(std::string_view head, const std::filesystem::path& path);

}  // namespace tfkeep

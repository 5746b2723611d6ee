#pragma once

// The resolver, in this folder, turns what a user names into a set of files. This header has the
// names in a folder that are no data: other tools' bookkeeping.

#include <string_view>

namespace tfkeep::formats {

/// A file of this name is some tool's scratch, such as rsync's partial copy or macOS's "._name".
inline bool is_hidden(std::string_view name) { return name.starts_with('.'); }

/// Beside tables or records, such as Spark's _SUCCESS. Among images it is an ordinary name.
inline bool is_marker(std::string_view name) { return name.starts_with('_'); }

/// A folder of this name is never a class or a split. macOS adds __MACOSX to its ZIP archives.
inline bool is_tool_folder(std::string_view name) { return is_hidden(name) || name == "__MACOSX"; }

}  // namespace tfkeep::formats

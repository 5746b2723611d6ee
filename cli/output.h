#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace tfkeep::cli {

/// Writes data to stdout, buffered. Throws Io or BrokenPipe.
void print(std::string_view text);
void flush_printed();

/// Writes one line that is not data to stderr, escaped for the terminal, after what was printed.
void note(std::string_view line);

/// The width of stdout if it is a terminal.
std::optional<std::size_t> terminal_width();

enum class Style { Plain, Bold, Dim, Red, Green, Yellow, Blue, Magenta, Cyan };

/// `text` in that style if stdout is a terminal and NO_COLOR is unset.
std::string styled(std::string_view text, Style style);

}  // namespace tfkeep::cli

#pragma once

// What the text of a table's cell looks like, for every reader of tables.

#include <optional>
#include <string>
#include <string_view>

namespace tfkeep::formats {

/// Without spaces, tabs and line ends around it.
std::string_view trimmed(std::string_view text);

/// Whether `text` is `word`, which is in lower case, in any case.
bool spells(std::string_view text, std::string_view word);

/// Whether a cell is one of the words, such as NA or #DIV/0!, that stand for a missing number.
bool is_placeholder(std::string_view cell);

enum class CellShape { Missing, Number, Date, Word };

/// A rough look, for telling a header from data. A time of day is a Date; nan and inf are Missing.
CellShape shape_of(std::string_view cell);

/// The '.' or ',' of a number that has one and no other; '\0' for any other cell.
char lone_mark(std::string_view cell);
/// True of 1.234 and 12,345, whose mark may as well separate thousands.
bool has_doubtful_mark(std::string_view cell);

/// A number without the formatting that a spreadsheet or a locale gave it. Points and commas stay.
struct PlainNumber {
  std::string text;
  /// True if it only had a typographic minus, or thousands set apart by a no-break space or an
  /// apostrophe. $5, 5%, (5), 5- and 5 000 may also be text.
  bool is_certain = true;
};

/// Nullopt if the cell is a plain number already, or is no number.
std::optional<PlainNumber> parse_formatted_number(std::string_view cell);

}  // namespace tfkeep::formats

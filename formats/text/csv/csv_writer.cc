#include "formats/text/csv/csv_writer.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/text.h"

namespace tfkeep::formats {
namespace {

bool is_signed_number(std::string_view text) {
  if (text.size() < 2 || (text[0] != '+' && text[0] != '-')) return false;
  if (text[1] != '.' && (text[1] < '0' || text[1] > '9')) return false;
  double ignored = 0;
  const char* const end = text.data() + text.size();
  return std::from_chars(text.data() + 1, end, ignored).ptr == end;
}

bool is_formula(std::string_view text) {
  if (text.starts_with('\t') || text.starts_with('\r')) return true;
  text.remove_prefix(std::min(text.find_first_not_of(" \n"), text.size()));
  return !text.empty() && std::string_view("=+-@").find(text[0]) != std::string_view::npos &&
         !is_signed_number(text);
}

bool needs_quotes(char character) {
  return character == ',' || character == '"' || character == '\n' || character == '\r';
}

template <class Number>
CsvWriter& write_number(CsvWriter& csv, Number number) {
  if (std::isnan(number)) return csv.encoded("nan");
  char digits[32];
  return csv.encoded({digits, std::to_chars(digits, digits + sizeof digits, number).ptr});
}

}  // namespace

CsvWriter& CsvWriter::text(std::string_view cell) {
  const bool guarded = !raw_ && is_formula(cell);
  const bool quoted = cell.empty() || std::any_of(cell.begin(), cell.end(), needs_quotes);
  if (!guarded && !quoted) return encoded(cell);
  encoded(quoted ? "\"" : "");
  row_ = Row::Filled;
  if (guarded) {
    out_ += '\'';
    ++guarded_cells_;
  }
  for (const char character : cell) out_.append(character == '"' ? 2 : 1, character);
  if (quoted) out_ += '"';
  return *this;
}

CsvWriter& CsvWriter::number(float cell) { return write_number(*this, cell); }

CsvWriter& CsvWriter::number(double cell) { return write_number(*this, cell); }

CsvWriter& CsvWriter::number(std::int64_t cell) { return write_number(*this, cell); }

CsvWriter& CsvWriter::encoded(std::string_view cells) {
  if (row_ != Row::Unstarted) out_ += ',';
  row_ = row_ != Row::Filled && cells.empty() ? Row::Blank : Row::Filled;
  out_ += cells;
  return *this;
}

CsvWriter& CsvWriter::end_row() {
  if (row_ == Row::Blank) out_ += "\"\"";  // Readers skip a row without quotes or text.
  out_ += '\n';
  row_ = Row::Unstarted;
  return *this;
}

std::string describe_guarded_cells(std::uint64_t count) {
  return counted(count, "text cell") +
         " that a spreadsheet would run as a formula got a leading apostrophe; --raw leaves it out";
}

}  // namespace tfkeep::formats

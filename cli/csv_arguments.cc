#include "cli/csv_arguments.h"

#include <tfkeep/error.h>

#include "base/text.h"

namespace tfkeep::cli {

void CsvArguments::add_to(Command& command) {
  command.option("--delimiter", "CHARACTER", &delimiter_, "Of a CSV input; also \"tab\"");
  command.option("--header-line", "N", &header_line_, "The line that names the columns");
  command.option("--header-rows", "N", &header_rows_,
                 "The header has N rows, such as names and units");
  command.flag("--no-header", no_header_, "The first line is data; columns are named by position");
  command.flag("--no-quotes", no_quotes_, "A double quote is ordinary text");
  command.flag("--quotes", quotes_, "Quotes enclose a cell, even one that looks like rows of TSV");
  command.flag("--backslash-escapes", backslash_escapes_,
               "Inside quotes, a backslash escapes a quote, as Spark writes it");
}

CsvOptions CsvArguments::options() const {
  CsvOptions csv{.header_line = no_header_ ? 0 : header_line_,
                 .backslash_escapes = backslash_escapes_,
                 .header_rows = header_rows_};
  if (quotes_ || no_quotes_) csv.quotes = !no_quotes_;
  if (delimiter_ == "tab" || delimiter_ == "\\t") {
    csv.delimiter = '\t';
  } else if (delimiter_) {
    if (delimiter_->size() != 1 || !is_utf8(*delimiter_)) {
      throw Error(ErrorCode::InvalidArgument,
                  "--delimiter takes one ASCII character or \"tab\", not " + quote(*delimiter_));
    }
    csv.delimiter = delimiter_->front();
  }
  return csv;
}

}  // namespace tfkeep::cli

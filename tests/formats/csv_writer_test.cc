#include "formats/text/csv/csv_writer.h"

#include <gtest/gtest.h>

#include <cmath>

namespace tfkeep::test {
namespace {

using namespace formats;

TEST(CsvWriter, QuotesAndGuardsOnlyTheTextThatNeedsIt) {
  const struct {
    std::string_view cell, written, raw;
  } cases[] = {{"a b", "a b", "a b"},
               {"", R"("")", R"("")"},
               {"a,\"b\"\n", "\"a,\"\"b\"\"\n\"", "\"a,\"\"b\"\"\n\""},
               {"=1+1", "'=1+1", "=1+1"},
               {" @SUM(1,2)", "\"' @SUM(1,2)\"", "\" @SUM(1,2)\""},
               {"\t1", "'\t1", "\t1"},
               {"-1+A1", "'-1+A1", "-1+A1"},
               {"-inf", "'-inf", "-inf"},
               {"-1.5e3", "-1.5e3", "-1.5e3"},
               {"+44", "+44", "+44"}};
  for (const auto& row : cases) {
    std::string out;
    std::string raw;
    EXPECT_EQ(CsvWriter(out).text(row.cell).guarded_cells(), row.written != row.raw ? 1 : 0);
    EXPECT_EQ(CsvWriter(raw, true).text(row.cell).guarded_cells(), 0);
    EXPECT_EQ(out, row.written);
    EXPECT_EQ(raw, row.raw);
  }
}

TEST(CsvWriter, KeepsNumbersExactAndNoRowBlank) {
  std::string out;
  CsvWriter csv(out);
  csv.missing().number(0.1F).number(-NAN).number(-INFINITY).number(INT64_MIN).end_row();
  csv.missing().end_row().missing().missing().end_row();
  EXPECT_EQ(out, ",0.1,nan,-inf,-9223372036854775808\n\"\"\n,\"\"\n");
}

}  // namespace
}  // namespace tfkeep::test

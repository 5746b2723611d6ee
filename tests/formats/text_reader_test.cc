#include <gmock/gmock.h>

#include "formats/text/csv/csv_reader.h"
#include "formats/text/json/json_reader.h"
#include "tests/support/property.h"
#include "tests/support/support.h"

namespace tfkeep::test {
namespace {

using namespace storage;
using namespace formats;
using testing::HasSubstr;
using Rows = std::vector<std::vector<std::string>>;

/// The names, then each row with its line in front. Throws for the first bad row.
Rows read_csv(const std::string& content, const CsvOptions& options = {}) {
  const TempFolder folder;
  put_file(folder / "t", content);
  CsvReader reader(open_input(folder / "t"), options);
  Rows rows{reader.layout().names};
  for (CsvChunk chunk; reader.read(chunk);) {
    reader.split(chunk);
    if (!chunk.bad_rows().empty()) throw chunk.bad_rows()[0].error_in("t");
    for (std::size_t row = 0; row < chunk.rows(); ++row) {
      rows.push_back({std::to_string(chunk.lines()[row])});
      for (std::size_t column = 0; column < rows[0].size(); ++column) {
        rows.back().emplace_back(chunk.cell(row, column));
      }
    }
  }
  return rows;
}

/// Each row as its line and its scalars. Throws for the first bad row.
std::string read_json(const std::string& content) {
  const TempFolder folder;
  put_file(folder / "t", content);
  JsonReader reader(open_input(folder / "t"));
  std::string out;
  for (JsonChunk chunk; reader.read(chunk);) {
    reader.split(chunk);
    if (!chunk.bad_rows().empty()) throw chunk.bad_rows()[0].error_in("t");
    for (std::size_t row = 0; row < chunk.rows(); ++row) {
      out += std::to_string(chunk.lines()[row]) + ":";
      for (const JsonValue& value : std::span(&chunk.row(row), chunk.row(row).extent).subspan(1)) {
        out += std::string(value.key) + "=" + std::string(value.text) + " ";
      }
    }
  }
  return out;
}

TEST(CsvReader, ReadsRandomTablesOnEveryInstructionSet) {
  on_every_simd_target([] {
    for_seeds(4, [](std::mt19937_64& random) {
      const char delimiter = ",;\t|"[random() % 4];
      const std::string line_end = std::vector<std::string>{"\n", "\r\n", "\r"}[random() % 3];
      const std::vector<std::string> pieces{"a",  "bcdefg", "\"", "é",
                                            "\n", "\r\n",   " ",  {delimiter}};
      Rows expected{{"x", "y"}};
      std::string content = std::string("x") + delimiter + "y";
      for (int line = 2; content.size() < 300'000; ++line) {
        expected.push_back({std::to_string(line)});
        for (const std::string& before : {line_end, std::string(1, delimiter)}) {
          std::string cell = before == line_end ? "k" : "";
          std::string doubled = cell;
          for (int count = between(random, 0, 6); count > 0; --count) {
            const std::string& piece = pieces[random() % pieces.size()];
            cell += piece;
            doubled += piece == "\"" ? "\"\"" : piece;
            line += piece.ends_with('\n') ? 1 : 0;
          }
          const bool must_quote =
              cell.starts_with('"') || cell.find_first_of({'\n', delimiter}) != std::string::npos;
          content.append(before).append(must_quote || random() % 4 == 0 ? '"' + doubled + '"'
                                                                        : cell);
          expected.back().push_back(cell);
        }
      }
      EXPECT_TRUE(read_csv(content, {.delimiter = delimiter, .quotes = true}) == expected);
    });
  });
}

TEST(CsvReader, FindsTheHeader) {
  EXPECT_EQ(read_csv("Sales, 2024\n\na;b\n1,5;x\n2;y"),
            (Rows{{"a", "b"}, {"4", "1,5", "x"}, {"5", "2", "y"}}));
  EXPECT_EQ(read_csv("Sales,,\na,b,\n1,x\n"), (Rows{{"a", "b", "column_3"}, {"3", "1", "x", ""}}));
  EXPECT_EQ(read_csv("sep=|\r\na,b|c\r\n1|2"), (Rows{{"a,b", "c"}, {"3", "1", "2"}}));
  EXPECT_EQ(read_csv("a, b\n1, \"x, y\"\n"), (Rows{{"a", "b"}, {"2", "1", "x, y"}}));
  EXPECT_EQ(read_csv("a, b\n1,\"x, y\"\n"), (Rows{{"a", "b"}, {"2", "1", "x, y"}}));
  EXPECT_EQ(read_csv("x^2\n1\n"), (Rows{{"x^2"}, {"2", "1"}}));
  EXPECT_EQ(read_csv("1,2\n", {.header_line = 0}),
            (Rows{{"column_1", "column_2"}, {"1", "1", "2"}}));
}

TEST(CsvReader, NamesTheLineAndTheOptionWhereItCannotTell) {
  const std::pair<std::string, std::string> cases[] = {
      {"a,b;c\n1,2;3\n", "--delimiter"},
      {"name\nSmith, John\nDoe, Jane\n", "--header-line"},
      {"5.1,3.5,setosa\n4.9,3.0,setosa\n", "--no-header"},
      {"a,b,a\n1,2,3\n", "columns 1 and 3 are both named \"a\""},
      {"a,b\n1,2\n3\n", "line 3: the row has 1 cell"},
      {"a,b\n1,2\n3,\"x\n4,5\n", "line 3: a quote is never closed"},
      {"a,b\n1,2\n3,\"x\"y\n", "line 3: a quoted cell goes on"},
      {"a,b\n1,2\n3,caf\xe9\n", "line 3: byte 0xe9 is not UTF-8"},
      {"\n\n", "no header and no rows"}};
  for (const auto& row : cases) {
    EXPECT_THAT(error_from([&] { read_csv(row.first); }).what(), HasSubstr(row.second));
  }
}

TEST(JsonReader, ReadsLinesArraysAndIndentedObjects) {
  EXPECT_EQ(
      read_json("{\"a\":NaN,\"b\\n\":\"\\u00e9\"}\r\n\r\n{\"c\": [123456789012345678901 , null]}"),
      "1:a=NaN b\n=é 3:c= =123456789012345678901 =null ");
  EXPECT_EQ(read_json("[\n{\"a\": \"]}\"},\n{\"a\": true}]\n"), "2:a=]} 3:a=true ");
  EXPECT_EQ(read_json("{\n \"a\": 1\n}\n{\n \"a\": -2e3\n}"), "1:a=1 4:a=-2e3 ");
}

TEST(JsonReader, RefusesWhatIsNotJson) {
  for (const std::string row :
       {R"({"a":01})", R"({"a":1.})", R"({"a":tru})", R"({"a":1 2})", R"({"a":1}{"b":2})", "3",
        R"({"a":[1,]})", R"({"a":})", R"({"a":1,})", R"({"a":"x)", R"({"a":[1})", R"({"a":{"b":1})",
        R"({"a":"\x"})", R"({"a":"x" "y"})", R"({"a":"x":1})", "{", "{\"a\":\"\xff\"}"}) {
    EXPECT_THAT(error_from([&] { read_json("{}\n" + row + "\n{}"); }).what(), HasSubstr("line 2"))
        << row;
  }
  for (const std::string content : {"[{},", "[{}{}]", "[{}]x", "[1]", "[{},]"}) {
    EXPECT_THAT(error_from([&] { read_json(content); }).what(), HasSubstr("line 1")) << content;
  }
}

}  // namespace
}  // namespace tfkeep::test

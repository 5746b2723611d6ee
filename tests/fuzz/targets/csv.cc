// CSV's layout, cells and numbers, on the way to a dataset and to a log.

#include <tfkeep/convert_records.h>
#include <tfkeep/table_import.h>

#include <cstdlib>

#include "base/simd.h"
#include "formats/text/cell_number.h"
#include "formats/text/csv/csv_reader.h"
#include "tests/fuzz/target.h"

namespace tfkeep::fuzz::csv_target {
namespace {

using namespace storage;
using namespace formats;

/// Every cell, or as many as come before a refusal, and then its text.
Strings cells_in(const Path& path, const ConvertRecordsOptions& options) {
  Strings cells;
  const auto refusal = refusal_of([&] {
    CsvReader reader(open_input(path), options.csv, options.encoding);
    for (CsvChunk chunk; reader.read(chunk);) {
      reader.split(chunk);
      for (const CsvCell cell : chunk.cells())
        cells.emplace_back(chunk.text() + cell.begin, cell.size);
    }
  });
  if (refusal) cells.emplace_back(refusal->what());
  return cells;
}

void check_number(const std::string& cell) {
  const Number number = read_number(cell, {});
  char* end = nullptr;
  const float real = std::strtof(cell.c_str(), &end);
  if (end != cell.c_str() + cell.size() || (number.traits & trait::not_finite) != 0) return;
  require((number.traits & trait::fits_float) == 0 || number.real == real,
          "a number is the float that strtof reads");
}

void run(std::string_view input, const Path& folder) {
  const unsigned choice = take_choice(input);
  ConvertRecordsOptions options{.skip_bad_rows = (choice & 1) != 0};
  if ((choice & 2) != 0) options.csv.header_line = 0;
  if ((choice & 4) != 0) options.csv.quotes = false;
  options.csv.backslash_escapes = (choice & 32) != 0;
  if ((choice & 8) != 0) options.encoding = (choice & 16) != 0 ? "utf-16" : "windows-1252";
  const Path path = folder / "table.csv";
  test::put_file(path, input);

  set_simd_target(supported_simd_targets().front());
  const Strings cells = cells_in(path, options);
  set_simd_target(supported_simd_targets().back());
  require(cells == cells_in(path, options), "instruction sets agree");
  for (const std::string& cell : cells) check_number(cell);

  if (choice == 'L') refusal_of([&] { log_table(path, folder / "log"); });
  ConvertRecordsReport report;
  if (refusal_of([&] { report = convert_records({path}, folder / "out.tfrecord", options); }))
    return;
  require(payloads_in(folder / "out.tfrecord").size() == report.records, "the count is true");
}

Strings seeds_from(const Path& file) {
  if (file.extension() != ".csv" && file.extension() != ".tsv") return {};
  return {"@" + test::contents_of(file).substr(0, 400)};
}

const Registration registration("csv",
                                {run,
                                 seeds_from,
                                 {"@id,name,x\r\n1,\"a,\"\"b\"\"\n\",0.5\r\n007,,NA\r\n",
                                  "ATitle\n\na;b\n1,5;1.234,5\n2;3e9\n", "@a\tb\n16777217\t-inf\n",
                                  "Lstep,loss,wall_time\n0,0.5,1\n1,nan,2\n"}});

}  // namespace
}  // namespace tfkeep::fuzz::csv_target

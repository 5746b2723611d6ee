// JSON and JSON Lines, held equal to nlohmann's parser, on the way to a dataset and to a log.

#include <tfkeep/convert_records.h>
#include <tfkeep/table_import.h>

#include <nlohmann/json.hpp>

#include "formats/text/json/json_reader.h"
#include "tests/fuzz/target.h"

namespace tfkeep::fuzz::json_target {
namespace {

using namespace storage;
using namespace formats;
using Json = nlohmann::json;

Json json_of(const JsonValue& value) {
  if (value.type == JsonValue::Type::String) return std::string(value.text);
  if (value.type != JsonValue::Type::Object && value.type != JsonValue::Type::Array)
    return Json::parse(value.text, nullptr, false);
  Json members = value.type == JsonValue::Type::Object ? Json::object() : Json::array();
  for (const JsonValue& member : value) {
    (members.is_object() ? members[std::string(member.key)] : members.emplace_back()) =
        json_of(member);
  }
  return members;
}

void compare_with_nlohmann(std::string_view text, const Path& path) {
  std::vector<Json> rows;
  bool has_bad_rows = false;
  const auto refusal = refusal_of([&] {
    JsonReader reader(open_input(path));
    for (JsonChunk chunk; reader.read(chunk);) {
      reader.split(chunk);
      has_bad_rows |= !chunk.bad_rows().empty();
      for (std::size_t row = 0; row < chunk.rows(); ++row) rows.push_back(json_of(chunk.row(row)));
    }
  });
  // nlohmann takes a zero byte for the end of the text.
  const Json expected = Json::parse(text, nullptr, false);
  if (refusal || has_bad_rows || !expected.is_structured() || text.find('\0') != std::string::npos)
    return;
  require(Json(rows) == (expected.is_array() ? expected : Json::array({expected})),
          "the rows are those that nlohmann reads");
}

void run(std::string_view input, const Path& folder) {
  const unsigned choice = take_choice(input);
  const Path path = folder / "rows.json";
  test::put_file(path, input);
  compare_with_nlohmann(input, path);

  if (choice == 'L') refusal_of([&] { log_table(path, folder / "log"); });
  const ConvertRecordsOptions options{.skip_bad_rows = (choice & 1) != 0};
  ConvertRecordsReport report;
  if (refusal_of([&] { report = convert_records({path}, folder / "out.tfrecord", options); }))
    return;
  require(payloads_in(folder / "out.tfrecord").size() == report.records, "the count is true");
}

Strings seeds_from(const Path& file) {
  if (file.extension() != ".jsonl") return {};
  return {"A" + test::contents_of(file).substr(0, 600)};
}

const Registration registration(
    "json",
    {run,
     seeds_from,
     {R"(@[{"a": 1, "b": {"c": [1.5, 2e3], "d": "\u00e9\n"}}, {"a": null, "e": [[1], [true]]}])",
      "A{\"a\": NaN, \"b\": 123456789012345678901234567890}\n\n{\"a\": -Infinity}\r\n",
      R"(@{"features": {"a": {"int64_list": [1]}, "b": {"bytes_list": [{"base64": "/w=="}]}}})",
      "L{\"step\": 1, \"train\": {\"loss\": 0.5}}\n{\"step\": 2, \"train\": {\"loss\": 1}}\n"}});

}  // namespace
}  // namespace tfkeep::fuzz::json_target

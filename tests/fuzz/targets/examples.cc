// Example and SequenceExample, held equal to libprotobuf, and what shows a record.

#include <tfkeep/inspect_records.h>
#include <tfkeep/parse_examples.h>

#include <nlohmann/json.hpp>

#include "base/text.h"
#include "records/example/decoder.h"
#include "records/example/encoder.h"
#include "tests/fuzz/target.h"
#include "tests/records/example_oracle.h"

namespace tfkeep::fuzz::examples_target {
namespace {

using namespace records;

/// Decodes the record twice, because only names that the decoder has met take its fast path.
void check_columns(Bytes payload, const std::optional<std::string>& expected) {
  BatchDecoder decoder;
  const Bytes payloads[] = {payload, payload};
  FrameBuffer frames;
  const auto refusal =
      refusal_of([&] { BatchEncoder().encode(decoder.decode(payloads).columns, 2, frames); });
  if (refusal && refusal->code() == ErrorCode::WrongKind) return;  // Steps of two kinds.
  require(refusal.has_value() != expected.has_value(), "columns refuse what libprotobuf does");
  if (refusal) return;
  for (const Bytes record : frames.block())
    require(text_of(record) == *expected, "columns hold what libprotobuf reads");
}

void parse_with_spec(Bytes payload, const SequenceExample& record, unsigned choice) {
  FeatureSpec spec{.length = static_cast<FeatureSpec::Length>(choice % 3),
                   .shape = (choice & 4) != 0 ? Shape{2} : Shape{},
                   .allow_missing = (choice & 8) != 0,
                   .is_text = (choice & 16) != 0};
  const auto parse = [&](const std::string& name, FeatureKind kind) {
    spec.name = name;
    spec.kind = kind;
    const Bytes payloads[] = {payload, {}, payload};
    refusal_of([&] { to_dense(parse_examples(payloads, {spec}).columns.at(0), spec); });
  };
  if (!record.context.empty())
    parse(record.context.begin()->first, kind_of(record.context.begin()->second));
  spec.is_feature_list = true;
  if (!record.feature_lists.empty())
    parse(record.feature_lists.begin()->first, static_cast<FeatureKind>(choice >> 6));
}

void run(std::string_view input, const Path&) {
  const unsigned choice = take_choice(input);
  const Bytes payload = bytes_of(input);
  const std::optional<std::string> expected = test::read_by_libprotobuf(std::string(input));
  SequenceExample record;
  const auto refusal = refusal_of([&] { record = SequenceExample::parse(payload); });
  require(refusal.has_value() != expected.has_value(), "parse() refuses what libprotobuf does");
  require(refusal || record.serialize() == *expected, "parse() reads what libprotobuf does");
  check_columns(payload, expected);
  parse_with_spec(payload, record, choice);

  const std::string shown = describe_record(payload, (choice & 32) != 0);
  require(is_utf8(shown) && shown.find('\x1b') == std::string::npos, "a record is shown as text");
  require(nlohmann::json::accept(record_json(payload)), "a record's JSON is valid");
}

Strings seeds_from(const Path& file) {
  Strings seeds = payloads_in(file);
  seeds.resize(std::min<std::size_t>(seeds.size(), 3));
  for (std::string& seed : seeds) seed.insert(0, "J");
  return seeds;
}

const Registration registration("examples", {run, seeds_from});

}  // namespace
}  // namespace tfkeep::fuzz::examples_target

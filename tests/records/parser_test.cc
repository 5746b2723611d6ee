#include <gmock/gmock.h>

#include "records/convert/types/number_block.h"
#include "records/example/decoder.h"
#include "records/example/encoder.h"
#include "tests/records/example_oracle.h"
#include "tests/support/property.h"
#include "tests/support/support.h"

namespace tfkeep::test {
namespace {

using namespace formats;
using namespace records;
using Random = std::mt19937_64;

Feature random_feature(Random& random, std::size_t kind) {
  const std::size_t count = random() % 3 == 0 ? random() % 40 : 1;
  BytesList texts;
  FloatList floats;
  Int64List integers;
  while (texts.size() < count) {
    texts.emplace_back(random() % (count == 1 ? 140 : 9), static_cast<char>(random()));
    floats.push_back(std::bit_cast<float>(static_cast<std::uint32_t>(random())));
    integers.push_back(static_cast<std::int64_t>(random() >> random() % 64));
  }
  return std::vector<Feature>{{}, texts, floats, integers}[kind];
}

/// Most names keep their kind, as in a real file, so that the decoder's fast path is taken.
SequenceExample random_record(Random& random) {
  const std::vector<std::string> names{"",
                                       "a",
                                       "b",
                                       "é",
                                       "eight_ch",
                                       "nine_char",
                                       "same_head_1_same_tail",
                                       "same_head_2_same_tail",
                                       std::string(50, 'k'),
                                       std::string(130, 'k')};
  SequenceExample record;
  for (std::size_t index = 0; index < names.size(); ++index) {
    const std::size_t kind = random() % 10 == 0 ? random() % 4 : index % 3 + 1;
    if (random() % 2 == 0) record.context[names[index]] = random_feature(random, kind);
    if (random() % 20 != 0) continue;
    FeatureList& steps = record.feature_lists[names[index]];
    while (random() % 3 != 0) steps.push_back(random_feature(random, random() % 5 == 0 ? 0 : kind));
  }
  return record;
}

/// Encodings that no writer prefers and every parser must take, and plain damage.
std::string mutate(Random& random, std::string bytes) {
  const std::vector<std::string> tails{
      from_hex("0a 0c 0a 0a 12 05 1a 03 0a 01 07 0a 01 61"),        // Value, then key.
      from_hex("0a 0e 0a 0c 0a 01 61 12 07 1a 05 08 01 0a 01 02"),  // Unpacked, packed.
      from_hex("0a 13 0a 11 0a 01 62 12 0c 1a 03 0a 01 01 12 05 0d 00 00 80 3f"),  // Two kinds.
      from_hex("0a 11 0a 0f 0a 01 61 12 04 1a 02 08 01 12 04 1a 02 08 02"),        // Two values.
      from_hex("0a 07 0a 05 0a 01 61 18 05"),  // An unknown field.
      from_hex("2b 08 01 2c"),                 // A group.
      random_record(random).serialize()};
  if (random() % 3 == 0) return bytes + tails[random() % tails.size()];
  const std::size_t at = random() % bytes.size();
  switch (random() % 8) {
    case 0:
      return bytes.erase(at, 1);
    case 1:
      return bytes.substr(0, at);
    case 2:
      bytes[at] = static_cast<char>(random());
      return bytes;
    default:
      return flip_bit(bytes, at, between(random, 0, 7));
  }
}

template <class Read>
std::optional<std::string> unless_refused(Read read) {
  try {
    return read();
  } catch (const Error& error) {
    if (error.code() == ErrorCode::WrongKind) return "steps of two kinds";
    return std::nullopt;
  }
}

TEST(ExampleParser, AgreesWithLibprotobufOnRandomAndMutatedRecords) {
  const int seeds = sample_of(40);
  int accepted = 0;
  for_seeds(seeds, [&](Random& random) {
    BatchDecoder decoder;
    BatchEncoder encoder;
    for (int trial = 0; trial < 250; ++trial) {
      const std::string sound = random_record(random).serialize();
      ASSERT_EQ(read_by_libprotobuf(sound), sound);
      const std::string bytes = mutate(random, sound);
      const std::optional<std::string> expected = read_by_libprotobuf(bytes);
      ASSERT_EQ(unless_refused([&] { return SequenceExample::parse(bytes_of(bytes)).serialize(); }),
                expected)
          << testing::PrintToString(bytes);

      const std::optional<std::string> through_columns = unless_refused([&] {
        const Bytes payloads[] = {bytes_of(sound), bytes_of(bytes), bytes_of(sound)};
        FrameBuffer out;
        encoder.encode(decoder.decode(payloads).columns, 3, out);
        std::vector<std::string> records;
        for (const Bytes payload : out.block()) records.emplace_back(text_of(payload));
        EXPECT_TRUE(records[0] == sound && records[2] == sound);
        return records[1];
      });
      if (through_columns == "steps of two kinds") continue;
      ASSERT_EQ(through_columns, expected) << testing::PrintToString(bytes);
      accepted += expected ? 1 : 0;
    }
  });
  EXPECT_GT(accepted, seeds * 125);
}

void check_number_block(Random& random) {
  NumberBlock block;
  int read = 0;
  for (int trial = 0; trial < 10'000; ++trial) {
    const std::string_view alphabet = "0000000111223456789999.,-e +";
    std::string text(40, '\0');
    for (char& letter : text)
      letter = alphabet[random() % (random() % 4 == 0 ? alphabet.size() : 23)];
    const std::string_view cell(text.data(), random() % 18);
    const DecimalMarks marks{random() % 4 == 0 ? ',' : '.', random() % 2 == 0 ? ',' : '.'};
    const std::size_t lane = random() % 16;
    block.set(lane, cell);
    block.read(lane + 1, marks);
    if (block.traits[lane] == NumberBlock::unread) continue;
    ++read;
    const Number fast = block[lane];
    const Number plain = read_number(cell, marks);
    ASSERT_EQ(fast.traits, plain.traits) << cell;
    if ((plain.traits & trait::fits_int64) != 0) {
      ASSERT_EQ(fast.integer, plain.integer) << cell;
    }
    if ((plain.traits & trait::fits_float) != 0) {
      ASSERT_EQ(std::bit_cast<int>(fast.real), std::bit_cast<int>(plain.real)) << cell;
    }
  }
  EXPECT_GT(read, 2000);
}

TEST(NumberBlock, ChangesNoResult) {
  on_every_simd_target([] { for_seeds(sample_of(8), check_number_block); });
}

}  // namespace
}  // namespace tfkeep::test

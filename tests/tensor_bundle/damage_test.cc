#include <gmock/gmock.h>
#include <tfkeep/checkpoint_reader.h>

#include <map>

#include "formats/record/crc32c.h"
#include "formats/sorted_table/sorted_table.h"
#include "tests/support/property.h"
#include "tests/support/support.h"
#include "tests/tensor_bundle/tensors.h"

namespace tfkeep::test {
namespace {

using namespace formats;
using testing::ElementsAre;
using testing::HasSubstr;
using Records = std::map<std::string, std::string>;

const char* const one_shard = "08 01 1a 02 08 01";

std::string everything_in(const std::filesystem::path& prefix) {
  std::string all;
  for (const auto& [name, tensor] : load_checkpoint(prefix)->read_all())
    all += name + fingerprint(tensor);
  return all;
}

std::string table_of(const Records& records) {
  SortedTableWriter table;
  for (const auto& [key, hex] : records) table.add(key, from_hex(hex));
  return table.finish();
}

std::string crc_field(const std::string& checksummed) {
  std::string hex = " 35";
  const auto crc = static_cast<std::uint32_t>(masked_crc(bytes_of(checksummed)));
  for (int byte = 0; byte < 4; ++byte)
    hex += {' ', "0123456789abcdef"[crc >> (8 * byte + 4) & 15],
            "0123456789abcdef"[crc >> 8 * byte & 15]};
  return hex;
}

TEST(Damage, EveryCutAndFlippedBitIsReportedOrChangesNothing) {
  for (const std::string prefix : {"plain", "uneven", "v1"}) {
    const TempFolder folder;
    for (const auto& entry : std::filesystem::directory_iterator(testdata("checkpoints"))) {
      if (entry.path().filename().native().starts_with(prefix)) copy(entry.path(), folder.path());
    }
    const std::string sound = everything_in(folder / prefix);
    const auto is_reported = [&](const std::string& name, const std::string& content) {
      put_file(folder / name, content);
      try {
        EXPECT_EQ(everything_in(folder / prefix), sound) << name;
        EXPECT_TRUE(load_checkpoint(folder / prefix)->verify().empty()) << name;
        return false;
      } catch (const Error& error) {
        EXPECT_EQ(error.path(), folder / name) << error.what();
      }
      try {
        EXPECT_FALSE(load_checkpoint(folder / prefix)->verify().empty()) << name;
      } catch (const Error& error) {
        EXPECT_EQ(error.path(), folder / name) << error.what();
      }
      return true;
    };
    for (const std::string& name : folder.names()) {
      const std::string content = contents_of(folder / name);
      const bool is_data = name.find(".data-") != std::string::npos;
      std::size_t damages = 0;
      for (std::size_t at = 0; at < content.size(); ++at) {
        if (is_in_sample(damages++)) {
          EXPECT_TRUE(is_reported(name, content.substr(0, at))) << name << " cut at " << at;
        }
        for (int bit = 0; bit < 8; ++bit) {
          if (!is_in_sample(damages++)) continue;
          EXPECT_TRUE(is_reported(name, flip_bit(content, at, bit)) || !is_data) << name << at;
        }
      }
      put_file(folder / name, content);
    }
  }
}

TEST(Damage, AnIndexThatContradictsItselfIsRefusedBeforeAnythingIsAllocated) {
  const struct {
    const char* header;
    const char* entry;
    ErrorCode code;
    const char* fault;
  } cases[] = {
      {one_shard, "08 01 12 04 12 02 08 02 28 07", ErrorCode::Corrupt, "7 bytes cannot hold"},
      {one_shard, "08 01 12 00 18 01 28 04", ErrorCode::Corrupt, "shard 1 of 1"},
      {one_shard, "08 01 12 0d 12 0b 08 ff ff ff ff ff ff ff ff ff 01", ErrorCode::Corrupt,
       "negative"},
      {one_shard, "08 04 12 09 12 07 08 80 80 80 80 80 20 28 80 80 80 80 80 20",
       ErrorCode::Truncated, "reaches to byte 1099511627776"},
      {one_shard, "08 07 12 09 12 07 08 80 80 80 80 80 20 28 04", ErrorCode::Corrupt,
       "cannot hold string"},
      {one_shard, "08 01 12 04 12 02 08 02 3a 04 0a 02 10 01", ErrorCode::Corrupt, "has no entry"},
      {one_shard, "08 01 12 04 12 02 08 02 3a 04 0a 02 10 03", ErrorCode::Corrupt,
       "outside its shape"},
      {one_shard, "08 3f 12 00", ErrorCode::Unsupported, "number 63"},
      {one_shard, "08", ErrorCode::Corrupt, "cannot be parsed"},
      {"08 01 1a 04 08 02 10 02", "08 01", ErrorCode::Unsupported, "format version"},
      {"", "08 01", ErrorCode::WrongKind, "no bundle header"}};
  for (const auto& row : cases) {
    SCOPED_TRACE(row.fault);
    const TempFolder folder;
    put_file(folder / "c.index", table_of({{"", row.header}, {"w", row.entry}}));
    put_file(folder / "c.data-00000-of-00001", "12345678");
    const Error error = error_from([&] { everything_in(folder / "c"); });
    EXPECT_EQ(error.code(), row.code);
    EXPECT_THAT(error.what(), HasSubstr(row.fault));
  }
}

TEST(Damage, BlockSizesThatLevelDbWouldTrustAreRefused) {
  const auto table = [](const std::string& block, char type, const std::string& handle) {
    std::string bytes = block + type + "crc.";
    store(&bytes[block.size() + 1], masked_crc(bytes_of(block + type)));
    std::string footer = from_hex("00 00 " + handle);
    footer.resize(40);
    return bytes + footer + from_hex("57 fb 80 8b 24 75 47 db");
  };
  const std::string tables[] = {
      table("", 0, "00 80 80 80 80 80 20"), table("", 0, "00 fb ff ff ff ff ff ff ff ff 01"),
      table(from_hex("ff ff ff ff 0f"), 1, "00 05"),
      table(from_hex("00 01 07 7a 00 80 80 80 80 80 20 00 00 00 00 01 00 00 00"), 0, "00 13"),
      table(from_hex("00 01 02 7a 00 01 02 00 00 00 01 00 00 00"), 0, "00 0e")};
  for (const std::string& bytes : tables) {
    const TempFolder folder;
    put_file(folder / "c.index", bytes);
    EXPECT_EQ(error_from([&] { load_checkpoint(folder / "c"); }).code(), ErrorCode::Corrupt);
  }
}

TEST(Bundle, SwapsTheBytesOfABigEndianCheckpoint) {
  const TempFolder folder;
  const std::string numbers = from_hex("3f 80 00 00 40 00 00 00");
  const std::string lengths = from_hex("00 00 00 02");
  std::string seal(4, '\0');
  store(seal.data(), __builtin_bswap32(static_cast<std::uint32_t>(masked_crc(bytes_of(lengths)))));
  put_file(folder / "c.data-00000-of-00001", numbers + "\2" + seal + "ab");
  put_file(folder / "c.index",
           table_of({{"", "08 01 10 01 1a 02 08 01"},
                     {"complex", "08 08 12 00 28 08" + crc_field(numbers)},
                     {"floats", "08 01 12 04 12 02 08 02 28 08" + crc_field(numbers)},
                     {"word", "08 07 12 00 20 08 28 07" + crc_field(lengths + seal + "ab")}}));
  const NamedTensors all = load_checkpoint(folder / "c")->read_all();
  EXPECT_THAT(floats_of(all.at("floats")), ElementsAre(1, 2));
  EXPECT_EQ(all.at("complex").values<std::complex<float>>()[0], std::complex<float>(1, 2));
  EXPECT_EQ(all.at("word").strings()[0], "ab");
}

TEST(Damage, ReadingPartOfATensorVerifiesAllOfIt) {
  const TempFolder folder;
  copy(testdata("checkpoints/plain.index"), folder.path());
  put_file(folder / "plain.data-00000-of-00001",
           flip_bit(contents_of(testdata("checkpoints/plain.data-00000-of-00001")), 31));
  const auto checkpoint = load_checkpoint(folder / "plain");
  const std::uint64_t first[] = {0};
  const std::function<void()> reads[] = {
      [&] { (void)checkpoint->read_slice("kernel", {{0, 0}, {1, 1}}); },
      [&] { (void)checkpoint->read_elements("kernel", first); },
      [&] { (void)checkpoint->map("kernel"); },
      [&] { checkpoint->read_in_chunks("kernel", [](auto, auto&) { FAIL(); }); }};
  for (const auto& read : reads) EXPECT_EQ(error_from(read).offset(), 8);
  const std::vector<Damage> damage = checkpoint->verify();
  ASSERT_EQ(damage.size(), 1);
  EXPECT_EQ(damage[0].tensor, "kernel");
}

}  // namespace
}  // namespace tfkeep::test

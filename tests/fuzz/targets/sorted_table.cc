// The sorted table's blocks, and the V1 checkpoints that are made of one.

#include "formats/sorted_table/sorted_table.h"

#include <protozero/varint.hpp>

#include "formats/record/crc32c.h"
#include "tests/fuzz/target.h"

namespace tfkeep::fuzz::sorted_table_target {
namespace {

using namespace formats;

constexpr std::size_t checksum_size = 4;
constexpr std::size_t footer_size = 48;

/// Each block ends in the byte that names its compression, and the last lists the others.
std::string table_of_blocks(const Strings& blocks) {
  std::string table;
  std::string footer;
  for (const std::string& block : blocks) {
    footer.assign(2, '\0');
    protozero::write_varint(std::back_inserter(footer), table.size());
    protozero::write_varint(std::back_inserter(footer), block.size() - 1);
    table += block + "crc.";
    store(&table[table.size() - checksum_size], masked_crc(bytes_of(block)));
  }
  footer.resize(footer_size - 8);
  return table + footer + test::from_hex("57 fb 80 8b 24 75 47 db");
}

/// A block ends where the checksum of the bytes so far follows.
Strings blocks_of(std::string_view table) {
  Strings blocks;
  for (std::size_t size = 1; size + checksum_size <= table.size(); ++size) {
    if (load<MaskedCrc>(&table[size]) != masked_crc(bytes_of(table.substr(0, size)))) continue;
    blocks.emplace_back(table.substr(0, size));
    table.remove_prefix(std::exchange(size, 0) + checksum_size);
  }
  return blocks;
}

void run(std::string_view input, const Path& folder) {
  const unsigned choice = take_choice(input);
  const bool has_blocks = choice == 'B';
  const Strings parts = parts_of(input);
  std::map<std::string, std::string> records;
  for (std::size_t at = 0; at + 1 < parts.size(); at += 2) records[parts[at]] = parts[at + 1];
  if (choice == 'L' && !records.empty()) records.rbegin()->second.append(512 << 10, '\0');
  const Path path = folder / "v1";
  test::put_file(path, has_blocks ? table_of_blocks(parts) : table_of(records));

  const Strings found = keys_and_values_in(path);
  require(has_blocks || found.size() == 2 * records.size(), "a table gives all that was put in");
  refusal_of([&] {
    const SortedTableReader table(path);
    for (std::size_t at = 0; at < found.size(); at += 2) {
      const bool is_found = table.find(found[at], [&](std::string_view, std::string_view value) {
        require(has_blocks || value == records.at(found[at]), "a key gives its value");
      });
      require(is_found || has_blocks, "every key is found");
    }
  });
  read_every_way(path);
}

Strings seeds_from(const Path& file) {
  if (file_size(file) > 8192 || !is_sorted_table(file)) return {};
  Strings seeds{"B" + joined(blocks_of(test::contents_of(file)))};
  if (file.extension() != ".index") seeds.push_back("R" + joined(keys_and_values_in(file)));
  return seeds;
}

// The float32 vector "w", whose 512 KiB of values run() adds.
const std::string large_slice =
    "L" +
    joined({"", test::from_hex("0a 13 0a 11 0a 01 77 12 06 12 04 08 80 80 08 18 01 22 02 0a 00"),
            test::from_hex("00 77 00 01 01 01 80 7f"),
            test::from_hex("12 8b 80 20 0a 01 77 1a 84 80 20 2a 80 80 20")});

const Registration registration("sorted_table", {run, seeds_from, {large_slice}});

}  // namespace
}  // namespace tfkeep::fuzz::sorted_table_target

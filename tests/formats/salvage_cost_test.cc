// Salvage does work in proportion to a file's size, whatever the file holds.

#include <gtest/gtest.h>
#include <tfkeep/record_salvage.h>

#include "formats/record/record_frame.h"
#include "tests/support/faulty_files.h"
#include "tests/support/support.h"

namespace {

std::uint64_t checksummed_bytes = 0;

}  // namespace

// The linker sends every checksum of more than 256 bytes through here. Shorter ones cannot add up
// to more than a fixed amount for each byte of the file.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" unsigned __real_crc32_iscsi(unsigned char* data, int size, unsigned state);
extern "C" unsigned __wrap_crc32_iscsi(unsigned char* data, int size, unsigned state) {
  checksummed_bytes += static_cast<std::uint64_t>(size);
  return __real_crc32_iscsi(data, size, state);
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

namespace tfkeep::test {
namespace {

using namespace formats;

std::string header_of(std::uint64_t length) {
  std::string header(frame_header_size, '\0');
  store_frame_header(reinterpret_cast<std::byte*>(header.data()), length);
  return header;
}

std::string repeated(const std::string& pattern, std::size_t size) {
  std::string file;
  while (file.size() < size) file += pattern;
  return file;
}

/// Each record holds the next, and all fail their payload checksums.
std::string nested_records(std::size_t size) {
  std::string file;
  for (std::size_t left = size; left >= frame_overhead; left -= frame_overhead)
    file += header_of(left - frame_overhead);
  file.resize(size + 1, 'x');
  return file;
}

std::string empty_record() { return header_of(0) + from_hex("d8 ea 82 a2"); }

constexpr struct {
  const char* name;
  std::string (*make)(std::size_t size);
} hard_files[] = {
    {"zeros", [](std::size_t size) { return std::string(size, '\0'); }},
    {"headers that reach halfway",
     [](std::size_t size) { return repeated(header_of(size / 2 + 1), size); }},
    {"headers that reach past the end",
     [](std::size_t size) { return repeated(header_of(size), size); }},
    {"such headers between records",
     [](std::size_t size) { return repeated(header_of(size / 2 + 1) + empty_record(), size); }},
    {"nested records", nested_records},
    {"damage between all records",
     [](std::size_t size) { return repeated(empty_record() + "x", size); }},
    {"gzip headers", [](std::size_t size) { return repeated("\x1f\x8b\x08\xe0", size); }},
    {"flushes before bad blocks", [](std::size_t size) {
       return from_hex("78 9c") + repeated(from_hex("07 00 00 ff ff"), size);
     }}};

TEST(Salvage, ReadsAndChecksumsInProportionToTheSizeOfAnyFile) {
  for (const auto& [name, make] : hard_files) {
    for (const std::size_t size : {160'000, 1'600'000}) {
      SCOPED_TRACE(name + (", " + std::to_string(size)));
      const TempFolder folder;
      const std::string content = make(size);
      put_file(folder / "data", content);
      std::uint64_t read_bytes = 0;
      const FaultyFiles files([&](const FileCall& call) { read_bytes += call.size; });
      checksummed_bytes = 0;
      EXPECT_NE(salvage_records(folder / "data", {}).damage_count, 0);
      // Checksumming each false frame anew would take thousands of times the size.
      EXPECT_LE(checksummed_bytes, 200 * size);
      EXPECT_LE(read_bytes, size + (1 << 20));
    }
  }
}

TEST(Salvage, IsSeenToChecksumASoundFileOnce) {
  std::string frame(10'000 + frame_overhead, 'x');
  seal_frame(reinterpret_cast<std::byte*>(frame.data()), 10'000);
  const TempFolder folder;
  put_file(folder / "data", frame + frame);
  checksummed_bytes = 0;
  EXPECT_EQ(salvage_records(folder / "data", {}).records, 2);
  EXPECT_NEAR(checksummed_bytes, 20'000, 100);
}

}  // namespace
}  // namespace tfkeep::test

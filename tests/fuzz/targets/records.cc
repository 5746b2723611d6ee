// Record framing, gzip and zlib, salvage, ranges and the record index.

#include <tfkeep/record_index.h>
#include <tfkeep/record_reader.h>
#include <tfkeep/record_salvage.h>
#include <zlib.h>

#include <algorithm>

#include "formats/record/record_frame.h"
#include "tests/fuzz/target.h"

namespace tfkeep::fuzz::records_target {
namespace {

using namespace formats;

/// Each part is a record, loose bytes, a sound header with any length, or a record around all
/// that came before it.
std::string content_of(const Strings& parts) {
  std::string content;
  for (std::string_view part : parts) {
    const unsigned kind = take_choice(part);
    if (kind == 'B') {
      content += part;
    } else if (kind == 'H') {
      std::uint64_t length = 0;
      part.copy(reinterpret_cast<char*>(&length), sizeof length);
      std::byte header[frame_header_size];
      store_frame_header(header, length);
      content += text_of(header);
    } else if (kind == 'N') {
      content = framed(content.append(part));
    } else if (kind == 'L' && content.size() < 500'000) {
      content += framed(std::string((384 << 10) - 64 + take_choice(part), 'x'));  // About a block.
    } else {
      content += framed(part);
    }
  }
  return content;
}

std::string zlib_of(const std::string& content) {
  uLongf size = compressBound(content.size());
  std::string packed(size, '\0');
  compress2(reinterpret_cast<Bytef*>(packed.data()), &size,
            reinterpret_cast<const Bytef*>(content.data()), content.size(), 1);
  return packed.substr(0, size);
}

std::optional<Error> read_into(Strings& records, const Path& path, std::uint64_t begin = 0,
                               std::optional<std::uint64_t> end = {}) {
  return refusal_of([&] {
    RecordReader reader(path);
    if (end) reader.keep_to(begin, *end);
    while (const auto payload = reader.next()) records.emplace_back(text_of(*payload));
  });
}

void check_plain_file(const Path& path, const Strings& records, const std::string& index) {
  const std::uint64_t size = file_size(path);
  Strings halves;
  if (!read_into(halves, path, 0, size / 2) && !read_into(halves, path, size / 2, size))
    require(halves == records, "adjoining ranges deliver each record once");

  test::put_file(path.parent_path() / "index", index);
  refusal_of([&] {
    const IndexedRecords indexed(path, path.parent_path() / "index");
    for (std::size_t number = 0; number < indexed.size(); ++number)
      require(indexed.read(number) == records.at(number), "an index gives the file's records");
  });
}

void run(std::string_view input, const Path& folder) {
  const bool is_compressed = take_choice(input) == 'Z';
  const Strings parts = parts_of(input);
  const std::string content = content_of({parts.begin() + 1, parts.end()});
  const Path path = folder / "records";
  test::put_file(path, is_compressed ? zlib_of(content) + parts[0] : content);

  Strings records;
  const std::optional<Error> fault = read_into(records, path);
  Strings in_blocks;
  const std::optional<Error> block_fault = refusal_of([&] {
    const test::ScopedThreadCount threads(3);
    RecordReader(path).read_blocks({}, [&](const RecordBlock& block, std::size_t) {
      for (const Bytes payload : block) in_blocks.emplace_back(text_of(payload));
    });
  });
  require(records == in_blocks, "parallel and serial reading give the same records");
  require(std::string(fault ? fault->what() : "") == (block_fault ? block_fault->what() : ""),
          "parallel and serial reading give the same error");

  Strings kept;
  std::uint64_t kept_bytes = 0;
  const SalvageReport report = salvage_records(path, [&](Bytes payload) {
    kept.emplace_back(text_of(payload));
    kept_bytes += payload.size() + frame_overhead;
  });
  require(fault.has_value() == (report.damage_count != 0), "reader and salvager agree on damage");
  require(records.size() <= kept.size() && std::equal(records.begin(), records.end(), kept.begin()),
          "salvage keeps all that the reader delivers");
  if (RecordReader(path).compression() != Compression::None) return;
  require(kept_bytes + report.skipped_bytes == file_size(path), "salvage accounts for every byte");
  if (!fault) check_plain_file(path, records, parts[0]);
}

Strings seeds_from(const Path& file) {
  if (payloads_in(file).empty()) return {};
  return {"P" + joined({"", "B" + test::contents_of(file)})};
}

const Registration registration(
    "records", {run,
                seeds_from,
                {"P" + joined({"0 19\n19 16\n", "Rabc", "R"}), "Z" + joined({"", "Rabc", "Rdef"}),
                 "P" + joined({"", "Ra", "Rb", "N!", "H\x30", "Rc", "Bloose", "Rd"}),
                 "P" + joined({"", "L\x28", "Rabc", "Rdef"})}});

}  // namespace
}  // namespace tfkeep::fuzz::records_target

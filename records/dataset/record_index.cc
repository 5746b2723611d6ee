#include <fmt/format.h>
#include <tfkeep/record_index.h>

#include <algorithm>
#include <charconv>
#include <numeric>

#include "base/text.h"
#include "records/dataset/earlier_output.h"
#include "records/dataset/shuffler.h"
#include "storage/output_file.h"
#include "storage/own_input.h"
#include "storage/store.h"

namespace tfkeep {
using namespace records;

namespace {

RecordReader open_plain(std::shared_ptr<File> file) {
  RecordReader reader(std::move(file));
  reader.seek(0, 0);  // Refuses what cannot be read by offset.
  return reader;
}

}  // namespace

std::uint64_t write_record_index(const Path& records, const Path& index, bool replace,
                                 const Progress& progress) {
  RecordReader reader = open_plain(storage::open_input(records));
  const storage::FileStatus status = storage::status_of(records);
  if (storage::is_same_file(index, records)) {
    throw Error(ErrorCode::InvalidArgument, Location{index},
                "the index would replace its own records", "choose another name");
  }
  storage::OutputFile output(
      storage::Destination{.path = index, .mark = mark_for_index(index, records)},
      storage::replace_if(replace));
  std::vector<std::string> lines(RecordReader::max_workers());
  reader.read_blocks(
      [&](const RecordBlock& block, std::size_t worker) {
        std::string text = std::move(lines[worker]);
        text.clear();
        for (const Bytes payload : block) {
          const fmt::format_int offset(block.offset_of(payload));
          const fmt::format_int size(payload.size() + formats::frame_overhead);
          text.append(offset.data(), offset.size())
              .append(1, ' ')
              .append(size.data(), size.size()) += '\n';
        }
        lines[worker] = std::move(text);
      },
      [&](const RecordBlock& block, std::size_t worker) {
        output.append(lines[worker]);
        if (progress) progress(block.file_offset, status.size);
      });
  output.commit();
  return reader.count();
}

IndexedRecords::IndexedRecords(const Path& records, const Path& index, const std::string& version)
    : version_(version.empty() ? storage::file_version(records, storage::status_of(records))
                               : version),
      file_(storage::open_input(records, version_)) {
  RecordReader reader = open_plain(file_);
  if (!index.empty()) {
    load_index(index);
    return;
  }
  reader.read_blocks({}, [&](const RecordBlock& block, std::size_t) {
    for (const Bytes payload : block)
      offsets_.push_back(offsets_.back() + payload.size() + formats::frame_overhead);
  });
}

void IndexedRecords::load_index(const Path& index) {
  const std::uint64_t file_size = *file_->size();
  // No line is four times as long as the shortest record.
  const std::string text = storage::read_file(index, file_size * 4 + 64);
  const char* at = text.data();
  const char* const end = at + text.size();
  const auto read_number = [&]() -> std::optional<std::uint64_t> {
    std::uint64_t number = 0;
    const auto [stop, error] = std::from_chars(at, end, number);
    at = std::find_if(stop, end, [](char character) { return character > ' '; });
    return error == std::errc{} ? std::optional(number) : std::nullopt;
  };
  bool fits = true;
  while (at != end && fits) {
    const std::optional<std::uint64_t> offset = read_number();
    const std::uint64_t size = read_number().value_or(0);
    fits =
        offset == offsets_.back() && size >= formats::frame_overhead && size <= file_size - *offset;
    if (fits) offsets_.push_back(*offset + size);
  }
  if (!fits || offsets_.back() != file_size) {
    throw Error(
        ErrorCode::Corrupt, Location{index},
        fmt::format("line {}: the index does not fit {}", offsets_.size(), file_->path().string()),
        "make it again with `tfkeep records index`");
  }
}

std::string IndexedRecords::read(std::size_t number) const {
  if (number >= size()) {
    throw Error(ErrorCode::InvalidArgument, Location{file_->path()},
                fmt::format("there is no record {} among {}", number, counted(size(), "record")));
  }
  std::string frame(offsets_[number + 1] - offsets_[number], '\0');
  file_->read_exactly(offsets_[number], std::as_writable_bytes(std::span(frame)));
  const Bytes payload =
      bytes_of(frame).subspan(formats::frame_header_size, frame.size() - formats::frame_overhead);
  if (formats::frame_payload_size(bytes_of(frame).data()) != payload.size() ||
      load<formats::MaskedCrc>(payload.data() + payload.size()) != formats::masked_crc(payload)) {
    throw Error(
        ErrorCode::Corrupt, Location{file_->path(), offsets_[number]},
        fmt::format("record {} fails its checksums, or is not where the index says", number),
        "check the file with `tfkeep records verify`, and make the index again");
  }
  frame.resize(formats::frame_header_size + payload.size());
  return frame.erase(0, formats::frame_header_size);
}

std::vector<std::uint64_t> shuffled_order(std::uint64_t count, std::uint64_t seed) {
  std::vector<std::uint64_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::uint64_t index) { return random_key(seed, index); });
  return order;
}

void read_shuffled(const Dataset& dataset, std::uint64_t seed,
                   const std::function<void(Bytes)>& visit) {
  Shuffler shuffler(seed, {});
  dataset.read_blocks(
      {}, [&](const RecordBlock& block, std::size_t, std::size_t) { shuffler.add(block); });
  shuffler.drain([&](const RecordBlock& one) { visit(*one.begin()); });
}

}  // namespace tfkeep

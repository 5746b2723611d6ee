#include "events/read/event_file_reader.h"

#include <fmt/core.h>
#include <tfkeep/record_salvage.h>

#include <algorithm>
#include <array>

#include "base/text.h"
#include "events/read/event_salvage.h"
#include "formats/record/record_frame.h"
#include "storage/store.h"

namespace tfkeep::events {
namespace {

constexpr const char* repair_command = "tfkeep events repair";

/// A checksum of both ends of the first `size` bytes.
std::uint32_t digest_of(const File& file, std::uint64_t size) {
  std::array<std::byte, 1024> buffer{};
  const MutableBytes end = MutableBytes(buffer).first(std::min<std::uint64_t>(size, buffer.size()));
  const std::uint32_t of_start = formats::crc32c(end.first(file.read_at(0, end)));
  if (end.size() == size) return of_start;
  return formats::crc32c(end.first(file.read_at(size - end.size(), end)), of_start);
}

/// Gathers the intact events of a damaged file into blocks.
std::uint64_t read_salvaged(const Run::EventFile& file,
                            const std::function<void(const RecordBlock&)>& visit,
                            std::vector<std::string>& notes) {
  constexpr std::size_t block_size = std::size_t{256} << 10;
  std::vector<std::byte> frames;
  RecordBlock block;
  const auto pass_on = [&] {
    block.frames = frames;
    visit(block);
    block.first_index += std::exchange(block.count, 0);
    frames.clear();
  };
  const EventFileCheck check = salvage_events(open_located(file), [&](Bytes event) {
    frames.resize(frames.size() + event.size() + formats::frame_overhead);
    std::byte* const frame = frames.data() + frames.size() - event.size() - formats::frame_overhead;
    formats::store_frame_header(frame, event.size());
    std::copy(event.begin(), event.end(), frame + formats::frame_header_size);
    ++block.count;
    if (frames.size() >= block_size) pass_on();
  });
  pass_on();
  notes.push_back(fmt::format("{}: skipped {} that hold no intact event", file.path.string(),
                              counted(check.lost_bytes, "byte")));
  return block.first_index;
}

Bookmark read_sound(const Run::EventFile& file, RecordReader reader, const Bookmark& from,
                    std::uint64_t limit, const RecordReader::BlockVisitor& transform,
                    const RecordReader::BlockVisitor& consume, std::vector<std::string>& notes) {
  const bool is_plain = reader.compression() == Compression::None;
  try {
    if (is_plain && from.records > 0) reader.seek(from.offset, from.records);
    while (reader.count() < from.records && reader.next()) continue;
    reader.read_blocks(transform, consume);
  } catch (const Error& error) {
    if (error.path() != reader.path()) throw;
    if (is_plain && error.code() == ErrorCode::Truncated) {
      notes.push_back(
          fmt::format("{}: byte {}: the last record is unfinished; the {} before it count",
                      file.path.string(), reader.offset(), reader.count()));
    } else if (reader.count() < limit || error.offset() < reader.offset()) {
      throw error.at({file.path, error.offset()});
    }
  }
  return {reader.count(), reader.offset(), is_plain};
}

}  // namespace

std::unique_ptr<File> open_located(const Run::EventFile& file) {
  std::unique_ptr<File> opened =
      storage::store_of(file.location).open_growing(file.location, file.version);
  opened->set_path(file.path);
  return opened;
}

void will_read_runs(std::span<const Run> runs, std::size_t file) {
  std::vector<storage::ExpectedFile> files;
  for (const Run& run : runs) {
    for (const Run::EventFile& next : std::span(run.files).subspan(std::exchange(file, 0))) {
      if (next.version.empty() || files.size() == storage::most_files_ahead) break;
      files.push_back({next.location, next.version, storage::Growth::Allowed});
    }
    if (files.empty() || files.size() == storage::most_files_ahead) break;
  }
  if (!files.empty()) storage::store_of(files[0].path).will_read(files, /*bytes_each=*/1);
}

bool Bookmark::fits(const File& file) const {
  return file.size() >= size && digest_of(file, size) == digest;
}

std::shared_ptr<File> open_unchanged(const Run::EventFile& file, const Bookmark& read) {
  if (file.copy) return file.copy;
  std::shared_ptr<File> opened = open_located(file);
  if (read.size > 0) {
    if (!read.fits(*opened)) throw changed_event_file(file);
    return opened;
  }
  if (!file.version.empty()) return opened;  // It is read no further than it was listed.
  // A writer changes the time alone, and a FUSE mount may change the id alone.
  const storage::FileStatus now = storage::status_of(file.location);
  if (now.id.number != file.file_id && now.modified != file.modified)
    throw changed_event_file(file);
  return opened;
}

RecordReader open_event_file(const Run::EventFile& file) {
  return RecordReader(file.copy ? file.copy : open_located(file),
                      {.repair_command = repair_command});
}

Error changed_event_file(const Run::EventFile& file) {
  return {ErrorCode::Truncated, Location{file.path},
          "the file shrank or was replaced while it was read",
          "try again once nothing is replacing it"};
}

bool is_stray(const Run::EventFile& file, const Error& error) {
  return error.code() == ErrorCode::WrongKind && !file.copy &&
         salvage_records(open_located(file), {}).records == 0;
}

Error fault_of_record(const Error& error, const Path& path, std::uint64_t offset,
                      std::uint64_t index) {
  if (index == 0) {
    return {ErrorCode::WrongKind, Location{path, offset}, "these records are not events",
            "read a dataset with `tfkeep records`"};
  }
  return {error.code(), Location{path, offset}, fmt::format("record {}: {}", index, error.cause()),
          "keep the intact events with `tfkeep events repair`"};
}

Bookmark read_event_file(const Run::EventFile& file, const std::shared_ptr<File>& opened,
                         const Bookmark& from, std::uint64_t limit,
                         const RecordReader::BlockVisitor& transform,
                         const RecordReader::BlockVisitor& consume,
                         std::vector<std::string>& notes) {
  const auto limited = [limit](const RecordReader::BlockVisitor& visit) {
    return [&visit, limit](RecordBlock block, std::size_t worker) {
      const std::uint64_t wanted = limit - std::min(limit, block.first_index);
      if (visit) visit(formats::take_front(block, wanted), worker);
    };
  };
  Bookmark end;
  if (file.is_damaged) {
    const auto visit = [&](const RecordBlock& block) {
      limited(transform)(block, 0);
      limited(consume)(block, 0);
    };
    end = {.records = read_salvaged(file, visit, notes), .is_seekable = false};
  } else {
    end = read_sound(file, RecordReader(opened, {.repair_command = repair_command}), from, limit,
                     limited(transform), limited(consume), notes);
  }
  end.records = std::min(end.records, limit);
  end.size = opened->size().value_or(0);
  end.digest = digest_of(*opened, end.size);
  return end;
}

}  // namespace tfkeep::events

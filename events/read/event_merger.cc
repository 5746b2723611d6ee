#include "events/read/event_merger.h"

#include <algorithm>

#include "formats/record/record_checks.h"
#include "formats/record/record_frame.h"

namespace tfkeep::events {
namespace {

constexpr std::size_t block_size = std::size_t{256} << 10;
constexpr std::size_t all_buffers_size = std::size_t{8} << 20;
constexpr std::size_t least_buffer_size = std::size_t{8} << 10;

/// Takes the first frame off `frames`.
Bytes take_frame(Bytes& frames) {
  const Bytes frame = frames.first(load<std::uint64_t>(frames.data()) + formats::frame_overhead);
  frames = frames.subspan(frame.size());
  return frame;
}

}  // namespace

EventMerger::EventMerger(const Run& run, const std::vector<std::size_t>& files, bool keep_discarded)
    : run_(run),
      buffer_size_(std::clamp(all_buffers_size / files.size(), least_buffer_size, block_size)) {
  for (const std::size_t file : files) {
    const RecordsToRead& stretch = run.timeline->files[file];
    cursors_.push_back({file, keep_discarded ? Discards() : run.timeline->discards_in(file),
                        stretch.begin.offset, stretch.begin.records});
    if (!stretch.end.is_seekable) spool(cursors_.back());
  }
  std::ranges::sort(cursors_, {}, &Cursor::file);
  for (std::size_t cursor = 0; cursor < cursors_.size(); ++cursor) {
    if (const std::optional<Head> head = head_of(cursor)) heads_.push_back(*head);
  }
  std::ranges::make_heap(heads_, std::greater{});
}

void EventMerger::spool(Cursor& cursor) {
  if (!spool_) spool_.emplace();
  cursor.offset = spool_->reader->size().value_or(0);
  read_again(run_, cursor.file, {},
             [&](const RecordBlock& block, std::size_t) { spool_->writer->write(block.frames); });
}

void EventMerger::refill(Cursor& cursor) {
  const Run::EventFile& listed = run_.files[cursor.file];
  const Bookmark& end = run_.timeline->files[cursor.file].end;
  const std::shared_ptr<File> opened = end.is_seekable ? open_unchanged(listed, end) : nullptr;
  const File& file = opened ? *opened : *spool_->reader;
  const std::uint64_t size = opened ? end.offset : file.size().value_or(0);
  const auto read = [&](std::uint64_t wanted) {
    cursor.buffer.resize(std::min(wanted, size - std::min(size, cursor.offset)));
    file.read_exactly(cursor.offset, cursor.buffer);
    return formats::walk_frames(cursor.buffer);
  };
  formats::FrameWalk walk = read(buffer_size_);
  if (walk.count == 1 && walk.size > cursor.buffer.size()) walk = read(walk.size);
  if (walk.size > cursor.buffer.size()) walk.drop_last_frame();
  RecordBlock block{Bytes(cursor.buffer).first(walk.size), walk.count};
  if (opened) std::ignore = formats::RecordFaults{file}.in_payloads(block);
  if (block.count == 0) throw changed_event_file(listed);  // It was sound when first read.
  cursor.unread = block.frames;
  cursor.offset += block.frames.size();
}

std::optional<EventMerger::Head> EventMerger::head_of(std::size_t number) {
  Cursor& cursor = cursors_[number];
  const RecordsToRead& stretch = run_.timeline->files[cursor.file];
  for (; cursor.index < stretch.end.records; ++cursor.index, take_frame(cursor.unread)) {
    if (cursor.unread.empty()) refill(cursor);
    const Bytes event = *RecordBlock{cursor.unread}.begin();
    // An event without values, such as a file's first, must not hold up those behind it.
    if (decoder_.decode(event, [](const LogValue&) {}) != EventDecoder::Content::Values)
      return Head(-HUGE_VAL, INT64_MIN, number);
    const LogPoint point{.step = decoder_.step(),
                         .wall_time = decoder_.wall_time(),
                         .record = stretch.record_base() + cursor.index};
    if (!cursor.discards.contains(point)) return Head(clock_of(point), point.step, number);
  }
  cursor.buffer = std::vector<std::byte>();
  return std::nullopt;
}

bool EventMerger::next(Block& block) {
  block.frames.clear();
  block.records.clear();
  while (!heads_.empty() && block.frames.size() < block_size) {
    std::ranges::pop_heap(heads_, std::greater{});
    const std::size_t number = std::get<std::size_t>(heads_.back());
    Cursor& cursor = cursors_[number];
    const Bytes frame = take_frame(cursor.unread);
    block.frames.insert(block.frames.end(), frame.begin(), frame.end());
    block.records.push_back(run_.timeline->files[cursor.file].record_base() + cursor.index++);
    if (const std::optional<Head> head = head_of(number)) {
      heads_.back() = *head;
      std::ranges::push_heap(heads_, std::greater{});
    } else {
      heads_.pop_back();
    }
  }
  return !block.records.empty();
}

}  // namespace tfkeep::events

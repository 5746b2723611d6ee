#include <fmt/core.h>
#include <tfkeep/error.h>
#include <tfkeep/record_reader.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <map>
#include <mutex>
#include <utility>

#include "base/text.h"
#include "base/threads/gate.h"
#include "base/threads/parallel.h"
#include "formats/compression/input_stream.h"
#include "formats/record/record_checks.h"
#include "formats/record/record_frame.h"

namespace tfkeep {
using namespace formats;

namespace {

// Small enough to stay in a core's cache from the read to the caller's last look at it.
constexpr std::size_t block_size = std::size_t{384} << 10;
// Larger, because inflating pauses whenever it passes to another thread.
constexpr std::size_t stream_block_size = std::size_t{900} << 10;
// Room for the end of the record that crosses a block's edge.
constexpr std::size_t spare_size = std::size_t{128} << 10;

struct Position {
  std::uint64_t offset = 0;
  std::uint64_t index = 0;
};

/// A block on its way from the file, and what stops the reading after it.
struct Piece {
  Buffer buffer;
  std::uint64_t start = 0;
  std::size_t size = 0;
  std::uint64_t turn = 0;
  RecordBlock block;
  std::exception_ptr fault;
};

}  // namespace

class RecordReader::State {
 public:
  State(std::shared_ptr<File> input, ReadOptions options)
      : file(std::move(input)),
        asked_compression_(options.compression),
        faults_{*file, std::move(options.repair_command)} {
    open_stream();
  }

  /// Keeps the payload that another thread got last valid, while this one reads on.
  void pass_to_this_thread() {
    if (last_thread != 0) {
      if (!lent_buffer_) lent_buffer_ = std::make_shared<Buffer>();
      borrowed_[last_thread] = lent_buffer_;
    }
    last_thread = this_thread_number();
    borrowed_.erase(last_thread);
  }

  /// Readies the next claim() to start at `delivered`.
  void restart() {
    if (damage_) std::rethrow_exception(damage_);
    if (is_pipe_ && birthplace_.is_inherited()) {
      throw Error(ErrorCode::InvalidArgument, Location{file->path()},
                  "the parent of this process is reading this pipe", "save the records to a file");
    }
    if (is_compression_unsure_) open_stream();
    stopped_ = false;
    if (!is_plain_file) return;
    file_size_ = std::min(*file->size(), limit.value_or(UINT64_MAX));
    walked_ = delivered;
    walked_offset_ = claimed_ = delivered.offset;
    turn_ = turns_claimed_ = 0;
  }

  /// The part of reading a block that must be done in order; false at the end.
  bool claim(Piece& piece) {
    piece.fault = nullptr;
    piece.block = {};
    if (stopped_) return false;
    if (!is_plain_file) {
      try {
        return read_from_stream(piece);
      } catch (...) {
        damage_ = std::current_exception();  // The bytes that it took cannot be read again.
        throw;
      }
    }
    // Skips what a long record has covered, but on a fixed grid, so that the blocks are the same
    // whatever the timing.
    piece.start = std::max(claimed_, walked_offset_.load());
    if (piece.start >= file_size_) return false;
    claimed_ += (piece.start - claimed_) / block_size * block_size + block_size;
    piece.size = claimed_ - piece.start;
    piece.turn = turns_claimed_++;
    return true;
  }

  /// The part that threads do side by side.
  void load(Piece& piece) {
    if (is_plain_file) read_from_file(piece);
    if (std::exception_ptr fault = faults_.in_payloads(piece.block)) piece.fault = std::move(fault);
  }

  void throw_fault_of(Piece& piece) {
    if (!piece.fault) return;
    try {
      std::rethrow_exception(std::exchange(piece.fault, nullptr));
    } catch (const Error& error) {
      // A stream cannot go back to meet the damage again.
      if (!is_plain_file && error.code() != ErrorCode::Truncated)
        damage_ = std::current_exception();
      throw;
    }
  }

  /// Makes `unread` hold a record; false at the end.
  bool refill() {
    while (unread.count == 0) {
      throw_fault_of(current);
      restart();
      if (const auto lent = std::exchange(lent_buffer_, nullptr); lent.use_count() > 1)
        *lent = std::move(current.buffer);
      if (!claim(current)) return false;
      load(current);
      unread = current.block;
    }
    return true;
  }

  std::optional<RecordBlock> next_block() {
    if (!refill()) return std::nullopt;
    deliver(unread);
    return std::exchange(unread, {});
  }

  void seek(Position position) {
    if (!is_plain_file) {
      throw Error(ErrorCode::Unsupported, Location{file->path()},
                  "a compressed file or a pipe can only be read in order",
                  "make a plain copy with `tfkeep records convert`");
    }
    delivered = position;
    unread = {};
    current.fault = nullptr;
  }

  void deliver(const RecordBlock& block) {
    delivered = {block.offset + block.frames.size(), block.first_index + block.count};
  }

  [[nodiscard]] Error uncuttable(std::uint64_t offset) const {
    return {ErrorCode::Unsupported, Location{file->path(), offset},
            "the file cannot be cut into ranges here: a record holds records, or is damaged",
            "read the file whole"};
  }

  Gate gate{"the record reader"};
  ThreadNumber last_thread = 0;  ///< To call next().
  std::shared_ptr<File> file;
  std::unique_ptr<InputStream> stream;
  bool is_plain_file = false;
  std::optional<std::uint64_t> limit;  ///< Where reading stops, if before the end.
  Position delivered;
  Piece current;
  RecordBlock unread;

 private:
  void open_stream() {
    const std::optional<std::uint64_t> size = file->size();
    stream = std::make_unique<InputStream>(file);
    const Compression found = stream->compression();
    is_plain_file = size && found == Compression::None;
    is_pipe_ = !size;
    is_compression_unsure_ = size && *size < compression_head_size;
    partial_frame_.clear();
    if (asked_compression_.value_or(found) != found && stream->file().size() != 0) {
      throw Error(ErrorCode::WrongKind, Location{file->path()},
                  fmt::format("compression \"{}\" was asked for, but the content shows \"{}\"",
                              compression_name(*asked_compression_), compression_name(found)),
                  "leave the option out");
    }
  }

  /// Takes the frames that start in the piece's range. The copying from the file runs in parallel;
  /// only following the lengths waits for the piece before.
  void read_from_file(Piece& piece) {
    std::size_t held = 0;
    try {
      piece.buffer.grow(block_size + spare_size);
      held = file->read_at(piece.start,
                           piece.buffer.bytes().first(std::min<std::uint64_t>(
                               piece.size + frame_header_size - 1, file_size_ - piece.start)));
    } catch (...) {
      piece.fault = std::current_exception();
    }
    for (std::uint64_t now = turn_.load(); now != piece.turn; now = turn_.load()) turn_.wait(now);
    const Position first = walked_;
    const std::uint64_t lead = first.offset - piece.start;
    const bool has_frames = !stopped_ && !piece.fault && lead < piece.size;
    FrameWalk walk;
    bool is_cut = false;
    if (has_frames) {
      if (lead < held) walk = walk_frames(piece.buffer.bytes().subspan(lead, held - lead));
      if (first.offset + walk.size > file_size_ && walk.count != 0) walk.drop_last_frame();
      walked_ = {first.offset + walk.size, first.index + walk.count};
      walked_offset_ = walked_.offset;
      is_cut = walked_.offset < std::min(file_size_, piece.start + piece.size);
    }
    if (piece.fault || is_cut) stopped_ = true;
    ++turn_;
    turn_.notify_all();
    if (!has_frames) return;

    const std::size_t end = lead + walk.size;
    if (end > held && walk.count != 0) {
      piece.buffer.grow(end, held);
      file->read_exactly(piece.start + held, piece.buffer.bytes().subspan(held, end - held));
    }
    piece.block = {piece.buffer.bytes().subspan(lead, walk.size), walk.count, first.offset,
                   first.index, first.offset + walk.size};
    if (!is_cut) return;
    piece.fault = limit && !walk.bad_length
                      ? std::make_exception_ptr(uncuttable(first.offset + walk.size))
                      : faults_.after(piece.block, walk.bad_length, held - std::min(held, end));
  }

  bool read_from_stream(Piece& piece) {
    std::size_t held = partial_frame_.size();
    piece.buffer.grow(held + stream_block_size);
    std::ranges::copy(bytes_of(partial_frame_), piece.buffer.data());
    FrameWalk walk;
    bool ended = false;
    bool is_too_long = false;
    // The buffer grows with the bytes that arrive, never on a length's word alone.
    while (walk.count == 0 && !walk.bad_length && !ended && !is_too_long) {
      piece.buffer.grow(held + stream_block_size, held);
      const std::size_t count = stream->read(piece.buffer.bytes().subspan(held, stream_block_size));
      ended = count < stream_block_size;
      held += count;
      walk = walk_frames(piece.buffer.bytes().first(held));
      is_too_long = walk.last_size > largest_streamed_record + frame_overhead;
      if (walk.size > held) walk.drop_last_frame();
    }
    piece.block = {piece.buffer.bytes().first(walk.size), walk.count, walked_.offset, walked_.index,
                   stream->file_offset()};
    walked_ = {walked_.offset + walk.size, walked_.index + walk.count};
    partial_frame_ = text_of(piece.buffer.bytes().subspan(walk.size, held - walk.size));
    stopped_ = ended || walk.bad_length || is_too_long;
    if (is_too_long) {
      piece.fault = faults_.too_long(piece.block, walk.last_size - frame_overhead);
    } else if (const auto broken = ended && !walk.bad_length ? stream->fault() : std::nullopt) {
      piece.fault = faults_.at(
          broken->code(), walked_.offset,
          fmt::format("{} after {}", broken->cause(), counted(walked_.index, "whole record")));
    } else if (stopped_ && !partial_frame_.empty()) {
      piece.fault = faults_.after(piece.block, walk.bad_length, partial_frame_.size());
    }
    return walk.count != 0 || piece.fault;
  }

  std::optional<Compression> asked_compression_;
  RecordFaults faults_;
  Birthplace birthplace_;
  bool is_pipe_ = false;
  // Takes over the current buffer at the next refill, if other threads have payloads in it.
  std::shared_ptr<Buffer> lent_buffer_;
  std::map<ThreadNumber, std::shared_ptr<Buffer>> borrowed_;
  bool is_compression_unsure_ = false;  ///< The file was too short to show it.
  std::exception_ptr damage_;
  std::string partial_frame_;  ///< Of a stream: what followed the last block.
  std::uint64_t file_size_ = 0;
  std::uint64_t claimed_ = 0;
  std::uint64_t turns_claimed_ = 0;
  std::atomic<std::uint64_t> turn_{0};
  Position walked_;  ///< Belongs to the piece whose turn it is.
  std::atomic<std::uint64_t> walked_offset_{0};
  std::atomic<bool> stopped_{false};
};

RecordReader::RecordReader(const Path& path, ReadOptions options)
    : RecordReader(storage::open_input(path), std::move(options)) {}
RecordReader::RecordReader(std::shared_ptr<File> file, ReadOptions options)
    : state_(std::make_unique<State>(std::move(file), std::move(options))) {}
RecordReader::RecordReader(RecordReader&&) noexcept = default;
RecordReader& RecordReader::operator=(RecordReader&&) noexcept = default;
RecordReader::~RecordReader() = default;

std::optional<Bytes> RecordReader::next() {
  const std::lock_guard lock(state_->gate);
  if (state_->last_thread != this_thread_number()) state_->pass_to_this_thread();
  RecordBlock& unread = state_->unread;
  if (unread.count == 0 && !state_->refill()) return std::nullopt;
  const Bytes payload = *unread.begin();
  unread.frames = unread.frames.subspan(payload.size() + frame_overhead);
  unread.offset += payload.size() + frame_overhead;
  --unread.count;
  state_->delivered = {unread.offset, ++unread.first_index};
  return payload;
}

std::optional<RecordBlock> RecordReader::next_block() {
  const std::lock_guard lock(state_->gate);
  return state_->next_block();
}

void RecordReader::read_blocks(const BlockVisitor& transform, const BlockVisitor& consume) {
  State& state = *state_;
  const std::lock_guard lock(state.gate);
  // The first block is read alone, so that a small file starts no threads.
  const std::optional<RecordBlock> first = state.next_block();
  if (!first) return;
  if (transform) transform(*first, 0);
  if (consume) consume(*first, 0);
  state.throw_fault_of(state.current);
  state.restart();
  if (first->file_offset == state.file->size() && state.is_plain_file) return;

  std::vector<Piece> pieces(max_workers());
  run_pipeline(
      pieces.size(), [&](std::size_t worker) { return state.claim(pieces[worker]); },
      [&](std::size_t worker) {
        state.load(pieces[worker]);
        if (transform && pieces[worker].block.count != 0) transform(pieces[worker].block, worker);
      },
      [&](std::size_t worker) {
        if (const RecordBlock& block = pieces[worker].block; block.count != 0) {
          if (consume) consume(block, worker);
          state.deliver(block);
        }
        state.throw_fault_of(pieces[worker]);
      });
}

std::size_t RecordReader::max_workers() { return buffered_worker_count(); }
std::uint64_t RecordReader::offset() const noexcept { return state_->delivered.offset; }
std::uint64_t RecordReader::count() const noexcept { return state_->delivered.index; }
Compression RecordReader::compression() const noexcept { return state_->stream->compression(); }
const Path& RecordReader::path() const noexcept { return state_->file->path(); }

void RecordReader::seek(std::uint64_t offset, std::uint64_t index) {
  const std::lock_guard lock(state_->gate);
  state_->seek({offset, index});
}

void RecordReader::keep_to(std::uint64_t begin, std::uint64_t end) {
  const std::lock_guard lock(state_->gate);
  state_->seek({});
  const File& file = *state_->file;
  state_->seek({record_boundary(file, begin), 0});
  if (const std::uint64_t limit = record_boundary(file, end); limit < *file.size())
    state_->limit = limit;
  if (offset() > state_->limit.value_or(offset())) throw state_->uncuttable(offset());
}

}  // namespace tfkeep

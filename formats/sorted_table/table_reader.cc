#include <fmt/core.h>
#include <leveldb/env.h>
#include <leveldb/iterator.h>
#include <leveldb/options.h>
#include <leveldb/table.h>
#include <snappy.h>
#include <tfkeep/error.h>

#include <exception>
#include <map>
#include <mutex>
#include <protozero/varint.hpp>
#include <utility>

#include "formats/arrays/shard_files.h"
#include "formats/record/crc32c.h"
#include "formats/sorted_table/large_record.h"
#include "formats/sorted_table/sorted_table.h"
#include "storage/store.h"

namespace tfkeep::formats {
namespace {

constexpr std::uint64_t table_magic = 0xdb4775248b80fb57;
constexpr std::size_t footer_size = 48;
constexpr std::size_t trailer_size = 5;  // After each block: its compression, and a checksum.
constexpr char snappy_block = 1;
// No Snappy element stands for more than 64 bytes, and one that does takes 3.
constexpr std::size_t most_snappy_expansion = 22;
// Shared prefixes save at most 15 in 16 bytes, and each entry has a checksum that cannot shrink.
constexpr std::uint64_t most_expansion = 256;
constexpr std::size_t largest_kept_value = std::size_t{1} << 20;

bool ends_with_magic(const File& file, std::uint64_t size) {
  std::byte last[8];
  if (size < footer_size) return false;
  file.read_exactly(size - sizeof last, last);
  return load<std::uint64_t>(last) == table_magic;
}

std::uint64_t take_varint(std::string_view& bytes) {
  const char* at = bytes.data();
  const std::uint64_t value = protozero::decode_varint(&at, at + bytes.size());
  bytes.remove_prefix(static_cast<std::size_t>(at - bytes.data()));
  return value;
}

std::string_view view_of(const leveldb::Slice& slice) { return {slice.data(), slice.size()}; }

/// The file as LevelDB sees it. LevelDB allocates whatever size a table claims, and cannot pass
/// an exception on, so this checks each size first and keeps each error for later.
class GuardedFile final : public leveldb::RandomAccessFile {
 public:
  explicit GuardedFile(const Path& path)
      : file_(storage::open_input(path)), size_(file_->size().value_or(0)) {
    if (!ends_with_magic(*file_, size_)) {
      throw Error(ErrorCode::Truncated, Location{path, size_},
                  size_ == 0 ? "the file is empty"
                             : "the file does not end with a checkpoint's footer, so it is cut "
                               "short or of another kind",
                  checkpoint_remedy);
    }
    try {
      check_index_block();
    } catch (const protozero::exception&) {
      throw damage("a block's position is not a number");
    }
  }

  [[nodiscard]] std::uint64_t size() const { return size_; }
  [[nodiscard]] const Path& path() const { return file_->path(); }

  std::map<std::string, LargeRecord, std::less<>> large_records;

  leveldb::Status Read(std::uint64_t offset, std::size_t count, leveldb::Slice* result,
                       char* scratch) const override {
    try {
      read(offset, {scratch, count});
      *result = {scratch, count};
      return {};
    } catch (...) {
      failure_ = std::current_exception();
      return leveldb::Status::IOError({});
    }
  }

  void check(const leveldb::Status& status) const {
    if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
    if (!status.ok())
      throw damage(status.ToString().substr(std::string_view("Corruption: ").size()));
  }

  [[nodiscard]] Error damage(const std::string& cause) const {
    return {ErrorCode::Corrupt, Location{file_->path(), last_offset_},
            "the table of tensors is damaged: " + cause, checkpoint_remedy};
  }

 private:
  struct Handle {
    std::uint64_t offset;
    std::uint64_t size;
  };

  void read(std::uint64_t offset, std::span<char> block) const {
    last_offset_ = offset;
    if (block.size() < trailer_size || offset > size_ || block.size() > size_ - offset) {
      throw damage("a block lies outside the file");
    }
    file_->read_exactly(offset, std::as_writable_bytes(block));
    if (offset == size_ - footer_size && block.size() == footer_size) return;

    const std::size_t size = block.size() - trailer_size;
    const auto stored = load<MaskedCrc>(block.data() + size + 1);
    const MaskedCrc computed = masked_crc(std::as_bytes(block.first(size + 1)));
    if (stored != computed)
      throw damage("a block fails its checksum " + describe_mismatch(stored, computed));
    std::size_t expanded = 0;
    if (block[size] == snappy_block &&
        (!snappy::GetUncompressedLength(block.data(), size, &expanded) ||
         expanded > size * most_snappy_expansion)) {
      throw damage("a compressed block claims an impossible size");
    }
  }

  Handle take_handle(std::string_view& bytes) const {
    const Handle handle{take_varint(bytes), take_varint(bytes)};
    if (handle.size > size_ || handle.offset > size_ - handle.size) {
      throw damage("a block lies outside the file");
    }
    return handle;
  }

  [[nodiscard]] std::string read_index_block() const {
    std::string footer(footer_size, '\0');
    read(size_ - footer_size, footer);
    std::string_view handles = footer;
    take_varint(handles);  // The metaindex is never read.
    take_varint(handles);
    const Handle handle = take_handle(handles);
    std::string block(handle.size + trailer_size, '\0');
    read(handle.offset, block);
    if (block[handle.size] != snappy_block) return block.substr(0, handle.size);
    std::string expanded;
    if (!snappy::Uncompress(block.data(), handle.size, &expanded))
      throw damage("a block does not decompress");
    return expanded;
  }

  void check_index_block() {
    const std::string block = read_index_block();
    const std::uint64_t restarts =
        block.size() < 4 ? 0 : load<std::uint32_t>(&block[block.size() - 4]);
    if (4 * (restarts + 1) > block.size()) throw damage("the list of blocks is cut short");
    std::string_view records(block.data(), block.size() - 4 * (restarts + 1));
    // A search jumps to the restart points, so they too must be records that were checked.
    const char* const restart_points = records.data() + records.size();
    std::uint64_t restart = 0;
    std::uint64_t blocks_end = 0;
    while (!records.empty()) {
      const auto at = static_cast<std::uint64_t>(records.data() - block.data());
      if (restart < restarts && load<std::uint32_t>(restart_points + 4 * restart) == at) ++restart;
      take_varint(records);  // How much of the key is shared with the one before.
      const std::uint64_t key_size = take_varint(records);
      const std::uint64_t value_size = take_varint(records);
      if (key_size > records.size() || value_size > records.size() - key_size) {
        throw damage("the list of blocks is cut short");
      }
      std::string_view value = records.substr(key_size, value_size);
      const Handle handle = take_handle(value);
      if (handle.offset < blocks_end) throw damage("its blocks overlap");
      blocks_end = handle.offset + handle.size + trailer_size;
      if (blocks_end > size_) throw damage("a block lies outside the file");
      if (const auto large = LargeRecord::in_block(file_, handle.offset, handle.size))
        large_records.emplace(large->key(), *large);
      records.remove_prefix(key_size + value_size);
    }
    if (restart != restarts) throw damage("the list of blocks has a stray restart point");
  }

  std::shared_ptr<const File> file_;
  std::uint64_t size_;
  mutable std::uint64_t last_offset_ = 0;
  mutable std::exception_ptr failure_;
};

}  // namespace

bool is_sorted_table(const Path& path) {
  // Whoever looks for checkpoints also meets a live run's other files.
  return storage::until_unchanged([&] {
    const storage::FileStatus status = storage::status_of(path);
    return status.kind == storage::FileKind::Regular &&
           ends_with_magic(*storage::open_file(path), status.size);
  });
}

class SortedTableReader::Impl {
 public:
  explicit Impl(const Path& path) : file(path) {
    leveldb::Table* opened = nullptr;
    const leveldb::Status status = leveldb::Table::Open({}, &file, file.size(), &opened);
    table.reset(opened);
    file.check(status);
  }

  // LevelDB's own checksums stay off, because GuardedFile has verified each block.
  [[nodiscard]] std::unique_ptr<leveldb::Iterator> iterator() const {
    return std::unique_ptr<leveldb::Iterator>(table->NewIterator({}));
  }

  GuardedFile file;
  std::unique_ptr<leveldb::Table> table;
  std::mutex mutex;
  /// Of the last search, because it holds the block in which the next key is likely to lie.
  std::unique_ptr<leveldb::Iterator> finder;
};

SortedTableReader::SortedTableReader(const Path& path) : impl_(std::make_unique<Impl>(path)) {}

SortedTableReader::~SortedTableReader() = default;

std::uint64_t SortedTableReader::most_content() const noexcept {
  return impl_->file.size() * most_expansion;
}

void SortedTableReader::for_each(const Visit& visit) const {
  const std::lock_guard lock(impl_->mutex);
  const auto records = impl_->iterator();
  std::string previous;
  bool first = true;
  std::uint64_t content = 0;
  // The iterator skips a bad block and carries on, so its status is checked at each step.
  for (records->SeekToFirst();; records->Next()) {
    impl_->file.check(records->status());
    if (!records->Valid()) return;
    const std::string_view key = view_of(records->key());
    if (!std::exchange(first, false) && key <= previous)
      throw impl_->file.damage("its keys are out of order");
    content += key.size() + records->value().size();
    if (content > most_content()) {
      throw Error(
          ErrorCode::Unsupported, Location{impl_->file.path()},
          fmt::format("the table expands past the limit of {} times its size", most_expansion));
    }
    previous = key;
    visit(key, view_of(records->value()));
  }
}

bool SortedTableReader::find(std::string_view key, const Visit& visit) const {
  const std::lock_guard lock(impl_->mutex);
  auto records = impl_->finder ? std::move(impl_->finder) : impl_->iterator();
  records->Seek({key.data(), key.size()});
  impl_->file.check(records->status());
  if (!records->Valid()) return false;
  const bool is_found = view_of(records->key()) == key;
  if (is_found) visit(key, view_of(records->value()));
  if (records->value().size() <= largest_kept_value) impl_->finder = std::move(records);
  return is_found;
}

const LargeRecord* SortedTableReader::find_large(std::string_view key) const {
  const auto found = impl_->file.large_records.find(key);
  return found == impl_->file.large_records.end() ? nullptr : &found->second;
}

}  // namespace tfkeep::formats

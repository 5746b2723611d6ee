#include "storage/bucket/read_cache.h"

#include <fmt/core.h>
#include <tfkeep/runtime.h>

#include <algorithm>

#include <map>
#include <mutex>
#include <set>
#include <thread>

#include "base/buffer.h"
#include "base/threads/per_process.h"
#include "storage/bucket/address.h"
#include "storage/bucket/listings.h"
#include "storage/bucket/requests.h"
#include "storage/bucket/traffic.h"
#include "storage/bucket/upload.h"

namespace tfkeep::storage {
namespace {

constexpr std::uint64_t mebibyte = std::uint64_t{1} << 20;
constexpr std::uint64_t largest_block = 2 * mebibyte;
/// Fewer bytes would come no sooner.
constexpr std::uint64_t smallest_block = mebibyte / 8;
/// An object up to this size, such as an index or a log, is fetched whole.
constexpr std::uint64_t small_object = largest_block;
constexpr std::size_t most_requests_ahead = 64;

/// What all readers together have fetched ahead, at most. It gives way to uploads, so that a copy
/// from bucket to bucket stays within the limit on memory.
std::uint64_t whole_window() {
  const std::uint64_t window = memory_for_transfers(80 * mebibyte);
  return window - std::min(memory_in_uploads() / 2, window / 4 * 3);
}
std::uint64_t cache_size() { return whole_window() + memory_for_transfers(16 * mebibyte); }

struct ObjectChanged {};

struct Block {
  using Clock = std::chrono::steady_clock;

  std::string object;
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
  Buffer memory;
  std::shared_future<void> fetched;
  std::atomic<bool> is_cancelled{false};
  std::uint64_t served = 0;
  bool is_hinted = false;  ///< Its reader says what it needs next, so nothing is guessed.
  bool is_spent = false;   ///< Nobody is likely to want more of it.
  Clock::time_point last_wanted = Clock::now();

  [[nodiscard]] std::uint64_t end() const { return offset + size; }
  [[nodiscard]] std::uint64_t charge() const { return std::max(size, smallest_block); }
  [[nodiscard]] bool is_awaited(Clock::time_point now) const {
    return !is_spent && now - last_wanted < std::chrono::seconds(10);
  }
  [[nodiscard]] bool is_on_its_way() const { return !is_ready(fetched); }
};

std::string cache_key(const PinnedObject& object) {
  return fmt::format("{}\n{}\n{}", object.name.path().native(), object.version,
                     static_cast<int>(object.growth));
}

class BlockCache {
 public:
  ReadAhead will_read(const PinnedObject& object, const std::string& key, std::uint64_t offset,
                      std::uint64_t size) {
    const std::lock_guard lock(mutex_);
    const bool is_whole = object.size <= small_object;
    return fetch_range(object, key, is_whole ? 0 : offset, is_whole ? object.size : offset + size,
                       /*is_hinted=*/true)
               ? ReadAhead::Begun
               : ReadAhead::NoRoom;
  }

  bool is_hinted(const std::string& key, std::uint64_t offset) {
    const std::lock_guard lock(mutex_);
    const std::shared_ptr<Block> block = holding(key, offset);
    return block && block->is_hinted;
  }

  /// Copies from one block, and returns how many bytes. Also fetches `ahead` bytes after `target`.
  std::size_t read(const PinnedObject& object, const std::string& key, std::uint64_t offset,
                   MutableBytes target, std::uint64_t ahead) {
    std::unique_lock lock(mutex_);
    std::shared_ptr<Block> block = holding(key, offset);
    const bool is_entered = !block || block->served == 0;
    if (!block) {
      const std::uint64_t start =
          object.size <= small_object && !blocks_.contains(key) ? 0 : offset;
      const std::uint64_t wanted =
          object.size <= small_object ? small_object : target.size() + ahead;
      make_room(std::min(wanted, largest_block));
      block = fetch(object, key, start, std::max(wanted, smallest_block));
    }
    const std::size_t count = std::min<std::uint64_t>(target.size(), block->end() - offset);
    block->served += count;
    block->last_wanted = Block::Clock::now();
    // Formats leave gaps between their values.
    if ((block->size < largest_block && !block->is_hinted) || block->size <= smallest_block ||
        block->served >= block->size ||
        (offset + count == block->end() && block->served > block->size / 8 * 7))
      block->is_spent = true;
    if (is_entered && (ahead != 0 || count < target.size()))
      fetch_range(object, key, offset, offset + std::min(target.size() + ahead, share_of(key)));
    lock.unlock();
    try {
      await(block->fetched);
    } catch (...) {
      lock.lock();
      const bool was_cancelled = block->is_cancelled;
      if (!block->is_on_its_way()) drop(block);
      throw_if_stopped();
      if (!was_cancelled) throw;
      return 0;
    }
    std::memcpy(target.data(), block->memory.data() + (offset - block->offset), count);
    return count;
  }

  void read_ahead_in(std::span<const PinnedObject> objects, std::uint64_t bytes_each) {
    const std::lock_guard lock(mutex_);
    std::uint64_t left = whole_window();
    for (const PinnedObject& object : objects) {
      const std::uint64_t size =
          object.size <= small_object
              ? object.size
              : std::min({object.size, std::max(bytes_each, smallest_block), left});
      if (size > left || !fetch_range(object, cache_key(object), 0, size)) return;
      left -= size;
    }
  }

  /// For when the reader has gone, or has jumped elsewhere.
  void give_up_on(const std::string& key) {
    const std::lock_guard lock(mutex_);
    for (const std::shared_ptr<Block>& block : std::vector(all_.begin(), all_.end())) {
      if (block->object != key) continue;
      block->is_spent = true;
      block->is_hinted = false;
      if (block->served == 0 && block->is_on_its_way()) drop(block);
    }
  }

  void forget(const ObjectName& name) {
    const std::string start = name.path().native() + '\n';
    const std::lock_guard lock(mutex_);
    for (const std::shared_ptr<Block>& block : std::vector(all_.begin(), all_.end())) {
      if (block->object.starts_with(start)) drop(block);
    }
  }

  void stop() {
    std::unique_lock lock(mutex_);
    for (const std::shared_ptr<Block>& block : all_) {
      if (block->served == 0) block->is_cancelled = true;
    }
    lock.unlock();
    tidy([&] {
      for (; requests_ != 0; std::this_thread::sleep_for(std::chrono::milliseconds(1)))
        throw_if_stopped();
    });
  }

 private:
  std::shared_ptr<Block> holding(const std::string& key, std::uint64_t offset) {
    const auto object = blocks_.find(key);
    if (object == blocks_.end()) return nullptr;
    const auto found = object->second.upper_bound(offset);
    return found != object->second.end() && found->second->offset <= offset ? found->second
                                                                            : nullptr;
  }

  [[nodiscard]] std::uint64_t awaited_bytes() const {
    const auto now = Block::Clock::now();
    std::uint64_t bytes = 0;
    for (const std::shared_ptr<Block>& block : all_)
      bytes += block->is_awaited(now) ? block->charge() : 0;
    return bytes;
  }

  /// The window is shared among the objects that are being streamed.
  std::uint64_t share_of(const std::string& key) const {
    std::set<std::string_view> streams{key};
    for (const std::shared_ptr<Block>& block : all_) {
      if (!block->is_spent && block->size == largest_block) streams.insert(block->object);
    }
    return whole_window() / streams.size();
  }

  /// Returns whether there was room for all of it.
  bool fetch_range(const PinnedObject& object, const std::string& key, std::uint64_t offset,
                   std::uint64_t end, bool is_hinted = false) {
    const std::uint64_t piece = std::clamp(end - offset, smallest_block, largest_block);
    while (offset < std::min(end, object.size)) {
      std::shared_ptr<Block> block = holding(key, offset);
      if (!block) {
        const std::uint64_t size = std::min(piece, object.size - offset);
        if (requests_ >= most_requests_ahead || awaited_bytes() + size > whole_window() ||
            !make_room(size))
          return false;
        block = fetch(object, key, offset,
                      is_hinted ? std::clamp(end - offset, smallest_block, piece) : piece);
      }
      block->is_hinted = block->is_hinted || is_hinted;
      block->last_wanted = Block::Clock::now();
      offset = block->end();
    }
    return true;
  }

  std::shared_ptr<Block> fetch(const PinnedObject& object, const std::string& key,
                               std::uint64_t offset, std::uint64_t most) {
    auto block = std::make_shared<Block>();
    std::uint64_t end = std::min(object.size, offset + std::min(most, largest_block));
    auto& known = blocks_[key];
    if (const auto next = known.upper_bound(offset); next != known.end())
      end = std::min(end, next->second->offset);
    block->object = key;
    block->offset = offset;
    block->size = end - offset;
    block->memory = block->size == spare_.size() ? std::exchange(spare_, {}) : Buffer(block->size);
    const std::shared_ptr<void> counted(nullptr, [this](void*) { --requests_; });
    ++requests_;
    block->fetched = in_background([object, block, counted] {
      const InterruptScope cancelling(block->is_cancelled);
      const std::string version = object.growth == Growth::Allowed ? "" : object.version;
      if (!service_of(object.name)
               .get(object.name, version, block->offset, block->memory.bytes().first(block->size)))
        throw ObjectChanged{};
    });
    used_ += block->charge();
    known[end] = all_.emplace_back(block);
    return block;
  }

  /// Drops the blocks that are spent or forgotten, oldest first, until `size` more fits.
  bool make_room(std::uint64_t size) {
    const auto now = Block::Clock::now();
    while (used_ + std::max(size, smallest_block) > cache_size()) {
      std::shared_ptr<Block> oldest;
      for (const std::shared_ptr<Block>& block : all_) {
        if (!block->is_awaited(now) && (!oldest || block->last_wanted < oldest->last_wanted) &&
            !block->is_on_its_way())
          oldest = block;
      }
      if (!oldest) return false;
      drop(oldest);
      // New memory would have to be cleared first.
      if (oldest.use_count() == 1 && oldest->size == largest_block)
        spare_ = std::move(oldest->memory);
    }
    return true;
  }

  void drop(const std::shared_ptr<Block>& block) {
    if (std::erase(all_, block) == 0) return;
    block->is_cancelled = block->is_on_its_way();
    used_ -= block->charge();
    auto& known = blocks_[block->object];
    known.erase(block->end());
    if (known.empty()) blocks_.erase(block->object);
  }

  std::mutex mutex_;
  std::vector<std::shared_ptr<Block>> all_;
  std::map<std::string, std::map<std::uint64_t, std::shared_ptr<Block>>>
      blocks_;  ///< By their ends.
  std::uint64_t used_ = 0;
  std::atomic<std::size_t> requests_{0};
  Buffer spare_;
};

class ObjectFile final : public File {
 public:
  ObjectFile(const Path& path, PinnedObject object)
      : File(path), object_(std::move(object)), key_(cache_key(object_)) {}
  ~ObjectFile() override {
    if (is_streaming(streak_) || has_hinted_) per_process<BlockCache>().give_up_on(key_);
  }

  [[nodiscard]] std::optional<std::uint64_t> size() const override { return object_.size; }

  std::size_t read(MutableBytes target) override {
    const std::size_t count = read_at(position_, target);
    position_ += count;
    return count;
  }

  [[nodiscard]] std::size_t read_at(std::uint64_t offset, MutableBytes target) const override {
    throw_if_interrupted();
    if (offset >= object_.size) return 0;
    target = target.first(std::min<std::uint64_t>(target.size(), object_.size - offset));
    const bool is_foreseen = has_hinted_ && per_process<BlockCache>().is_hinted(key_, offset);
    const std::uint64_t ahead = is_foreseen ? 0 : bytes_ahead(offset, target.size());
    try {
      for (std::size_t done = 0; done < target.size();)
        done += per_process<BlockCache>().read(object_, key_, offset + done, target.subspan(done),
                                               ahead);
    } catch (const ObjectChanged&) {
      Listings::outdate();
      if (object_.growth == Growth::Forbidden) throw changed_file(path());
      throw Error(ErrorCode::Truncated, Location{path()},
                  "the file shrank or was deleted while it was read",
                  "try again once nothing is replacing it");
    }
    return target.size();
  }

  ReadAhead will_read(std::uint64_t offset, std::uint64_t size) const override {
    has_hinted_ = true;
    return per_process<BlockCache>().will_read(object_, key_, offset, size);
  }

  [[nodiscard]] std::shared_ptr<const std::byte> map(std::uint64_t offset,
                                                     std::size_t size) const override {
    const auto copy = std::make_shared<Buffer>(size);
    read_exactly(offset, copy->bytes().first(size));
    return {copy, copy->data()};
  }

 private:
  static bool is_streaming(std::uint64_t streak) { return streak >= mebibyte / 2; }

  /// The more has been read in one place, the further it pays to look ahead. Threads that share a
  /// scan read only roughly in order.
  std::uint64_t bytes_ahead(std::uint64_t offset, std::size_t size) const {
    constexpr std::uint64_t nearby = 64 * mebibyte;
    const std::uint64_t last = last_offset_.exchange(offset + size);
    if (std::max(last, offset) - std::min(last, offset) > nearby &&
        is_streaming(streak_.exchange(0)) && !has_hinted_)
      per_process<BlockCache>().give_up_on(key_);
    const std::uint64_t streak = streak_.fetch_add(size);
    return is_streaming(streak) ? 16 * streak : 0;
  }

  const PinnedObject object_;
  const std::string key_;
  std::uint64_t position_ = 0;
  mutable std::atomic<std::uint64_t> last_offset_{0};
  mutable std::atomic<std::uint64_t> streak_{0};
  mutable std::atomic<bool> has_hinted_{false};
};

}  // namespace

std::unique_ptr<File> open_object(const Path& path, PinnedObject object) {
  return std::make_unique<ObjectFile>(path, std::move(object));
}

void read_ahead_in(std::span<const PinnedObject> objects, std::uint64_t bytes_each) {
  per_process<BlockCache>().read_ahead_in(objects, bytes_each);
}

void forget_content_of(const ObjectName& name) { per_process<BlockCache>().forget(name); }

void stop_reading_ahead() { per_process<BlockCache>().stop(); }

}  // namespace tfkeep::storage

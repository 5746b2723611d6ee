#include "storage/bucket/upload.h"

#include <tfkeep/runtime.h>

#include <condition_variable>

#include "base/threads/per_process.h"
#include "storage/bucket/address.h"
#include "storage/bucket/read_cache.h"
#include "storage/bucket/requests.h"
#include "storage/bucket/traffic.h"

namespace tfkeep::storage {
namespace {

constexpr std::size_t first_part_size = std::size_t{6} << 20;
constexpr std::size_t most_parts = 10'000;

/// Parts grow with the file, so that the most that S3 allows hold 350 GiB.
std::size_t size_of_part(std::size_t index) {
  return first_part_size << std::min<std::size_t>(index / 1000, 3);
}

/// Bounds the memory of all the process's uploads.
class UploadMemory {
 public:
  /// For a closed file that waits for its commit. Null if there is no room.
  std::shared_ptr<void> room_to_wait(std::size_t size) {
    constexpr std::size_t most_waiting = std::size_t{24} << 20;
    const std::lock_guard lock(mutex_);
    if (waiting_ + size > memory_for_transfers(most_waiting)) return nullptr;
    waiting_ += size;
    return {this, [this, size](void*) {
              const std::lock_guard again(mutex_);
              waiting_ -= size;
            }};
  }

  /// Takes `part` once there is room to send it. Its memory is reused when the result goes.
  std::shared_ptr<const Buffer> room_to_send(Buffer part) {
    constexpr std::size_t most_sending = std::size_t{96} << 20;
    // However small it is, it takes a thread and a connection.
    const std::size_t charge = std::max(part.size(), most_sending / 48);
    std::unique_lock lock(mutex_);
    const auto has_room = [&] {
      return sending_ == 0 || sending_ + charge <= memory_for_transfers(most_sending);
    };
    while (!freed_.wait_for(lock, longest_nap, has_room)) throw_if_stopped();
    sending_ += charge;
    return {new Buffer(std::move(part)), [this, charge](Buffer* sent) {
              const std::unique_ptr<Buffer> owned(sent);
              const std::lock_guard again(mutex_);
              sending_ -= charge;
              spare_ = sending_ != 0 ? std::move(*sent) : Buffer();
              freed_.notify_all();
            }};
  }

  [[nodiscard]] std::size_t in_use() const { return waiting_ + sending_; }

  Buffer memory_for_part(std::size_t size) {
    const std::lock_guard lock(mutex_);
    return spare_.size() == size ? std::exchange(spare_, {}) : Buffer(size);
  }

 private:
  std::mutex mutex_;
  std::condition_variable freed_;
  std::atomic<std::size_t> waiting_{0};
  std::atomic<std::size_t> sending_{0};
  Buffer spare_;
};

class BytesAsFile final : public File {
 public:
  BytesAsFile(const Path& path, Bytes content)
      : File(path), content_(std::make_shared<std::string>(text_of(content))) {}

  [[nodiscard]] std::optional<std::uint64_t> size() const override { return content_->size(); }
  std::size_t read(MutableBytes target) override {
    const std::size_t count = read_at(position_, target);
    position_ += count;
    return count;
  }
  [[nodiscard]] std::size_t read_at(std::uint64_t offset, MutableBytes target) const override {
    if (offset >= content_->size()) return 0;
    return content_->copy(reinterpret_cast<char*>(target.data()), target.size(), offset);
  }
  [[nodiscard]] std::shared_ptr<const std::byte> map(std::uint64_t offset,
                                                     std::size_t /*size*/) const override {
    return {content_, bytes_of(*content_).data() + offset};
  }

 private:
  std::shared_ptr<const std::string> content_;
  std::uint64_t position_ = 0;
};

ObjectName hidden_in(const ObjectName& folder, const std::string& name) {
  return folder.with_key(contents_of(folder).key + std::string(partial_object_prefix) + name);
}

}  // namespace

std::size_t memory_in_uploads() { return per_process<UploadMemory>().in_use(); }

Written unless_already_done(const Written& written, const ObjectName& name, const Labels& labels) {
  if (written) return written;
  const std::optional<ObjectInfo> now = service_of(name).head(name);
  return now && now->labels.write_id == labels.write_id ? Written(now->version) : std::nullopt;
}

bool is_upload_note(const ObjectName& name) {
  return name.key.substr(name.folder_prefix().size()).starts_with(partial_object_prefix) &&
         name.key.ends_with(upload_note_suffix);
}

void end_noted_upload(const ObjectName& note, const ObjectInfo& info) {
  constexpr std::uint64_t longest_note = 4096;
  std::string text(std::min(info.size, longest_note), '\0');
  if (text.empty() ||
      !service_of(note).get(note, info.version, 0, std::as_writable_bytes(std::span(text))))
    return;
  const std::size_t line_end = text.find('\n');
  if (line_end == 0 || line_end == std::string::npos) return;
  service_of(note).end_upload(note.with_key(note.folder_prefix() + text.substr(line_end + 1)),
                              text.substr(0, line_end));
}

Upload::Upload(Path path, const ObjectName& folder, const std::optional<ObjectName>& name,
               std::string mark)
    : path_(std::move(path)),
      is_hidden_(!name),
      labels_{random_id(), std::move(mark)},
      target_(name ? *name : hidden_in(folder, labels_.write_id)),
      note_(hidden_in(folder, labels_.write_id + std::string(upload_note_suffix))) {}

void Upload::write(Bytes bytes) {
  count_written(std::ssize(bytes));
  while (!bytes.empty()) {
    const std::size_t part_size = size_of_part(parts_.size());
    if (filled_ == part_size) {
      send_part();
      continue;
    }
    const std::size_t count = std::min(bytes.size(), part_size - filled_);
    if (filled_ + count > filling_.size()) {
      const std::size_t wanted = std::max(filled_ + count, 2 * filled_);
      Buffer larger = parts_.empty() && wanted < part_size / 2
                          ? Buffer(wanted)
                          : per_process<UploadMemory>().memory_for_part(part_size);
      std::copy_n(filling_.data(), filled_, larger.data());
      filling_ = std::move(larger);
    }
    std::memcpy(filling_.data() + filled_, bytes.data(), count);
    filled_ += count;
    size_ += count;
    bytes = bytes.subspan(count);
  }
}

void Upload::close() {
  if (parts_.empty()) room_ = per_process<UploadMemory>().room_to_wait(filling_.size());
  if (!room_) send_part();
}

void Upload::copy_from(ObjectName original, ObjectInfo info) {
  if (info.size != 0) original_.emplace(std::move(original), std::move(info));
}

void Upload::send_part() {
  if (parts_.size() == most_parts) {
    throw Error(ErrorCode::Unsupported, Location{path_}, "one file in a bucket can take 350 GiB",
                "ask for more shards");
  }
  auto content = per_process<UploadMemory>().room_to_send(std::exchange(filling_, {}));
  naming_the_file(path_, [&] {
    for (; parts_seen_sent_ < parts_.size() && is_ready(parts_[parts_seen_sent_].sent);
         ++parts_seen_sent_)
      parts_[parts_seen_sent_].sent.get();
  });
  std::string& receipt = parts_.emplace_back().receipt;
  parts_.back().sent = in_background([this, &receipt, content = std::move(content),
                                      number = parts_.size(), size = std::exchange(filled_, 0)] {
    const InterruptScope cancelling(is_cancelled_);
    const std::string upload = upload_id();
    if (number == 1) leave_note();
    receipt = service_of(target_).put_part(target_, upload, number, content->bytes().first(size));
  });
}

std::string Upload::upload_id() {
  const std::lock_guard lock(beginning_);
  if (failure_to_begin_) std::rethrow_exception(failure_to_begin_);
  try {
    throw_if_stopped();
    // Without the reply, the upload could never be ended.
    const Persisting for_the_reply({.after_interrupt = Patience::Seconds(5)});
    if (upload_id_.empty()) upload_id_ = service_of(target_).begin_upload(target_, labels_);
    return upload_id_;
  } catch (...) {
    failure_to_begin_ = std::current_exception();
    throw;
  }
}

void Upload::leave_note() {
  const std::string text = upload_id_ + '\n' + target_.key.substr(note_.folder_prefix().size());
  tidy([&] { service_of(note_).put(note_, bytes_of(text), {random_id()}, std::nullopt); });
}

void Upload::wait() {
  naming_the_file(path_, [&] {
    for (const Part& part : parts_) await(part.sent);
    if (!is_hidden_ || parts_.empty() || original_) return;
    const Written version = complete("");
    if (!version) throw Error(ErrorCode::Io, "the server has lost the upload", "try again");
    original_.emplace(target_, ObjectInfo{.size = size_, .version = *version});
  });
}

Written Upload::complete(const Condition& condition) {
  std::vector<std::string> receipts;
  receipts.reserve(parts_.size());
  for (const Part& part : parts_) receipts.push_back(part.receipt);
  Written version = unless_already_done(
      service_of(target_).complete_upload(target_, upload_id_, receipts, labels_, condition),
      target_, labels_);
  is_complete_ = version.has_value();
  return version;
}

std::unique_ptr<File> Upload::read_back() {
  wait();
  if (original_)
    return open_object(path_,
                       {original_->first, original_->second.version, original_->second.size});
  if (parts_.empty()) return std::make_unique<BytesAsFile>(path_, filling_.bytes().first(filled_));
  throw Error(ErrorCode::Unsupported, Location{path_},
              "an upload cannot be read before it is complete");
}

bool Upload::can_become(const ObjectName& name) const {
  return parts_.empty() || is_hidden_ || name.key == target_.key;
}

Written Upload::publish(const ObjectName& name, const Condition& condition) {
  Service& service = service_of(name);
  if (!original_ && !parts_.empty()) return complete(condition);
  return unless_already_done(
      original_ ? service.copy(original_->first, original_->second, name, labels_, condition)
                : service.put(name, filling_.bytes().first(filled_), labels_, condition),
      name, labels_);
}

void Upload::withdraw(const ObjectName& name) {
  if (const Written version = unless_already_done(std::nullopt, name, labels_))
    service_of(name).remove(name, *version);
}

bool Upload::discard(Parts parts) noexcept {
  if (birthplace_.is_inherited()) return true;
  cancel();
  for (const Part& part : parts_) {
    if (part.sent.valid()) part.sent.wait();
  }
  parts_.clear();
  const std::string upload = std::exchange(upload_id_, {});
  if (upload.empty()) return true;
  return parts == Parts::Remove && tidy([&] {
           Service& service = service_of(target_);
           if (!is_complete_ || service.keeps_parts()) service.end_upload(target_, upload);
           if (is_hidden_) service.remove(target_, {});
           service.remove(note_, {});
         });
}

}  // namespace tfkeep::storage

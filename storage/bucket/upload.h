#pragma once

#include <atomic>
#include <deque>
#include <future>
#include <mutex>

#include "base/buffer.h"
#include "base/threads/gate.h"
#include "storage/bucket/service.h"
#include "storage/store.h"

namespace tfkeep::storage {

/// Of the whole process: 120 MiB at most.
std::size_t memory_in_uploads();

/// `written`; or where that is a failed condition, the version that these `labels` are
/// on, since a write whose reply was lost fails against itself.
Written unless_already_done(const Written& written, const ObjectName& name, const Labels& labels);

/// An Upload leaves a note while it has parts on the server, so that another process can end it.
inline constexpr std::string_view upload_note_suffix = ".upload";
[[nodiscard]] bool is_upload_note(const ObjectName& name);
void end_noted_upload(const ObjectName& note, const ObjectInfo& info);

/// One file on its way into a bucket, which no reader sees before publish(). A small one waits in
/// memory. A large one is sent in parts as it is written, for which S3 must know its name: without
/// that it becomes a hidden object, which the server then copies.
class Upload {
 public:
  /// `folder` gets the hidden objects. `name` is nullopt if it is not known yet. Errors say `path`.
  Upload(Path path, const ObjectName& folder, const std::optional<ObjectName>& name,
         std::string mark);
  Upload(const Upload&) = delete;
  Upload& operator=(const Upload&) = delete;
  ~Upload() { discard(Parts::Remove); }

  void write(Bytes bytes);
  /// Does not wait for the last parts.
  void close();
  /// In place of those two: the content is that of an object in the same service.
  void copy_from(ObjectName original, ObjectInfo info);

  /// Returns once the server has all that it can be given before publish().
  void wait();
  /// Only without a name.
  std::unique_ptr<File> read_back();
  [[nodiscard]] bool can_become(const ObjectName& name) const;
  Written publish(const ObjectName& name, const Condition& condition);
  /// Removes the object `name` if this upload has made it.
  void withdraw(const ObjectName& name);
  [[nodiscard]] bool has_sent_parts() const { return !parts_.empty(); }
  /// Stops sending, without waiting for that.
  void cancel() noexcept { is_cancelled_ = true; }
  enum class Parts { Remove, Leave };
  /// Ends the upload, and leaves what has been published. False if its parts are left too.
  bool discard(Parts parts) noexcept;

 private:
  struct Part {
    std::shared_future<void> sent;
    std::string receipt;
  };
  void send_part();
  std::string upload_id();
  void leave_note();
  Written complete(const Condition& condition);

  const Path path_;
  const bool is_hidden_;
  const Labels labels_;
  const ObjectName target_;  ///< Where the parts go.
  const ObjectName note_;
  const Birthplace birthplace_;

  Buffer filling_;
  std::size_t filled_ = 0;
  std::shared_ptr<void> room_;  ///< For `filling_`, while a closed file waits in it.
  std::deque<Part> parts_;
  std::size_t parts_seen_sent_ = 0;
  std::uint64_t size_ = 0;
  std::atomic<bool> is_cancelled_{false};
  std::mutex beginning_;
  std::exception_ptr failure_to_begin_;
  std::string upload_id_;
  bool is_complete_ = false;
  std::optional<std::pair<ObjectName, ObjectInfo>> original_;
};

}  // namespace tfkeep::storage

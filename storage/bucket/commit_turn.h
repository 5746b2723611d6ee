#pragma once

// Conditions keep one object from two writers, but not a set: two sets may have no name in common,
// and an ETag comes back with the same content. So such commits take turns. A turn is an object
// that its holder keeps rewriting; one that stays as it is for Service::patience() is a stopped
// writer's.

#include <atomic>
#include <future>
#include <mutex>

#include "storage/bucket/service.h"
#include "storage/output.h"

namespace tfkeep::storage {

class CommitTurn {
 public:
  /// Waits for any other holder to finish, or takes over from a stopped one.
  CommitTurn(const Path& folder, const Destination& destination);
  CommitTurn(const CommitTurn&) = delete;
  CommitTurn& operator=(const CommitTurn&) = delete;
  /// Gives the turn back, unless the files are unfinished: it then stays, to warn their readers.
  ~CommitTurn();

  /// Throws if this process has stood still for so long that another may have taken over. Call it
  /// before each request: MinIO ignores a DELETE's condition, and a PUT's if the object is gone.
  void confirm();
  [[nodiscard]] bool is_lost() {
    const std::lock_guard lock(mutex_);
    return version_.empty();
  }
  /// Call it before the first change, and note_undone() if all changes have been taken back.
  void note_changing() { is_changing_ = true; }
  void note_undone() { is_changing_ = false; }
  /// The last change is made. Throws if the turn was lost before it, or readers cannot be told.
  void finish();

 private:
  using Seconds = std::chrono::duration<double>;
  bool put_over(const std::string& version);
  /// Returns whether the turn is still this writer's.
  bool renew_if_due();
  void give_back();

  const Path output_;
  const bool warns_readers_;
  const Path path_;
  const ObjectName name_;
  const Labels labels_;
  const Seconds patience_;
  bool was_unfinished_ = false;
  std::atomic<bool> is_changing_ = false;

  std::mutex mutex_;
  std::string version_;  ///< Empty once the turn is over.
  Seconds renewed_{};
  std::promise<void> stop_;
  std::shared_future<void> renewing_;
};

/// As Store::is_unfinished() and Store::await_commits().
bool is_unfinished_in_bucket(const Path& folder);
void await_bucket_commits(const Path& folder, const std::string& pattern);

/// The turn at a checkpoint, which only writers heed.
inline constexpr std::string_view turn_prefix = ".tfkeep-turn-";
/// The turn at files that have no index. Their name follows; nothing does, for a whole folder.
inline constexpr std::string_view unfinished_prefix = ".tfkeep-unfinished-";

}  // namespace tfkeep::storage

#pragma once

#include <memory>
#include <mutex>

namespace tfkeep::inline base {

/// One look at the files. While it lives, a store whose listings are slow may answer from those
/// that it has made during the look. That holds for this thread and for the workers of its parallel
/// loops. A look inside another is part of that one.
class Look {
 public:
  Look() noexcept;
  /// For a thread that works in the place of another, whose current() this is.
  explicit Look(Look* shared) noexcept;
  Look(const Look&) = delete;
  Look& operator=(const Look&) = delete;
  ~Look();

  /// Null outside any look.
  static Look* current() noexcept;
  /// Drops what the current look has seen. Whatever waits for others' changes must call it.
  static void again() noexcept;

  /// What the store keeps until then. There is only one such store, and so one type.
  template <class Memory>
  std::shared_ptr<Memory> memory() {
    const std::lock_guard lock(mutex_);
    if (!memory_) memory_ = std::make_shared<Memory>();
    return std::static_pointer_cast<Memory>(memory_);
  }

 private:
  Look* outer_;
  std::mutex mutex_;
  std::shared_ptr<void> memory_;
};

/// A look that sees all that has happened before it, even inside another.
struct NewLook : Look {
  NewLook() noexcept { again(); }
};

}  // namespace tfkeep::inline base

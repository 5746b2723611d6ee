#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string_view>

namespace tfkeep {

/// The library's version, such as "0.1.0".
std::string_view version() noexcept;

/// How many threads a call may use: TFKEEP_THREADS if set, else the cores that this process may
/// run on. No result depends on it.
std::size_t thread_count() noexcept;

/// Overrides thread_count() for the whole process; 0 restores the default.
void set_thread_count(std::size_t count) noexcept;

/// Makes reads and unfinished outputs throw Interrupted until clear_interrupt(), so that running
/// calls remove their temporary files and return. Safe to call from a signal handler.
void request_interrupt() noexcept;
void clear_interrupt() noexcept;

/// While it lives, setting `flag` interrupts the calls of this thread, and of no other.
class InterruptScope {
 public:
  explicit InterruptScope(const std::atomic<bool>& flag) noexcept;
  InterruptScope(const InterruptScope&) = delete;
  InterruptScope& operator=(const InterruptScope&) = delete;
  ~InterruptScope();

 private:
  const std::atomic<bool>* outer_;
};

/// Throws Interrupted if an interrupt is pending.
void throw_if_interrupted();

/// Told how far a long call has come, by one thread at a time. `total` is 0 if it is unknown.
using Progress = std::function<void(std::uint64_t done, std::uint64_t total)>;

/// Gets each note that no call returns in a report, such as that a manager has passed over a
/// damaged checkpoint. Any thread may call it, and it must not call tfkeep. By default, after null,
/// and once the exiting program has destroyed its static objects, notes are printed on stderr.
using NoteHandler = void (*)(const char* note);
void set_note_handler(NoteHandler handler) noexcept;

}  // namespace tfkeep

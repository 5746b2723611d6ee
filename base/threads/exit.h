#pragma once

// What must happen when the program ends normally. exit() destroys no local variables and waits for
// no threads, so an object with work under way, such as an asynchronous save, holds an ExitDuty.

#include <filesystem>
#include <functional>
#include <memory>
#include <string_view>

namespace tfkeep::inline base {

/// Sends a note that work was lost where no call could throw, and turns an exit status of 0 into 1.
void report_loss(std::string_view what, const std::exception& why) noexcept;

/// Sends a note that the process ends without having finished an output.
void report_unfinished(const std::filesystem::path& output) noexcept;

/// If the process that made it exits while it lives, `finish` is called once, after static
/// destructors and atexit handlers. `finish` must not throw.
class ExitDuty {
 public:
  explicit ExitDuty(std::function<void()> finish);
  ExitDuty(const ExitDuty&) = delete;
  ExitDuty& operator=(const ExitDuty&) = delete;
  /// Waits if another thread is in `finish`.
  ~ExitDuty();

  struct Entry;

 private:
  std::shared_ptr<Entry> entry_;
};

/// For a process that will leave through _exit(): does the duties now, and returns whether any work
/// has been lost.
bool do_exit_duties() noexcept;

}  // namespace tfkeep::inline base

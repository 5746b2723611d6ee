#include "base/threads/exit.h"

#include <tfkeep/runtime.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <set>
#include <string>
#include <utility>

#include "base/notes.h"
#include "base/paths.h"
#include "base/threads/gate.h"

namespace tfkeep::inline base {

struct ExitDuty::Entry {
  std::function<void()> finish;
  Gate gate{"an exit handler"};
  Birthplace birthplace;
};

namespace {

struct Process {
  Birthplace birthplace;
  Gate gate{"the list of exit handlers"};
  std::set<std::shared_ptr<ExitDuty::Entry>> duties;
  std::atomic<bool> has_lost_work{false};
  Process* parent = nullptr;  // Keeps a leak checker from missing it.
};

std::atomic<int> exit_status{0};
std::atomic<Process*> newest_process{nullptr};

/// A forked child has none of its parent's duties or losses. Never destroyed.
Process& this_process() {
  for (Process* known = newest_process;;) {
    if (known != nullptr && !known->birthplace.is_inherited()) return *known;
    auto fresh = std::make_unique<Process>();
    fresh->parent = known;
    if (!newest_process.compare_exchange_strong(known, fresh.get())) continue;
    if (known == nullptr) on_exit([](int status, void*) { exit_status = status; }, nullptr);
    known = fresh.release();
  }
}

std::shared_ptr<ExitDuty::Entry> take_a_duty(Process& process) {
  const Turn turn(process.gate);
  if (process.duties.empty()) return nullptr;
  return std::move(process.duties.extract(process.duties.begin()).value());
}

// Runs after static destructors and atexit handlers, which may still log or save.
[[gnu::destructor(101)]] void end_the_process() {
  if (newest_process == nullptr) return;
  set_note_handler(nullptr);  // What the program's own handler writes to may be destroyed by now.
  const bool has_lost_work = do_exit_duties();
  if (!has_lost_work || exit_status != 0) return;
  std::fflush(nullptr);
  _exit(EXIT_FAILURE);
}

}  // namespace

void report_loss(std::string_view what, const std::exception& why) noexcept {
  this_process().has_lost_work = true;
  send_note(std::string(what) + ": " + why.what());
}

void report_unfinished(const Path& output) noexcept {
  send_note(as_named(output).native() + " was not written, because its writer was never closed");
}

ExitDuty::ExitDuty(std::function<void()> finish) : entry_(std::make_shared<Entry>()) {
  entry_->finish = std::move(finish);
  Process& process = this_process();
  const Turn turn(process.gate);
  process.duties.insert(entry_);
}

// NOLINTNEXTLINE(bugprone-exception-escape): a turn throws only at a gate from before a fork.
ExitDuty::~ExitDuty() {
  if (entry_->birthplace.is_inherited()) return;
  Process& process = this_process();
  const Turn finishing(entry_->gate);
  const Turn listing(process.gate);
  entry_->finish = nullptr;
  process.duties.erase(entry_);
}

// NOLINTNEXTLINE(bugprone-exception-escape): a turn throws only at a gate from before a fork.
bool do_exit_duties() noexcept {
  Process& process = this_process();
  while (const auto duty = take_a_duty(process)) {
    const Turn turn(duty->gate);
    if (duty->finish) duty->finish();
  }
  return process.has_lost_work;
}

}  // namespace tfkeep::inline base

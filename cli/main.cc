#include <fmt/core.h>
#include <tfkeep/error.h>
#include <tfkeep/runtime.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <new>

#include "base/text.h"
#include "base/threads/look.h"
#include "cli/groups.h"
#include "cli/output.h"
#include "storage/streams.h"

namespace tfkeep::cli {
namespace {

constexpr int exit_finding = 1;
constexpr int exit_error = 2;

std::atomic<int> caught_signal{0};

/// Ends as the signal would have, which is how a shell knows to stop its own loop.
int die_of(int number) {
  std::signal(number, SIG_DFL);
  std::raise(number);
  return exit_error;
}

/// Turns signals into errors, so that temporary files are removed. A second signal kills at once.
void catch_signals() {
  struct sigaction action{};
  action.sa_handler = [](int number) {
    caught_signal = number;
    request_interrupt();
    // Such a write may never return, and a verb that is printing has no temporary file.
    if (storage::is_writing_to_stream()) die_of(number);
  };
  action.sa_flags = static_cast<int>(SA_RESETHAND);
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction inherited{};
    sigaction(number, nullptr, &inherited);
    if (inherited.sa_handler != SIG_IGN) sigaction(number, &action, nullptr);  // Honours nohup.
  }
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
}

int report(std::string_view message) {
  std::fputs(fmt::format("tfkeep: {}\n", printable(message)).c_str(), stderr);
  return exit_error;
}

Outcome run(int count, const char* const* words) {
  Command program(
      "tfkeep",
      "TensorFlow's checkpoints, TFRecord datasets and TensorBoard logs, without TensorFlow.");
  // Defining every group's options takes a seventh of a short run.
  const std::string_view group = count > 1 ? words[1] : "";
  const bool is_group = group == "ckpt" || group == "records" || group == "events";
  define_info(program);
  if (!is_group || group == "ckpt") define_ckpt(program);
  if (!is_group || group == "records") define_records(program);
  if (!is_group || group == "events") define_events(program);
  define_config(program);
  define_completion(program);
  const Look look;
  try {
    const Outcome outcome = program.run(count, words);
    flush_printed();
    return outcome;
  } catch (const Error&) {
    flush_printed();  // What was read soundly before the fault still counts.
    throw;
  }
}

}  // namespace
}  // namespace tfkeep::cli

int main(int count, char** words) {
  using namespace tfkeep;
  using namespace tfkeep::cli;
  catch_signals();
  try {
    return run(count, words) == Outcome::Finding ? exit_finding : 0;
  } catch (const Error& error) {
    if (error.code() == ErrorCode::Interrupted) return die_of(caught_signal);
    if (error.code() == ErrorCode::BrokenPipe) return die_of(SIGPIPE);
    return report(error.what());
  } catch (const std::bad_alloc&) {
    return report("out of memory");
  } catch (const std::exception& error) {
    return report(error.what());
  }
}

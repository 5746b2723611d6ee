#include <fmt/core.h>
#include <tfkeep/log_repair.h>

#include <algorithm>

#include "base/text.h"
#include "cli/events/verbs.h"
#include "cli/output.h"
#include "cli/progress_bar.h"
#include "formats/text/json/json_writer.h"

namespace tfkeep::cli::events {
namespace {

constexpr std::size_t most_shown = 10;

struct VerifyArguments {
  std::vector<Path> paths;
  bool json = false;
};

void print_json(const std::vector<EventFileCheck>& checks) {
  std::string text;
  formats::JsonWriter json(text);
  json.begin_object().field("sound", std::ranges::all_of(checks, &EventFileCheck::is_sound));
  json.key("files").begin_array();
  for (const EventFileCheck& check : checks) {
    json.begin_object().field("path", check.path.string()).field("events", check.events);
    json.field("lost_bytes", check.lost_bytes).field("unfinished_bytes", check.unfinished_bytes);
    json.field("fault_count", check.fault_count).key("faults").begin_array();
    for (const EventFileCheck::Fault& fault : check.faults) {
      json.begin_object().field("offset", fault.offset).field("bytes", fault.size);
      json.field("cause", fault.cause).end_object();
    }
    json.end_array().end_object();
  }
  json.end_array().end_object().end_line();
  print(text);
}

void print_faults(const EventFileCheck& check) {
  const std::string path = printable(check.path.string());
  for (std::size_t i = 0; i < std::min(check.faults.size(), most_shown); ++i) {
    const EventFileCheck::Fault& fault = check.faults[i];
    print(fmt::format("{}: byte {}: {} ({})\n", path, fault.offset, printable(fault.cause),
                      counted(fault.size, "byte")));
  }
  if (check.fault_count > most_shown) {
    print(fmt::format("{}: {}\n", path, counted(check.fault_count - most_shown, "more fault")));
  }
  if (check.unfinished_bytes > 0) {
    print(fmt::format("{}: the last record is unfinished ({}), as in a live or killed run\n", path,
                      counted(check.unfinished_bytes, "byte")));
  }
}

Outcome run(const VerifyArguments& arguments) {
  ProgressBar bar("verifying");
  const std::vector<EventFileCheck> checks = verify_log(arguments.paths, bar.callback());
  print_checks(checks, arguments.json);
  if (std::ranges::all_of(checks, &EventFileCheck::is_sound)) return Outcome::Success;
  note("keep the intact events with `tfkeep events repair`");
  return Outcome::Finding;
}

}  // namespace

void print_checks(const std::vector<EventFileCheck>& checks, bool json) {
  if (json) return print_json(checks);
  std::uint64_t events = 0;
  std::uint64_t damaged = 0;
  for (const EventFileCheck& check : checks) {
    print_faults(check);
    events += check.events;
    damaged += !check.is_sound();
  }
  print(fmt::format("{} in {}; {}\n", counted(events, "intact event"),
                    counted(checks.size(), "file"),
                    damaged == 0 ? styled("no damage", Style::Green)
                                 : styled("damage in " + counted(damaged, "file"), Style::Red)));
}

void define_verify(Command& group) {
  Command& command = group.add("verify", "Check every byte of event files; exit 1 for damage");
  auto& arguments = command.make_arguments<VerifyArguments>();
  command.paths("logdir", arguments.paths, "Log folders or event files");
  command.json_flag(arguments.json);
  command.example("events verify runs", "Why does TensorBoard stop early?");
  command.on_run([&arguments] { return run(arguments); });
}

}  // namespace tfkeep::cli::events

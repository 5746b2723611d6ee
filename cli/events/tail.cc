#include <fmt/core.h>
#include <tfkeep/log_follower.h>

#include <chrono>
#include <cmath>
#include <ctime>
#include <deque>
#include <map>
#include <thread>

#include "base/text.h"
#include "cli/events/verbs.h"
#include "cli/output.h"
#include "formats/text/json/json_writer.h"
#include "storage/store.h"

namespace tfkeep::cli::events {
namespace {

using Clock = std::chrono::steady_clock;

struct TailArguments {
  LogArguments log;
  std::uint64_t last = 1;
  bool from_start = false;
  std::optional<double> idle;
  bool json = false;
};

std::string time_of_day(double wall_time) {
  const auto seconds = static_cast<std::time_t>(std::abs(wall_time) < 1e11 ? wall_time : 0);
  std::tm local{};
  localtime_r(&seconds, &local);
  return fmt::format("{:02}:{:02}:{:02}", local.tm_hour, local.tm_min, local.tm_sec);
}

void print_point(std::string_view run, std::string_view tag, const LogPoint& point, bool as_json) {
  if (!as_json) {
    return print(fmt::format("{}  {}  step {}  {}  {}\n",
                             styled(time_of_day(point.wall_time), Style::Dim), printable(run),
                             point.step, printable(tag),
                             styled(short_number(point.value), Style::Bold)));
  }
  std::string line;
  formats::JsonWriter json(line);
  json.begin_object().field("run", run).field("tag", tag);
  add_fields(json, point, true);
  json.end_object().end_line();
  print(line);
}

/// One crashed run's file must not end the watch over the others.
struct Watch {
  void poll(const LogFollower::Visitor& visit) {
    for (;;) {
      try {
        return print_notes(follower.poll(visit));
      } catch (const Error& error) {
        if (error.code() != ErrorCode::Corrupt) throw;
        note(error.finding() + "; the rest of this file is not followed");
        outcome = Outcome::Finding;
      }
    }
  }

  LogFollower follower;
  Outcome outcome = Outcome::Success;
};

/// Prints the last points that each series has so far.
void print_backlog(Watch& watch, const TailArguments& arguments) {
  std::map<std::string, std::map<std::string, std::deque<LogPoint>, std::less<>>> latest;
  watch.poll([&](const std::string& run, const LogValue& value) {
    auto& tags = latest[run];
    auto found = tags.find(value.tag);
    if (found == tags.end()) found = tags.try_emplace(std::string(value.tag)).first;
    found->second.push_back(value);
    if (found->second.size() > arguments.last) found->second.pop_front();
  });
  if (latest.empty()) note("waiting for scalars");
  for (const auto& [run, tags] : latest) {
    for (const auto& [tag, points] : tags) {
      for (const LogPoint& point : points) print_point(run, tag, point, arguments.json);
    }
  }
}

Outcome run(TailArguments& arguments) {
  arguments.log.options.filter.plugins = {"scalars"};
  Watch watch{LogFollower(arguments.log.paths, arguments.log.options.filter)};
  if (!arguments.from_start) print_backlog(watch, arguments);
  for (Clock::time_point last_news = Clock::now();;) {
    watch.poll([&](const std::string& run, const LogValue& value) {
      print_point(run, value.tag, value, arguments.json);
      last_news = Clock::now();
    });
    flush_printed();
    const std::chrono::duration<double> quiet = Clock::now() - last_news;
    if (arguments.idle && quiet.count() >= *arguments.idle) return watch.outcome;
    std::this_thread::sleep_for(
        storage::time_between_looks(arguments.log.paths.at(0), std::chrono::milliseconds(200)));
    throw_if_interrupted();
  }
}

}  // namespace

void define_tail(Command& group) {
  Command& command = group.add("tail", "Follow the scalars of live runs");
  auto& arguments = command.make_arguments<TailArguments>();
  arguments.log.define_names(command);
  command.option("-n,--last", "N", &arguments.last, "Start with each tag's last N points (1)");
  command.flag("--from-start", arguments.from_start, "Start with all the points");
  command.option("--idle", "SECONDS", &arguments.idle, "Stop after so long with nothing new");
  command.flag("--json", arguments.json, "Print JSON Lines");
  command.example("events tail runs --tag loss", "Print each new loss, until Ctrl-C");
  command.on_run([&arguments] { return run(arguments); });
}

}  // namespace tfkeep::cli::events

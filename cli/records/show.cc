#include <fmt/core.h>
#include <tfkeep/inspect_records.h>
#include "cli/output.h"
#include "cli/records/verbs.h"

namespace tfkeep::cli::records {
namespace {

struct ShowArguments {
  DatasetArgument dataset;
  std::optional<std::uint64_t> limit;
  std::uint64_t skip = 0;
  bool all = false;
  bool full = false;
  bool json = false;
};

Outcome run(const ShowArguments& arguments) {
  constexpr std::uint64_t usual_limit = 3;
  const std::uint64_t limit = arguments.limit.value_or(arguments.all ? UINT64_MAX : usual_limit);
  std::uint64_t index = 0;
  std::uint64_t shown = 0;
  bool has_more = false;
  arguments.dataset.open().read([&](std::span<const std::byte> payload) {
    if (index++ < arguments.skip) return true;
    has_more = shown == limit;
    if (has_more) return false;
    if (arguments.json) {
      print((shown == 0 ? "{\"records\":[\n" : ",\n") + record_json(payload));
    } else {
      print(styled(fmt::format("record {}", index - 1), Style::Bold) + "\n" +
            describe_record(payload, arguments.full));
    }
    return ++shown < limit || !arguments.limit;
  });
  if (arguments.json) print(shown == 0 ? "{\"records\":[]}\n" : "\n]}\n");
  if (has_more && !arguments.limit) note("more records follow; see them with -n, --skip or --all");
  if (shown == 0 && !has_more)
    note(index == 0 ? "there are no records"
                    : fmt::format("the records end at number {}", index - 1));
  return Outcome::Success;
}

}  // namespace

void define_show(Command& group) {
  Command& command = group.add("show", "Print the first records, with no schema needed");
  auto& arguments = command.make_arguments<ShowArguments>();
  arguments.dataset.define(command);
  command.option("-n,--limit", "N", &arguments.limit, "How many records to show (default 3)");
  command.option("--skip", "N", &arguments.skip, "Start at this record, counted from 0");
  command.flag("--all", arguments.all, "Show every record");
  command.flag("--full", arguments.full, "Do not cut long values; --json never does");
  command.json_flag(arguments.json);
  command.example("records show train.tfrecord", "See what a file holds");
  command.example("records show train.tfrecord --skip 500 -n 1 --full", "All of record 500");
  command.on_run([&arguments] { return run(arguments); });
}

}  // namespace tfkeep::cli::records

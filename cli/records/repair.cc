#include <fmt/core.h>
#include "base/text.h"
#include "cli/output.h"
#include "cli/progress_bar.h"
#include "cli/records/verbs.h"
#include "formats/text/json/json_writer.h"

namespace tfkeep::cli::records {
namespace {

struct RepairArguments {
  Path input;
  Path output;
  WriteOptions options;
  bool json = false;
};

void add_report(formats::JsonWriter& json, const SalvageReport& report) {
  json.field("records", report.records)
      .field("skipped_bytes", report.skipped_bytes)
      .field("damage_count", report.damage_count);
  json.key("damage").begin_array();
  for (const RecordDamage& damage : report.damage) {
    json.begin_object()
        .field("offset", damage.offset)
        .field("bytes", damage.size)
        .field("cause", damage.cause)
        .end_object();
  }
  json.end_array();
}

Outcome run(const RepairArguments& arguments) {
  constexpr std::size_t most_shown = 20;
  if (arguments.json && arguments.output == "-")
    throw Error(ErrorCode::InvalidArgument, "the records and --json cannot share stdout",
                "name a file with -o");
  ProgressBar bar("repairing");
  const SalvageReport report =
      repair_records(arguments.input, arguments.output, arguments.options, bar.callback());
  if (arguments.json) {
    print_json([&](formats::JsonWriter& json) { add_report(json, report); });
  } else {
    for (const RecordDamage& damage :
         std::span(report.damage).first(std::min(report.damage.size(), most_shown))) {
      note(fmt::format("{}: byte {}: {}; skipped {}", arguments.input.string(), damage.offset,
                       damage.cause, counted(damage.size, "byte")));
    }
    note(fmt::format("wrote {} to {}, and skipped {} in {}", counted(report.records, "record"),
                     arguments.output.string(), counted(report.skipped_bytes, "byte"),
                     counted(report.damage_count, "damaged place")));
  }
  return report.damage_count == 0 ? Outcome::Success : Outcome::Finding;
}

}  // namespace

void define_repair(Command& group) {
  Command& command = group.add("repair", "Copy every intact record; exit 1 if there was damage");
  auto& arguments = command.make_arguments<RepairArguments>();
  command.argument("file", &arguments.input, "A TFRecord file");
  command.output_options(arguments.output, arguments.options.replace,
                         "The new file; .gz compresses");
  command.json_flag(arguments.json);
  command.example("records repair damaged.tfrecord -o mended.tfrecord",
                  "Recover the records on both sides of the damage");
  command.on_run([&arguments] { return run(arguments); });
}

}  // namespace tfkeep::cli::records

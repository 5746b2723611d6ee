#include <fmt/core.h>
#include "base/text.h"
#include "cli/output.h"
#include "cli/progress_bar.h"
#include "cli/records/verbs.h"
#include "formats/text/json/json_writer.h"

namespace tfkeep::cli::records {
namespace {

struct VerifyArguments {
  DatasetArgument dataset;
  bool json = false;
};

void add_check(formats::JsonWriter& json, const FileCheck& check) {
  json.begin_object().field("path", check.path.string()).field("ok", !check.fault);
  json.field("compression", compression_name(check.compression))
      .field("records", check.records)
      .field("bytes", check.bytes);
  if (check.fault) {
    json.field("truncated", check.fault->code() == ErrorCode::Truncated)
        .field("offset", check.bytes)
        .field("error", check.fault->cause());
  }
  json.end_object();
}

Outcome run(const VerifyArguments& arguments) {
  ProgressBar bar("verifying");
  DatasetArgument dataset = arguments.dataset;
  if (dataset.options.split.empty()) dataset.options = {.split = "*"};  // Checking merges nothing.
  const std::vector<FileCheck> checks = verify_records(dataset.open(), bar.callback());
  std::uint64_t records = 0;
  std::size_t damaged = 0;
  for (const FileCheck& check : checks) {
    records += check.records;
    damaged += check.fault ? 1 : 0;
    // Naming a file of another format is a mistake, not a finding.
    if (checks.size() == 1 && check.fault && check.fault->code() == ErrorCode::WrongKind)
      throw Error(*check.fault);
    if (check.fault && !arguments.json)
      print(styled(printable(check.fault->what()), Style::Red) + "\n");
  }
  if (arguments.json) {
    print_json([&](formats::JsonWriter& json) {
      json.field("ok", damaged == 0).field("records", records).key("files").begin_array();
      for (const FileCheck& check : checks) add_check(json, check);
      json.end_array();
    });
  } else if (damaged == 0) {
    print(fmt::format("{}: {} in {}\n", styled("ok", Style::Green), counted(records, "record"),
                      counted(checks.size(), "file")));
  } else {
    print(fmt::format("damaged: {} of {}\n", damaged, counted(checks.size(), "file")));
  }
  return damaged == 0 ? Outcome::Success : Outcome::Finding;
}

}  // namespace

void define_verify(Command& group) {
  Command& command = group.add("verify", "Check every checksum; exit 1 if a file is damaged");
  auto& arguments = command.make_arguments<VerifyArguments>();
  arguments.dataset.define(command);
  command.json_flag(arguments.json);
  command.example("records verify data/",
                  "Check every shard in a folder, and that none is missing");
  command.on_run([&arguments] { return run(arguments); });
}

}  // namespace tfkeep::cli::records

#pragma once

#include <tfkeep/event_log.h>

#include <string>
#include <vector>

#include "cli/command.h"
#include "formats/text/json/json_writer.h"

namespace tfkeep {
struct EventFileCheck;
struct FolderReport;
}  // namespace tfkeep

namespace tfkeep::cli::events {

void define_ls(Command& group);
void define_export(Command& group);
void define_plot(Command& group);
void define_tail(Command& group);
void define_verify(Command& group);
void define_repair(Command& group);
void define_convert(Command& group);
void define_reduce(Command& group);
void define_extract(Command& group);
void define_log(Command& group);

/// The arguments that say which logs to read, and what of them.
struct LogArguments {
  /// Adds the paths, --run and --tag.
  void define_names(Command& command);
  /// Adds those, the steps, --all and --skip-damage.
  void define(Command& command);
  void define_kinds(Command& command);

  /// Reads with a progress bar, and prints the notes.
  [[nodiscard]] EventLog open() const;

  std::vector<Path> paths;
  LogOptions options;
};

void print_notes(const std::vector<std::string>& notes);

/// Prints its notes, and what was written to `output`; `noun` names the report's items.
void print_report(const FolderReport& report, const Path& output, std::string_view noun);

/// Prints the faults of each file and a total.
void print_checks(const std::vector<EventFileCheck>& checks, bool json);

/// Adds a point's step, wall time and value to an open object.
void add_fields(formats::JsonWriter& json, const LogPoint& point, bool has_value);

/// A value with enough digits to tell it from its neighbours in a table.
std::string short_number(double value);

}  // namespace tfkeep::cli::events

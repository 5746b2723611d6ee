#include <tfkeep/log_export.h>
#include <tfkeep/record_reader.h>

#include <algorithm>

#include "base/text.h"
#include "base/threads/parallel.h"
#include "events/read/run_reader.h"
#include "events/tools/step_sorter.h"
#include "formats/text/csv/csv_writer.h"
#include "formats/text/json/json_writer.h"
#include "storage/output_file.h"

namespace tfkeep {
using namespace events;

namespace {

using Format = ExportScalarsOptions::Format;

// A run below this size has too few blocks to share out, so whole runs go to the workers instead.
constexpr std::uint64_t small_run_size = std::uint64_t{1} << 20;
constexpr std::size_t drain_size = std::size_t{256} << 10;

Format format_for(const Path& output) {
  const std::string suffix = output.extension();
  if (suffix == ".jsonl" || suffix == ".ndjson") return Format::JsonLines;
  if (suffix == ".csv" || suffix.empty()) return Format::Csv;
  throw Error(ErrorCode::InvalidArgument, Location{output}, "no table format has this suffix",
              "use .csv or .jsonl");
}

bool has_scalars(const Run& run) { return std::ranges::any_of(run.series, &Series::is_scalar); }

bool is_small(const Run& run) {
  std::uint64_t size = 0;
  for (const Run::EventFile& file : run.files) size += file.size;
  return size < small_run_size;
}

/// Cells that many rows share, encoded once.
struct Lead {
  std::string text;
  std::uint64_t guarded_cells = 0;
};

/// Appends rows in either format.
class Rows {
 public:
  explicit Rows(const ExportScalarsOptions& options)
      : options_(options), is_csv_(options.format == Format::Csv) {}

  /// The start of a row with these names and cells.
  [[nodiscard]] Lead lead(
      std::initializer_list<std::pair<std::string_view, std::string_view>> cells) const {
    Lead lead;
    formats::CsvWriter csv(lead.text, options_.raw);
    formats::JsonWriter json(lead.text);
    if (!is_csv_) json.begin_object();
    for (const auto& [name, cell] : cells) {
      if (is_csv_) csv.text(shown(cell));
      if (!is_csv_) json.field(name, cell);
    }
    lead.text += ',';
    lead.guarded_cells = csv.guarded_cells();
    return lead;
  }

  void header(const std::vector<std::string>& names) {
    if (!is_csv_) return;
    formats::CsvWriter csv(text, options_.raw);
    for (const std::string& name : names) csv.text(shown(name));
    guarded_cells += csv.end_row().guarded_cells();
  }

  /// Calls add_values(add), where add(name, point) adds a value, or an empty cell for null.
  template <class AddValues>
  void row(const Lead& lead, std::int64_t step, double wall_time, AddValues add_values) {
    text += lead.text;
    guarded_cells += lead.guarded_cells;
    if (is_csv_) {
      formats::CsvWriter csv(text);
      csv.number(step).number(wall_time);
      add_values([&](std::string_view, const auto* point) {
        if (point == nullptr) {
          csv.missing();
        } else if (point->is_float32) {
          csv.number(static_cast<float>(point->value));
        } else {
          csv.number(point->value);
        }
      });
      csv.end_row();
    } else {
      formats::JsonWriter json(text);
      json.field("step", step).field("wall_time", wall_time);
      add_values([&](std::string_view name, const auto* point) {
        if (point == nullptr) return;
        if (point->is_float32) {
          json.field(name, static_cast<float>(point->value));
        } else {
          json.field(name, point->value);
        }
      });
      json.end_object().end_line();
    }
  }

  std::string text;
  std::uint64_t guarded_cells = 0;

 private:
  [[nodiscard]] std::string shown(std::string_view name) const {
    return options_.for_terminal ? printable(name) : std::string(name);
  }

  const ExportScalarsOptions& options_;
  bool is_csv_;
};

class Exporter {
 public:
  Exporter(const EventLog& log, const Path& output, const ExportScalarsOptions& options)
      : log_(log),
        file_(output, storage::replace_if(options.replace)),
        workers_(RecordReader::max_workers(), Worker{Rows(options)}) {}

  void write_long() {
    rows_of(0).header({"run", "tag", "step", "wall_time", "value"});
    drain(0);
    const std::vector<Run>& runs = log_.runs();
    for (auto next = runs.begin(); next != runs.end();) {
      if (!is_small(*next)) {
        format_long(*next++, std::nullopt);
        continue;
      }
      std::vector<const Run*> taken(workers_.size());
      const auto take = [&](std::size_t worker) {
        if (next == runs.end() || !is_small(*next)) return false;
        taken[worker] = &*next++;
        return true;
      };
      run_pipeline(
          workers_.size(), take, [&](std::size_t worker) { format_long(*taken[worker], worker); },
          [&](std::size_t worker) { drain(worker); });
    }
  }

  void write_wide() {
    const std::vector<std::string_view> tags = scalar_tags(log_);
    std::vector<std::string> names{"run", "step", "wall_time"};
    const std::size_t fixed = names.size();
    for (const std::string_view tag : tags) {
      std::string name(tag);
      // A tag must not pass for one of the fixed columns.
      if (std::ranges::count(std::span(names).first(fixed), name) > 0) {
        while (std::binary_search(tags.begin(), tags.end(), name)) name.insert(0, "tag:");
      }
      names.push_back(name);
    }
    rows_of(0).header(names);
    for (const Run& run : log_.runs()) format_wide(run, tags, std::span(names).subspan(fixed));
    drain(0);
  }

  /// Returns how many cells were guarded.
  std::uint64_t commit() {
    file_.commit();
    std::uint64_t guarded_cells = 0;
    for (const Worker& worker : workers_) guarded_cells += worker.rows.guarded_cells;
    return guarded_cells;
  }

 private:
  struct alignas(128) Worker {
    Rows rows;
  };

  Rows& rows_of(std::size_t worker) { return workers_[worker].rows; }

  void drain(std::size_t worker) {
    file_.append(rows_of(worker).text);
    rows_of(worker).text.clear();
  }

  /// Formats a run on all the workers and writes it, or else on the `only` one, to be drained
  /// later.
  void format_long(const Run& run, std::optional<std::size_t> only) {
    if (!has_scalars(run)) return;
    std::vector<Lead> leads;
    leads.reserve(run.series.size());
    for (const Series& series : run.series) {
      leads.push_back(rows_of(only.value_or(0)).lead({{"run", run.name}, {"tag", series.tag}}));
    }
    RunVisitor visitor{.in_order = only.has_value()};
    visitor.on_value = [&](const LogValue& value, const Series& series, std::size_t worker) {
      if (!series.is_scalar()) return;
      rows_of(only.value_or(worker))
          .row(leads[number_in(run, series)], value.step, value.wall_time,
               [&](auto add) { add("value", &value); });
    };
    if (!only) visitor.after_block = [&](std::size_t worker) { drain(worker); };
    read_run(run, log_.options(), visitor);
  }

  void format_wide(const Run& run, const std::vector<std::string_view>& tags,
                   std::span<const std::string> names) {
    if (!has_scalars(run)) return;
    add_scalars(log_, run, tags, 0, sorter_);
    Rows& rows = rows_of(0);
    const Lead lead = rows.lead({{"run", run.name}});
    std::vector<std::optional<StepSorter::Point>> cells(tags.size());
    std::optional<StepSorter::Point> first;
    const auto end_row = [&] {
      rows.row(lead, first->step, first->wall_time, [&](auto add) {
        for (std::size_t i = 0; i < cells.size(); ++i) {
          add(names[i], cells[i] ? &*cells[i] : nullptr);
          cells[i].reset();
        }
      });
      first.reset();
      if (rows.text.size() >= drain_size) drain(0);
    };
    sorter_.drain([&](const StepSorter::Point& point) {
      if (first && (first->step != point.step || cells[point.column])) end_row();
      if (!first) first = point;
      cells[point.column] = point;
    });
    if (first) end_row();
  }

  const EventLog& log_;
  storage::OutputFile file_;
  std::vector<Worker> workers_;
  StepSorter sorter_;
};

}  // namespace

ExportScalarsReport export_scalars(const EventLog& log, const Path& output,
                                   const ExportScalarsOptions& options) {
  ExportScalarsOptions settled = options;
  if (!settled.format) settled.format = format_for(output);
  Exporter exporter(log, output, settled);
  if (options.wide) {
    exporter.write_wide();
  } else {
    exporter.write_long();
  }
  ExportScalarsReport report{.guarded_cells = exporter.commit()};
  for (const Run& run : log.runs()) {
    for (const Series& series : run.series) report.points += series.is_scalar() ? series.points : 0;
  }
  return report;
}

}  // namespace tfkeep

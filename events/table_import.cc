#include <fmt/core.h>
#include <tfkeep/summary_writer.h>
#include <tfkeep/table_import.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>
#include <set>

#include "base/name_table.h"
#include "base/parallel.h"
#include "base/text.h"
#include "events/file_names.h"
#include "events/table_rows.h"
#include "formats/cell_text.h"

namespace tfkeep {
namespace {

using Path = std::filesystem::path;
using Names = std::initializer_list<std::string_view>;

/// Whether `text` is `word`, which is in lower case, in any case.
bool spells(std::string_view text, std::string_view word) {
  return std::ranges::equal(
      text, word, {}, [](char each) { return each >= 'A' && each <= 'Z' ? each + 32 : each; });
}

bool is_missing(std::string_view cell) {
  const Names words = {"", "na", "n/a", "null", "none", "-"};
  return is_placeholder(cell) ||
         std::ranges::any_of(words, [&](auto word) { return spells(cell, word); });
}

/// Opens a writer for each run when it is first needed, and keeps only so many open.
class RunWriters {
 public:
  RunWriters(Path folder, std::optional<std::int64_t> resume_step)
      : folder_(std::move(folder)), resume_step_(resume_step) {}

  SummaryWriter& of(std::string_view run) {
    if (const auto found = open_.find(run); found != open_.end()) return found->second;
    if (open_.size() == 200) close();
    const bool is_new = begun_.emplace(run).second;
    return open_
        .try_emplace(std::string(run), folder_of_run(folder_, run),
                     SummaryWriterOptions{.resume_step = is_new ? resume_step_ : std::nullopt})
        .first->second;
  }

  void close() {
    std::vector<SummaryWriter*> writers;
    writers.reserve(open_.size());
    for (auto& [run, writer] : open_) writers.push_back(&writer);
    // Syncs that wait together share the disk's work.
    parallel_for(writers.size(), 32, [&](std::size_t at, std::size_t) { writers[at]->close(); });
    open_.clear();
  }

 private:
  Path folder_;
  std::optional<std::int64_t> resume_step_;
  std::map<std::string, SummaryWriter, std::less<>> open_;
  std::set<std::string> begun_;
};

/// Turns rows into scalars. Without writers, it only checks them.
class Importer {
 public:
  Importer(Path path, const LogTableOptions& options, RunWriters* writers)
      : path_(std::move(path)), options_(options), writers_(writers) {}

  LogTableReport run(const std::shared_ptr<File>& file) {
    const auto on_row = [&](std::span<const NamedCell> cells, std::uint64_t line) {
      if (const std::optional<BadRow> fault = take_row(cells, line)) return refuse(*fault);
      ++report_.rows;
      report_.scalars += scalars_.size();
      if (writers_ == nullptr) return;
      for (const auto& [tag, value] : scalars_) writers_->of(run_).add_scalar(tag, value, moment_);
    };
    const auto on_layout = [&](const CsvLayout& layout) {
      if (options_.decimal_comma || options_.decimal_point || layout.dialect.delimiter == ',')
        return;
      has_decimal_commas_ = layout.decimal_mark == ',';
      doubts_points_ = layout.decimal_mark == '\0' && layout.dialect.delimiter == ';';
    };
    report_.notes = read_table_rows(file, options_,
                                    {on_layout, on_row, [&](const BadRow& row) { refuse(row); }});
    if (report_.scalars == 0) {
      throw Error(ErrorCode::WrongKind, Location{path_}, "the table has no number to log",
                  "give it a header, and a column of numbers besides the steps");
    }
    add_notes();
    return report_;
  }

 private:
  enum class Role { Value, Step, Time, Run, Tag, TaggedValue, Skipped };
  struct Column {
    Role role = Role::Value;
    bool has_numbers = false;
    std::uint64_t texts = 0;
    std::uint64_t first_text_line = 0;
  };

  void refuse(const BadRow& row) {
    if (!options_.skip_bad_rows) throw row.error_in(path_);
    if (bad_rows_++ == 0) first_bad_row_ = row;
  }

  Column& column_named(std::string_view name) {
    const std::uint32_t number = names_.number_of(name);
    if (number == columns_.size()) columns_.emplace_back();
    return columns_[number];
  }

  void assign_roles(std::span<const NamedCell> cells) {
    for (const std::string& name : options_.skipped_columns)
      column_named(name).role = Role::Skipped;
    const auto find = [&](Names names) -> const NamedCell* {
      for (const std::string_view name : names) {
        for (const NamedCell& cell : cells) {
          const bool is_free = column_named(cell.name).role == Role::Value;
          if (is_free && spells(trimmed(cell.name), name)) return &cell;
        }
      }
      return nullptr;
    };
    const auto assign = [&](const NamedCell* cell, Role role) {
      if (cell != nullptr) column_named(cell->name).role = role;
    };
    step_column_ = options_.step_column;
    const NamedCell* const step =
        find({"step", "global_step", "_step", "iteration", "iter", "epoch"});
    if (!step_column_ && step != nullptr) step_column_ = step->name;
    if (step_column_) column_named(*step_column_).role = Role::Step;
    assign(find({"wall_time", "wall time", "_timestamp"}), Role::Time);
    assign(find({"run"}), Role::Run);
    if (find({"tag"}) != nullptr && find({"value"}) != nullptr) {
      assign(find({"tag"}), Role::Tag);
      assign(find({"value"}), Role::TaggedValue);
    }
    has_roles_ = true;
  }

  std::optional<double> number_in(std::string_view cell) const {
    if (has_decimal_commas_ ? cell.find('.') != std::string_view::npos
                            : doubts_points_ && has_doubtful_mark(cell)) {
      return std::nullopt;
    }
    if (const std::optional<double> number = parse_scalar(cell)) return number;
    PlainNumber plain = undress_number(cell).value_or(PlainNumber{std::string(cell)});
    if (has_decimal_commas_) std::ranges::replace(plain.text, ',', '.');
    return plain.is_certain ? parse_scalar(plain.text) : std::nullopt;
  }

  std::optional<std::int64_t> step_in(std::string_view cell) const {
    std::int64_t step = 0;
    const auto [end, failure] = std::from_chars(cell.begin(), cell.end(), step);
    if (failure == std::errc() && end == cell.end()) return step;
    // Pandas writes "10.0", but "1.000" may be a thousand.
    if (has_doubtful_mark(cell)) return std::nullopt;
    const double number = number_in(cell).value_or(NAN);
    if (number != std::floor(number) || std::abs(number) > 0x1p53) return std::nullopt;
    return static_cast<std::int64_t>(number);
  }

  /// Reads a row into the members below, or says what is wrong with it.
  std::optional<BadRow> take_row(std::span<const NamedCell> cells, std::uint64_t line) {
    if (!has_roles_) assign_roles(cells);
    scalars_.clear();
    run_ = ".";
    moment_ = step_column_ ? Moment() : Moment(report_.rows + bad_rows_);
    std::optional<std::string_view> tag;
    std::optional<double> tagged_value;
    for (const NamedCell& named : cells) {
      const std::string_view cell = trimmed(named.text);
      const auto fault = [&](std::string_view problem, std::string remedy) {
        return BadRow{
            line, fmt::format("{} in the column {} {}", quote(cell), quote(named.name), problem),
            std::move(remedy)};
      };
      Column& column = column_named(named.name);
      if (column.role == Role::Run && !cell.empty()) run_ = named.text;
      if (column.role == Role::Tag) tag = named.text;
      if (column.role == Role::Run || column.role == Role::Tag || column.role == Role::Skipped)
        continue;
      if (column.role == Role::Step && !is_missing(cell)) {
        moment_.step = step_in(cell);
        if (!moment_.step)
          return fault("is not a whole number", "choose another with --step-column");
        continue;
      }
      const auto number = named.is_string && column.texts > 0 ? std::nullopt : number_in(cell);
      if (!number) {
        if (is_missing(cell)) continue;
        if (column.role != Role::Value || column.has_numbers ||
            (column.texts == 0 && shape_of(cell) == CellShape::Number)) {
          return fault(
              "is not a plain number",
              "mend it, name its mark with --decimal, or leave the column out with --skip");
        }
        if (column.texts++ == 0) column.first_text_line = line;
        continue;
      }
      if (column.texts > 0 && !options_.skip_bad_rows) {
        return fault(fmt::format("is a number, but line {} has text there", column.first_text_line),
                     "mend that, or leave the column out with --skip");
      }
      column.has_numbers = true;
      if (column.role == Role::Time) {
        if (!std::isfinite(*number)) return fault("is no time", "give Unix seconds");
        moment_.wall_time = number;
      } else if (std::isfinite(*number) && std::isinf(static_cast<float>(*number))) {
        return fault("is beyond float32", "scale it, or leave the column out with --skip");
      } else if (column.role == Role::TaggedValue) {
        tagged_value = number;
      } else {
        scalars_.emplace_back(trimmed(named.name), *number);
      }
    }
    if (tagged_value) scalars_.emplace_back(tag.value_or("value"), *tagged_value);
    if (!moment_.step && !scalars_.empty()) {
      return BadRow{line, fmt::format("the row has no {}", quote(*step_column_)),
                    "choose another column with --step-column, or pass --skip-bad-rows"};
    }
    const auto is_bad = [](const auto& scalar) { return !is_utf8(scalar.first); };
    if (std::ranges::any_of(scalars_, is_bad))
      return BadRow{line, "a name is not UTF-8", "mend it"};
    return std::nullopt;
  }

  void add_notes() {
    std::vector<std::string>& notes = report_.notes;
    if (has_decimal_commas_ && !options_.decimal_comma)
      notes.emplace_back("took commas for decimal marks");
    if (!step_column_) notes.emplace_back("no column gives steps, so rows are numbered from 0");
    for (std::size_t i = 0; i < columns_.size(); ++i) {
      if (columns_[i].role == Role::Step && !options_.step_column && !spells(names_[i], "step")) {
        notes.push_back(fmt::format("the column {} gave the steps", quote(names_[i])));
      }
      if (columns_[i].texts == 0) continue;
      notes.push_back(fmt::format("left out {} in the column {}",
                                  counted(columns_[i].texts, "text cell"), quote(names_[i])));
    }
    if (bad_rows_ == 0) return;
    notes.push_back(fmt::format("skipped {}, the first on line {}: {}",
                                counted(bad_rows_, "bad row"), first_bad_row_.line,
                                first_bad_row_.cause));
  }

  Path path_;
  const LogTableOptions& options_;
  RunWriters* writers_;
  LogTableReport report_;
  NameTable names_;
  std::vector<Column> columns_;
  bool has_decimal_commas_ = options_.decimal_comma;
  bool doubts_points_ = false;  ///< Whether 1.200 may be over a thousand.
  bool has_roles_ = false;
  std::optional<std::string> step_column_;
  std::uint64_t bad_rows_ = 0;
  BadRow first_bad_row_;

  std::string_view run_;
  Moment moment_;
  std::vector<std::pair<std::string_view, double>> scalars_;
};

}  // namespace

std::optional<double> parse_scalar(std::string_view text) {
  text = trimmed(text);
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  double number = 0;
  const auto [end, failure] = std::from_chars(text.begin(), text.end(), number);
  if (failure == std::errc() && end == text.end()) return number;
  if (spells(text, "true") || spells(text, "false")) return spells(text, "true") ? 1 : 0;
  return std::nullopt;
}

LogTableReport log_table(const Path& input, const Path& folder, const LogTableOptions& options) {
  const std::shared_ptr<File> file = open_input(input);
  if (file->size()) Importer(file->path(), options, nullptr).run(file);
  RunWriters writers(folder, options.resume_step);
  LogTableReport report = Importer(file->path(), options, &writers).run(file);
  writers.close();
  return report;
}

}  // namespace tfkeep

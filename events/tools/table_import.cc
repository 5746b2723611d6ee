#include <fmt/core.h>
#include <tfkeep/summary_writer.h>
#include <tfkeep/table_import.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>
#include <set>

#include "base/name_numbers.h"
#include "base/text.h"
#include "base/threads/parallel.h"
#include "events/file_names.h"
#include "events/tools/table_rows.h"
#include "formats/text/cell_number.h"
#include "formats/text/cell_text.h"

namespace tfkeep {
using namespace events;

namespace {

using Names = std::initializer_list<std::string_view>;

bool is_missing(std::string_view cell) { return cell.empty() || formats::is_placeholder(cell); }

/// Nullopt for a cell with any of the `unwanted` traits too.
std::optional<double> scalar_in(std::string_view cell, char decimal_mark,
                                formats::Traits unwanted) {
  double number = 0;
  if (decimal_mark == '.' && unwanted == 0) {  // Most cells are plain, and need no traits.
    const auto [end, failure] = std::from_chars(cell.begin(), cell.end(), number);
    if (failure == std::errc() && end == cell.end() && std::isfinite(number)) return number;
  }
  const formats::Traits traits =
      formats::read_number(cell, {decimal_mark, decimal_mark}, &number).traits;
  const bool is_number = (traits & formats::trait::beyond_float) != 0
                             ? std::isfinite(number)
                             : (traits & formats::trait::fits_float) != 0;
  if (is_number && (traits & (unwanted | formats::trait::dressed | formats::trait::separated)) == 0)
    return number;
  if (formats::spells(cell, "true") || formats::spells(cell, "false"))
    return formats::spells(cell, "true") ? 1 : 0;
  return std::nullopt;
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
  /// `names` are the table's columns, as far as they are known before its first row.
  Importer(Path path, const LogTableOptions& options, std::span<const std::string> names,
           RunWriters* writers)
      : path_(std::move(path)), options_(options), writers_(writers) {
    for (const std::string& name : options.skipped_columns) column_named(name).role = Role::Skipped;
    if (options.step_column) column_named(*options.step_column).role = Role::Step;
    if (options.tag_column) column_named(*options.tag_column).role = Role::Tag;
    for (const std::string& name : names) column_named(name);
  }

  LogTableReport run(const std::shared_ptr<File>& file) {
    const auto on_row = [&](std::span<const NamedCell> cells, std::uint64_t line) {
      if (const std::optional<formats::BadRow> fault = take_row(cells, line)) return refuse(*fault);
      ++report_.rows;
      report_.scalars += scalars_.size();
      if (writers_ == nullptr) return;
      for (const auto& [tag, value] : scalars_) writers_->of(run_).add_scalar(tag, value, moment_);
    };
    const auto on_layout = [&](const formats::CsvLayout& layout) {
      decimal_mark_ = layout.decimal_mark == ',' ? ',' : '.';
      if (layout.decimal_mark == '\0' && layout.dialect.delimiter == ';')
        doubtful_ = formats::trait::point_or_group;
    };
    const auto on_bad_row = [&](formats::BadRow row) {
      row.remedy += ", or leave out bad rows with --skip-bad-rows";
      refuse(row);
    };
    report_.notes = read_table_rows(file, options_, {on_layout, on_row, on_bad_row});
    if (options_.tag_column && !has_tags_) {
      throw Error(ErrorCode::NotFound, Location{path_},
                  "the table has no column " + quote(*options_.tag_column), "check --tag-column");
    }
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
    std::uint64_t numbers = 0;
    std::uint64_t texts = 0;
    std::uint64_t first_text_line = 0;
    formats::PrintStyles print_styles = formats::print_style::any;
    std::optional<double> last_number;
    bool changes_along_steps = false;
  };
  using RowTexts = std::map<std::string, std::string>;
  struct LastPoint {
    std::optional<std::int64_t> step;
    double value = 0;
    std::shared_ptr<const RowTexts> texts;
  };

  void refuse(const formats::BadRow& row) {
    if (!options_.skip_bad_rows) throw row.error_in(path_);
    if (bad_rows_++ == 0) first_bad_row_ = row;
  }

  Column& column_named(std::string_view name) {
    const std::uint32_t number = names_.number_of(name);
    if (number == columns_.size()) columns_.emplace_back();
    return columns_[number];
  }

  [[nodiscard]] std::optional<std::size_t> column_with(Role role) const {
    const auto found = std::ranges::find(columns_, role, &Column::role);
    return found == columns_.end() ? std::nullopt
                                   : std::optional<std::size_t>(found - columns_.begin());
  }

  /// The column without a role that has the earliest of these names.
  Column* free_column(Names names) {
    for (const std::string_view name : names) {
      for (std::size_t i = 0; i < columns_.size(); ++i) {
        if (columns_[i].role == Role::Value && formats::spells(formats::trimmed(names_[i]), name))
          return &columns_[i];
      }
    }
    return nullptr;
  }

  /// A pipe's names come row by row, so its roles stay open until a column has begun a curve.
  void assign_roles(std::span<const NamedCell> cells) {
    for (const NamedCell& cell : cells) column_named(cell.name);
    const auto assign = [&](Role role, Names names) {
      Column* const column = column_with(role) ? nullptr : free_column(names);
      if (column != nullptr) column->role = role;
    };
    assign(Role::Step, {"step", "global_step", "_step", "iteration", "iter", "epoch"});
    assign(Role::Time, {"wall_time", "wall time", "_timestamp"});
    assign(Role::Run, {"run", "run_id"});
    if (free_column({"value"}) != nullptr) assign(Role::Tag, {"tag", "key"});
    if (column_with(Role::Tag)) assign(Role::TaggedValue, {"value"});
    step_column_ = column_with(Role::Step);
  }

  std::optional<double> number_in(std::string_view cell) const {
    return scalar_in(cell, decimal_mark_, doubtful_);
  }

  /// Text, such as a phase, may tell apart several curves that share a column. A date does not.
  std::optional<formats::BadRow> check_single_curves(std::span<const NamedCell> cells,
                                                     std::uint64_t line) {
    RowTexts found;
    for (const NamedCell& cell : cells) {
      if (column_named(cell.name).texts != 0 &&
          formats::shape_of(cell.text) != formats::CellShape::Date) {
        found.emplace(cell.name, cell.text);
      }
    }
    const auto texts = std::make_shared<const RowTexts>(std::move(found));
    auto& curves = last_points_[std::string(run_)];
    for (const auto& [tag, value] : scalars_) {
      const LastPoint last = std::exchange(curves[std::string(tag)], {moment_.step, value, texts});
      if (!last.texts || moment_.step > last.step ||
          (moment_.step == last.step && value == last.value)) {
        continue;
      }
      for (const auto& [name, text] : *texts) {
        const auto before = last.texts->find(name);
        if (before == last.texts->end() || before->second == text) continue;
        return several_curves(line, name, tag);
      }
    }
    return std::nullopt;
  }

  /// So may a number, such as a fold, if it changes only where the steps start again.
  std::optional<formats::BadRow> check_numbered_curves(std::string_view tag, std::uint64_t line) {
    if (scalars_.empty()) return std::nullopt;
    bool is_new_curve = !last_step_;
    if (is_new_curve || run_ != last_curve_.first || tag != last_curve_.second) {
      last_curve_ = {std::string(run_), std::string(tag)};
      is_new_curve = curves_.insert(last_curve_).second;
    }
    const bool has_risen = moment_.step > std::exchange(last_step_, moment_.step);
    if (is_new_curve) return std::nullopt;
    steps_have_risen_ |= has_risen;
    for (const std::size_t at : changed_columns_) {
      Column& column = columns_[at];
      column.changes_along_steps |= has_risen;
      // Until the steps have risen, any measurement would pass that test.
      const double number = column.last_number.value_or(0);
      if (column.changes_along_steps || (!steps_have_risen_ && number != std::floor(number)))
        continue;
      for (const auto& [curve, value] : scalars_) {
        if (!curve.ends_with(formats::trimmed(names_[at])))
          return several_curves(line, names_[at], curve);
      }
    }
    return std::nullopt;
  }

  static formats::BadRow several_curves(std::uint64_t line, std::string_view column,
                                        std::string_view curve) {
    return {line,
            fmt::format("the steps start again where the column {} changes, as if {} held several "
                        "curves",
                        quote(column), quote(curve)),
            "pass it to --tag-column if it names them, to --step-column if it counts all steps, or "
            "else to --skip"};
  }

  std::optional<std::int64_t> step_in(std::string_view cell) const {
    std::int64_t step = 0;
    const auto [end, failure] = std::from_chars(cell.begin(), cell.end(), step);
    if (failure == std::errc() && end == cell.end()) return step;
    // Pandas writes "10.0", but "1.000" may be a thousand.
    if (formats::has_doubtful_mark(cell)) return std::nullopt;
    const double number = number_in(cell).value_or(NAN);
    if (number != std::floor(number) || std::abs(number) > 0x1p53) return std::nullopt;
    return static_cast<std::int64_t>(number);
  }

  /// Makes "train/loss" of "loss".
  void put_scalars_below(std::string_view group) {
    joined_tags_.resize(scalars_.size());
    for (std::size_t at = 0; at < scalars_.size(); ++at) {
      joined_tags_[at] = fmt::format("{}/{}", group, scalars_[at].first);
      scalars_[at].first = joined_tags_[at];
    }
  }

  /// Reads a row into the members below, or says what is wrong with it.
  std::optional<formats::BadRow> take_row(std::span<const NamedCell> cells, std::uint64_t line) {
    if (!has_curve_) assign_roles(cells);
    scalars_.clear();
    changed_columns_.clear();
    run_ = ".";
    moment_ = step_column_ ? Moment() : Moment(report_.rows + bad_rows_);
    std::optional<std::string_view> tag;
    std::optional<double> tagged_value;
    bool names_step = false;
    for (const NamedCell& named : cells) {
      const std::string_view cell = formats::trimmed(named.text);
      const auto fault = [&](std::string_view problem, std::string remedy) {
        return formats::BadRow{
            line, fmt::format("{} in the column {} {}", quote(cell), quote(named.name), problem),
            std::move(remedy)};
      };
      Column& column = column_named(named.name);
      if (column.role == Role::Run && !cell.empty()) run_ = named.text;
      if (column.role == Role::Tag) tag = named.text;
      if (column.role == Role::Run || column.role == Role::Tag || column.role == Role::Skipped)
        continue;
      names_step |= column.role == Role::Step;
      if (column.role == Role::Step && !is_missing(cell)) {
        moment_.step = step_in(cell);
        if (!moment_.step)
          return fault("is not a whole number", "choose another with --step-column");
        continue;
      }
      const auto number = named.is_string && column.texts > 0 ? std::nullopt : number_in(cell);
      if (!number) {
        if (is_missing(cell)) continue;
        if (column.role != Role::Value || column.numbers != 0 ||
            (column.texts == 0 && formats::shape_of(cell) == formats::CellShape::Number)) {
          return fault(
              "is not a plain number",
              "mend it, name its mark with --decimal, or leave the column out with --skip");
        }
        if (column.texts++ == 0) column.first_text_line = line;
        has_texts_ = true;
        continue;
      }
      if (column.texts > 0 && !options_.skip_bad_rows) {
        return fault(fmt::format("is a number, but line {} has text there", column.first_text_line),
                     "mend that, or leave the column out with --skip");
      }
      if (decimal_mark_ == ',' && !options_.decimal_comma) {
        column.print_styles &= formats::print_styles_of(cell);
        if (column.print_styles ==
            0) {  // A doubt about the column, which no skipped row would end.
          throw fault("is not printed like the cells above it, so they may be lists",
                      "pass --decimal , for numbers, or leave the column out with --skip")
              .error_in(path_);
        }
      }
      has_curve_ |= ++column.numbers > 1;
      if (column.role == Role::Time) {
        if (!std::isfinite(*number)) return fault("is no time", "give Unix seconds");
        moment_.wall_time = number;
      } else if (std::isfinite(*number) && std::isinf(static_cast<float>(*number))) {
        return fault("is beyond float32", "scale it, or leave the column out with --skip");
      } else if (column.role == Role::TaggedValue) {
        tagged_value = number;
      } else {
        scalars_.emplace_back(formats::trimmed(named.name), *number);
        if (std::isfinite(*number) &&
            std::exchange(column.last_number, number).value_or(*number) != *number)
          changed_columns_.push_back(static_cast<std::size_t>(&column - columns_.data()));
      }
    }
    has_tags_ |= tag.has_value();
    if (tag && !tag->empty() && !column_with(Role::TaggedValue)) put_scalars_below(*tag);
    if (tagged_value) scalars_.emplace_back(tag.value_or("value"), *tagged_value);
    has_stepped_ |= names_step;
    if (!moment_.step && !scalars_.empty()) {
      if (has_stepped_ || has_curve_) {
        return formats::BadRow{
            line, fmt::format("the row has no {}", quote(names_[step_column_.value_or(0)])),
            "choose another column with --step-column, or pass --skip-bad-rows"};
      }
      // Settings, such as a seed, that a program prints before its first step.
      settings_ += scalars_.size();
      scalars_.clear();
    }
    const auto is_bad = [](const auto& scalar) { return !is_utf8(scalar.first); };
    if (std::ranges::any_of(scalars_, is_bad))
      return formats::BadRow{line, "a name is not UTF-8", "mend it"};
    const auto by_text = has_texts_ ? check_single_curves(cells, line) : std::nullopt;
    const auto by_number = check_numbered_curves(tag.value_or(""), line);
    return by_text ? by_text : by_number;
  }

  void add_notes() {
    std::vector<std::string>& notes = report_.notes;
    if (decimal_mark_ == ',' && !options_.decimal_comma)
      notes.emplace_back("took commas for decimal marks; --skip leaves out a column of lists");
    if (!step_column_) notes.emplace_back("no column gives steps, so rows are numbered from 0");
    if (settings_ != 0)
      notes.push_back(
          fmt::format("left out {} above the first row with a step", counted(settings_, "number")));
    for (std::size_t i = 0; i < columns_.size(); ++i) {
      if (columns_[i].role == Role::Step && !options_.step_column &&
          !formats::spells(names_[i], "step")) {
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
  NameNumbers names_;
  std::vector<Column> columns_;
  char decimal_mark_ = decimal_mark_in(options_).value_or('.');
  formats::Traits doubtful_ = 0;  ///< Set where 1.200 may be over a thousand.
  std::optional<std::size_t> step_column_;
  bool has_stepped_ = false;
  bool has_curve_ = false;  ///< Whether a column has had two numbers.
  bool has_tags_ = false;
  bool has_texts_ = false;
  /// By run and tag, if `has_texts_`.
  std::map<std::string, std::map<std::string, LastPoint>> last_points_;
  std::set<std::pair<std::string, std::string>> curves_;  ///< Each run with each of its tags.
  std::pair<std::string, std::string> last_curve_;
  std::optional<std::int64_t> last_step_;
  bool steps_have_risen_ = false;
  std::uint64_t settings_ = 0;
  std::uint64_t bad_rows_ = 0;
  formats::BadRow first_bad_row_;

  std::string_view run_;
  Moment moment_;
  std::vector<std::pair<std::string_view, double>> scalars_;
  std::vector<std::size_t> changed_columns_;  ///< Whose number is not their last one.
  std::vector<std::string> joined_tags_;
};

}  // namespace

std::optional<double> parse_scalar(std::string_view text) {
  return scalar_in(formats::trimmed(text), '.', 0);
}

LogTableReport log_table(const Path& input, const Path& folder, const LogTableOptions& options) {
  const std::shared_ptr<File> file = storage::open_input(input);
  std::vector<std::string> names;
  if (file->size()) {
    names = list_json_keys(file, options);
    Importer(file->path(), options, names, nullptr).run(file);
  }
  RunWriters writers(folder, options.resume_step);
  LogTableReport report = Importer(file->path(), options, names, &writers).run(file);
  writers.close();
  return report;
}

}  // namespace tfkeep

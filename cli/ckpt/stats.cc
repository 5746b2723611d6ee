#include <fmt/format.h>
#include <tfkeep/checkpoint_analysis.h>

#include <algorithm>
#include <cmath>

#include "base/tensor/slicing.h"
#include "base/text.h"
#include "cli/ckpt/row_order.h"
#include "cli/ckpt/shared.h"
#include "cli/ckpt/verbs.h"
#include "cli/progress_bar.h"
#include "cli/table.h"
#include "cli/values.h"

namespace tfkeep::cli::ckpt {
namespace {

struct StatsArguments {
  Path checkpoint;
  NameFilter filter;
  std::uint64_t buckets = 10;
  RowOrder order;
  bool json = false;
};

std::vector<std::int64_t> first_nan_of(const TensorStatistics& row) {
  return coordinates_of(*row.statistics.first_nan, row.tensor->shape);
}

std::uint64_t number_count(const Statistics& statistics) {
  return statistics.finite() + statistics.infinite() + statistics.nan;
}

/// `catalog` is needed only to sort.
std::vector<SortColumn<TensorStatistics>> statistics_columns(const TensorCatalog* catalog) {
  using Row = TensorStatistics;
  const auto by = [](auto value_of) {
    return [=](const Row& row) -> SortKey {
      if (number_count(row.statistics) == 0) return {};
      return static_cast<double>(std::invoke(value_of, row.statistics));
    };
  };
  const auto by_share = [&](std::uint64_t Statistics::* part) {
    return by([=](const Statistics& found) {
      return static_cast<double>(found.*part) / static_cast<double>(number_count(found));
    });
  };
  const auto of_finite = [&](auto value_of) {
    return by([=](const Statistics& found) {
      return found.finite() > 0 ? std::invoke(value_of, found) : NAN;
    });
  };
  return {
      {"name", [=](const Row& row) { return std::string(catalog->of(*row.tensor).best_name()); }},
      {"nan", by(&Statistics::nan)},
      {"inf", by(&Statistics::infinite)},
      {"neg", by_share(&Statistics::negative)},
      {"zero", by_share(&Statistics::zero)},
      {"pos", by_share(&Statistics::positive)},
      {"min", of_finite([](const Statistics& found) { return -found.min; })},
      {"max", of_finite(&Statistics::max)},
      {"mean", of_finite(&Statistics::mean)},
      {"std", of_finite(&Statistics::deviation)},
      {"norm", of_finite(&Statistics::norm)}};
}

std::string share_of(std::uint64_t part, const Statistics& statistics) {
  const std::uint64_t whole = number_count(statistics);
  if (part == 0) return "0";
  if (part == whole) return "all";
  const double percent = 100 * static_cast<double>(part) / static_cast<double>(whole);
  return percent < 1 ? "<1%" : percent > 99 ? ">99%" : fmt::format("{:.0f}%", percent);
}

void print_json(const std::vector<TensorStatistics>& rows, const std::vector<Damage>& damage) {
  std::string text;
  formats::JsonWriter json(text);
  json.begin_object().key("tensors").begin_array();
  for (const TensorStatistics& row : rows) {
    write_tensor_fields(json.begin_object(), *row.tensor);
    write_statistics_fields(json, row.statistics);
    row.statistics.first_nan ? json.key("first_nan").array(first_nan_of(row))
                             : json.key("first_nan").null();
    json.key("histogram")
        .begin_object()
        .key("edges")
        .array(row.histogram.edges)
        .key("counts")
        .begin_array();
    for (const double count : row.histogram.counts) json.value(static_cast<std::uint64_t>(count));
    json.end_array().end_object().end_object();
    print(std::exchange(text, {}));
  }
  write_unreadable(json.end_array(), damage);
  json.end_object().end_line();
  print(text);
}

void print_table(const TensorCatalog& catalog, const std::vector<TensorStatistics>& rows,
                 const RowOrder& order) {
  constexpr auto right = Table::Fit::Right;
  std::vector<Table::Column> columns{{"NAME", Table::Fit::Shorten},
                                     {"NAN", right, 1},
                                     {"INF", right, 2},
                                     {"NEG", right, 10},
                                     {"ZERO", right, 7},
                                     {"POS", right, 11},
                                     {"MIN", right, 5},
                                     {"MAX", right, 4},
                                     {"MEAN", right, 8},
                                     {"STD", right, 6},
                                     {"NORM", right, 3},
                                     {"HISTOGRAM", Table::Fit::Left, 9}};
  order.keep_in_view(columns);
  Table table(columns);
  std::vector<std::string> findings;
  for (const TensorStatistics& row : rows) {
    const Statistics& found = row.statistics;
    const auto of_finite = [&](double value) { return figure(found.finite() > 0 ? value : NAN); };
    const std::string name(catalog.of(*row.tensor).best_name());
    table.add_row({name, with_separators(found.nan), with_separators(found.infinite()),
                   share_of(found.negative, found), share_of(found.zero, found),
                   share_of(found.positive, found), of_finite(found.min), of_finite(found.max),
                   of_finite(found.mean), of_finite(found.deviation), of_finite(found.norm()),
                   bars_of(row.histogram)},
                  found.nan + found.infinite() > 0 ? Style::Red : Style::Plain);
    if (found.first_nan)
      findings.push_back(fmt::format("{}: first NaN at [{}]", printable(name),
                                     fmt::join(first_nan_of(row), ", ")));
  }
  table.print();
  if (!findings.empty()) print("\n");
  for (const std::string& finding : findings) print_sentence(finding);
}

Outcome report_statistics(const StatsArguments& arguments) {
  const auto source = open_checkpoint(arguments.checkpoint);
  const TensorCatalog catalog(*source);
  ProgressBar bar("reading");
  const std::vector<const TensorInfo*> chosen = catalog.select(arguments.filter);
  std::vector<Damage> damage;
  auto rows = tensor_statistics(*source, chosen, arguments.buckets, bar.callback(), &damage);
  for (const TensorInfo* tensor : chosen) {
    if (!tensor->unreadable) continue;
    const Error& error = tensor->unreadable->error;
    if (rows.empty() || error.code() != ErrorCode::Unsupported) {
      damage.push_back({tensor->name, error});
    } else {
      note("passed over: " + error.cause());
    }
  }
  if (rows.empty()) require_no_damage(damage);
  std::ranges::stable_sort(rows, precedes_by_number, [](const TensorStatistics& row) {
    return std::string_view(row.tensor->name);
  });
  arguments.order.sort(rows, statistics_columns(&catalog));
  arguments.json ? print_json(rows, damage) : print_table(catalog, rows, arguments.order);
  require_no_damage(damage);
  return Outcome::Success;
}

}  // namespace

void define_stats(Command& group) {
  Command& verb = group.add("stats", "Count NaNs and zeros, and summarise each tensor's values");
  auto& arguments = verb.make_arguments<StatsArguments>();
  verb.argument("CHECKPOINT", &arguments.checkpoint, checkpoint_help);
  verb.argument("PATTERN", &arguments.filter.include, "The same as --include",
                Command::Need::Optional);
  add_filter_options(verb, arguments.filter);
  verb.option("--buckets", "N", &arguments.buckets,
              "Of the histogram (default 10); 0 saves a pass over the data");
  arguments.order.add_options(verb, statistics_columns(nullptr),
                              "By this column: the largest first, but for min the least");
  verb.json_flag(arguments.json);
  verb.example("ckpt stats runs/first", "Is anything NaN, dead or exploding?");
  verb.example("ckpt stats runs/first --sort norm", "The largest tensors first");
  verb.example("ckpt stats runs/first kernel --json",
               "Exact counts, and the variance, of the kernels");
  verb.on_run([&] { return report_statistics(arguments); });
}

}  // namespace tfkeep::cli::ckpt

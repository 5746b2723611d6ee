#include "checkpoints/inspect/weight_growth.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "checkpoints/catalog/standard_names.h"
#include "checkpoints/inspect/statistics_scan.h"

namespace tfkeep::checkpoints {
namespace {

// Sizes are logarithms, so these are factors.

struct GrowthLimit {
  double while_step_doubles;
  double over_longer_gap;
};
/// Steady updates double a weight while the step doubles, and under a warm-up they quadruple it.
const GrowthLimit usual_limit{std::log(5.0), std::log(100.0)};
/// For growth from a run's start on. Momentum is still building up then, and a weight may have far
/// to go, as in a regression on prices.
const GrowthLimit starting_limit{std::log(10.0), std::log(1e6)};
/// How far a matrix must stand above the median one to count as large.
const double far_above = std::log(5.0);
/// Anything less may be noise.
const double clear_growth = std::log(1.1);
/// A weight that starts near zero can grow by any factor in a healthy run, but stays below this.
const double large_size = std::log(1.0);

/// Batch normalization's mean and variance follow the data's scale, and the weights before them.
bool is_running_statistic(const TensorCatalog& catalog, const TensorCatalog::Entry& entry) {
  const std::string_view key = short_key(entry.tensor->name);
  for (const std::string_view name : {key, std::string_view(entry.readable_name)}) {
    const std::string_view ending = name.substr(name.find_last_of("/.") + 1);
    if (ending.starts_with("moving_") || ending.starts_with("running_") ||
        name.find("batch_stats") != std::string_view::npos)
      return true;
  }
  // Keras's own files only number a layer's variables: gamma, beta, mean, variance.
  if (!key.ends_with("/vars/2") && !key.ends_with("/vars/3")) return false;
  const TensorInfo* const gamma = catalog.source().find(std::string(scope_of(key)) + "/0");
  return gamma != nullptr && gamma->shape.rank() == 1 && gamma->shape == entry.tensor->shape;
}

/// A weight's largest size until a checkpoint. A weight that shrinks and recovers has not grown.
struct Peak {
  std::size_t checkpoint;
  double step;
  double size;
};

/// The earliest peak at half of `step` or later.
std::size_t halfway_to(std::span<const Peak> peaks, double step) {
  return static_cast<std::size_t>(std::ranges::lower_bound(peaks, step / 2, {}, &Peak::step) -
                                  peaks.begin());
}

double slope_between(const Peak& first, const Peak& last) {
  return (last.size - first.size) / (last.step - first.step);
}

/// Halfway to a peak's step, or just before it if that is earlier.
std::size_t well_before(std::span<const Peak> peaks, std::size_t at) {
  return std::min(halfway_to(peaks, peaks[at].step), at - 1);
}

/// The peak that lies farthest below the line from `first` to `last`, if one clearly does.
std::optional<std::size_t> bend_between(std::span<const Peak> peaks, std::size_t first,
                                        std::size_t last) {
  const double slope = slope_between(peaks[first], peaks[last]);
  std::optional<std::size_t> bend;
  double deepest = clear_growth;
  for (std::size_t at = first + 1; at < last; ++at) {
    const double line = peaks[first].size + slope * (peaks[at].step - peaks[first].step);
    if (line - peaks[at].size < deepest) continue;
    deepest = line - peaks[at].size;
    bend = at;
  }
  return bend;
}

/// The last peak before the growth that leads to `runaway`. On a log scale, both a jump and
/// exponential growth bend the curve upward where they begin.
std::size_t last_steady(std::span<const Peak> peaks, std::size_t runaway, bool is_matrix) {
  std::optional<std::size_t> bend;
  for (std::size_t first = runaway; !bend && first > 0;) {
    first = well_before(peaks, first);
    bend = bend_between(peaks, first, runaway);
  }
  // Growth that gathers speed begins before its deepest bend, where it first leaves its old pace.
  // A small vector does that all the time.
  constexpr double sudden_speedup = 4;
  std::size_t steady = bend.value_or(0);
  for (std::size_t at = steady; at > 1 && peaks[at].size - peaks[at - 1].size >= clear_growth;
       --at) {
    if (!is_matrix && peaks[at].size < large_size - far_above) break;
    const double old_pace = slope_between(peaks[well_before(peaks, at - 1)], peaks[at - 1]);
    if (slope_between(peaks[at - 1], peaks[at]) > sudden_speedup * old_pace) steady = at - 1;
  }
  return steady;
}

bool passes(const GrowthLimit& limit, std::span<const Peak> peaks, std::size_t at) {
  const bool follows_gap = halfway_to(peaks, peaks[at].step) == at;
  return peaks[at].size - peaks[well_before(peaks, at)].size >
         (follows_gap ? limit.over_longer_gap : limit.while_step_doubles);
}

/// The last peak before a weight runs away, if it does. `medians` has one for each checkpoint.
std::optional<std::size_t> before_runaway(std::span<const Peak> peaks, bool is_matrix,
                                          std::span<const double> medians) {
  for (std::size_t at = 1; at < peaks.size(); ++at) {
    const Peak& peak = peaks[at];
    const bool stands_out = is_matrix && peak.size > medians[peak.checkpoint] + far_above;
    if (!(stands_out || peak.size > large_size) || !passes(usual_limit, peaks, at)) continue;
    const std::size_t steady = last_steady(peaks, at, is_matrix);
    // Its initial values can hide a weight's growth for a while, so that it seems to begin later.
    const bool may_be_from_start =
        peaks[steady].step <= peak.step / 2 && (steady == 0 || !stands_out);
    if (!may_be_from_start || passes(starting_limit, peaks, at)) return steady;
  }
  return std::nullopt;
}

/// The checkpoints' steps, or 1, 2, 3… if those do not tell them apart. One that has no weights, as
/// a missing one, takes the step before it.
std::vector<double> steps_of(std::span<const HistoryEntry> history,
                             std::span<const WeightSizes> sizes) {
  std::vector<double> steps(history.size());
  double previous = -1;
  for (std::size_t at = 0; at < history.size(); ++at) {
    if (!sizes[at].empty()) {
      const auto step = static_cast<double>(history[at].step_or_number().value_or(-1));
      if (step < 0 || step == previous) {
        std::iota(steps.begin(), steps.end(), 1);
        break;
      }
      previous = step;
    }
    steps[at] = previous;
  }
  return steps;
}

}  // namespace

WeightSizes GrowthSearch::sizes_of(const TensorCatalog& catalog,
                                   std::span<const Statistics> statistics) {
  WeightSizes sizes(weights_.size(), NAN);
  for (std::size_t item = 0; item < statistics.size(); ++item) {
    const TensorCatalog::Entry& entry = catalog.entries()[item];
    const TensorInfo& tensor = *entry.tensor;
    const double root_mean_square = std::hypot(statistics[item].mean, statistics[item].deviation);
    // A number that lies beside the model, and not in it, is a score or the like.
    const bool is_lone_number =
        tensor.shape.rank() == 0 &&
        short_key(tensor.name).find_first_of("/.") == std::string_view::npos;
    if (entry.role != Role::Weight || is_lone_number || !holds_floats(tensor) ||
        !(root_mean_square > 0) || is_running_statistic(catalog, entry))
      continue;
    const auto [number, is_new] = numbers_.try_emplace(tensor.name, weights_.size());
    if (is_new) {
      weights_.push_back({tensor.name, std::string(entry.best_name()),
                          std::sqrt(static_cast<double>(statistics[item].element_count)),
                          tensor.shape.rank() >= 2});
      sizes.emplace_back();
    }
    sizes[number->second] = static_cast<float>(std::log(root_mean_square));
  }
  return sizes;
}

double GrowthSearch::median_matrix(const WeightSizes& sizes) const {
  std::vector<float> found;
  for (std::size_t weight = 0; weight < sizes.size(); ++weight) {
    if (weights_[weight].is_matrix && !std::isnan(sizes[weight])) found.push_back(sizes[weight]);
  }
  if (found.empty()) return large_size - far_above;
  const auto median = found.begin() + (std::ssize(found) - 1) / 2;
  std::ranges::nth_element(found, median);
  return *median;
}

void GrowthSearch::mark_in_one_run(std::span<HistoryEntry> history,
                                   std::span<const WeightSizes> sizes,
                                   std::span<const double> steps) const {
  std::vector<double> medians;
  for (const WeightSizes& checkpoint : sizes) medians.push_back(median_matrix(checkpoint));
  std::vector<Peak> peaks;
  for (std::size_t weight = 0; weight < weights_.size(); ++weight) {
    peaks.clear();
    for (std::size_t at = 0; at < sizes.size(); ++at) {
      if (weight >= sizes[at].size() || std::isnan(sizes[at][weight])) continue;
      const double size = sizes[at][weight];
      peaks.push_back({at, steps[at], peaks.empty() ? size : std::max(size, peaks.back().size)});
    }
    const auto norm_of = [&](double size) {
      return std::exp(size) * weights_[weight].root_of_count;
    };
    if (weights_[weight].is_matrix && peaks.size() > 1 &&
        peaks.back().checkpoint + 1 == sizes.size()) {
      const double now = sizes.back()[weight];
      const double factor = std::exp(now - peaks[0].size);
      std::optional<Growth>& most = history.back().most_grown;
      if (!most || factor > most->excess) {
        most = {.key = weights_[weight].key,
                .name = weights_[weight].name,
                .checkpoints_back = peaks.back().checkpoint - peaks[0].checkpoint,
                .norm_before = norm_of(peaks[0].size),
                .norm = norm_of(now),
                .largest_norm = norm_of(peaks.back().size),
                .excess = factor};
      }
    }
    const auto steady = before_runaway(peaks, weights_[weight].is_matrix, medians);
    if (!steady) continue;
    const Peak& grown = *std::ranges::upper_bound(peaks, peaks[*steady].size, {}, &Peak::size);
    const Peak& before = *(&grown - 1);
    history[grown.checkpoint].growing.push_back(
        {.key = weights_[weight].key,
         .name = weights_[weight].name,
         .checkpoints_back = grown.checkpoint - before.checkpoint,
         .norm_before = norm_of(sizes[before.checkpoint][weight]),
         .norm = norm_of(grown.size),
         .largest_norm = norm_of(peaks.back().size),
         .excess = std::exp(grown.size - std::max(before.size, medians[before.checkpoint]))});
  }
}

void GrowthSearch::mark_growth(std::span<HistoryEntry> history,
                               std::span<const WeightSizes> sizes) const {
  const std::vector<double> steps = steps_of(history, sizes);
  // Where the step falls, another run begins.
  for (auto first = steps.begin(); first != steps.end();) {
    const auto end = std::is_sorted_until(first, steps.end());
    const auto offset = static_cast<std::size_t>(first - steps.begin());
    const std::span run(first, end);
    mark_in_one_run(history.subspan(offset, run.size()), sizes.subspan(offset, run.size()), run);
    first = end;
  }
  for (HistoryEntry& entry : history)
    std::ranges::stable_sort(entry.growing, std::greater{}, &Growth::excess);
}

}  // namespace tfkeep::checkpoints

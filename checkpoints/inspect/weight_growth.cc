#include "checkpoints/inspect/weight_growth.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "checkpoints/catalog/standard_names.h"
#include "checkpoints/inspect/statistics_scan.h"

namespace tfkeep::checkpoints {
namespace {

// Sizes are logarithms, so these are factors.

/// While the step doubles. Steady updates double a weight in that time, and under a linear warm-up
/// they at most quadruple it.
const double runaway_growth = std::log(5);
/// Over a longer gap, such as the one after step 0, in which a weight may find its scale.
const double runaway_growth_over_a_gap = std::log(100);
/// Anything less may be noise.
const double clear_growth = std::log(1.1);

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

/// The first peak that is too large. A weight that starts near zero grows by large factors while it
/// is still small, so no size counts as less than `typical`.
std::optional<std::size_t> first_runaway(std::span<const Peak> peaks, double typical) {
  for (std::size_t at = 1; at < peaks.size(); ++at) {
    const std::size_t halfway = halfway_to(peaks, peaks[at].step);
    const double earlier = std::max(peaks[std::min(halfway, at - 1)].size, typical);
    if (peaks[at].size - earlier > (halfway < at ? runaway_growth : runaway_growth_over_a_gap))
      return at;
  }
  return std::nullopt;
}

/// The peak that lies farthest below the line from `first` to `last`, if one clearly does.
std::optional<std::size_t> bend_between(std::span<const Peak> peaks, std::size_t first,
                                        std::size_t last) {
  const double slope =
      (peaks[last].size - peaks[first].size) / (peaks[last].step - peaks[first].step);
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
std::size_t last_steady(std::span<const Peak> peaks, std::size_t runaway, double typical) {
  std::optional<std::size_t> bend;
  for (std::size_t first = runaway; !bend && first > 0;) {
    first = std::min(halfway_to(peaks, peaks[first].step), first - 1);
    bend = bend_between(peaks, first, runaway);
  }
  if (!bend) return 0;
  // Growth that gathers speed begins before its sharpest bend. If it goes back to the very start,
  // or the weight is still small, it is only that of ordinary training.
  std::size_t start = *bend;
  while (start > 0 && peaks[start].size - peaks[start - 1].size >= clear_growth) --start;
  return start > 0 && peaks[start + 1].size > typical ? start : *bend;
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
    if (entry.role != Role::Weight || !holds_floats(tensor) || !(root_mean_square > 0) ||
        is_running_statistic(catalog, entry))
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

/// The median among the matrices of the first checkpoint, or among all its weights if it has none.
double GrowthSearch::typical_size(std::span<const WeightSizes> sizes) const {
  std::vector<float> found;
  for (const WeightSizes& first : sizes) {
    for (const bool only_matrices : {true, false}) {
      for (std::size_t weight = 0; weight < first.size(); ++weight) {
        if (!std::isnan(first[weight]) && (weights_[weight].is_matrix || !only_matrices))
          found.push_back(first[weight]);
      }
      if (found.empty()) continue;
      const auto median = found.begin() + std::ssize(found) / 2 - (found.size() % 2 == 0 ? 1 : 0);
      std::ranges::nth_element(found, median);
      return *median;
    }
  }
  return 0;
}

void GrowthSearch::mark_in_one_run(std::span<HistoryEntry> history,
                                   std::span<const WeightSizes> sizes,
                                   std::span<const double> steps) const {
  const double typical = typical_size(sizes);
  std::vector<Peak> peaks;
  for (std::size_t weight = 0; weight < weights_.size(); ++weight) {
    peaks.clear();
    for (std::size_t at = 0; at < sizes.size(); ++at) {
      if (weight >= sizes[at].size() || std::isnan(sizes[at][weight])) continue;
      const double size = sizes[at][weight];
      peaks.push_back({at, steps[at], peaks.empty() ? size : std::max(size, peaks.back().size)});
    }
    const auto runaway = first_runaway(peaks, typical);
    if (!runaway) continue;
    const std::size_t steady = last_steady(peaks, *runaway, typical);
    const Peak& grown = *std::ranges::upper_bound(peaks, peaks[steady].size, {}, &Peak::size);
    const Peak& before = *(&grown - 1);
    const auto norm_of = [&](double size) {
      return std::exp(size) * weights_[weight].root_of_count;
    };
    history[grown.checkpoint].growing.push_back(
        {.key = weights_[weight].key,
         .name = weights_[weight].name,
         .checkpoints_back = grown.checkpoint - before.checkpoint,
         .norm_before = norm_of(sizes[before.checkpoint][weight]),
         .norm = norm_of(grown.size),
         .largest_norm = norm_of(peaks.back().size),
         .excess = std::exp(grown.size - std::max(before.size, typical))});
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

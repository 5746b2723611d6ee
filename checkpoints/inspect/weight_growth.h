#pragma once

// Finds the weights that run away during a run. docs/checkpoints.md states the rule.

#include <tfkeep/checkpoint_analysis.h>

#include <span>
#include <string>
#include <unordered_map>
#include <vector>

namespace tfkeep::checkpoints {

/// The size of each weight in one checkpoint, by the weight's number. A size is the logarithm of
/// the root mean square, which a float holds for any tensor. NaN stands for none.
using WeightSizes = std::vector<float>;

/// Numbers the weights of a run as it meets them, so that each name is held once.
class GrowthSearch {
 public:
  /// `statistics` has one for each of the catalog's entries, empty for a damaged one.
  WeightSizes sizes_of(const TensorCatalog& catalog, std::span<const Statistics> statistics);

  /// Fills in each entry's `growing`. `history` is oldest first, and `sizes` has one for each.
  void mark_growth(std::span<HistoryEntry> history, std::span<const WeightSizes> sizes) const;

 private:
  struct Weight {
    std::string key;
    std::string name;
    double root_of_count;
    bool is_matrix;
  };

  void mark_in_one_run(std::span<HistoryEntry> history, std::span<const WeightSizes> sizes,
                       std::span<const double> steps) const;
  [[nodiscard]] double median_matrix(const WeightSizes& sizes) const;

  std::vector<Weight> weights_;
  std::unordered_map<std::string, std::size_t> numbers_;
};

}  // namespace tfkeep::checkpoints

#pragma once

// A checkpoint and a SavedModel of one model keep its weights under different keys.

#include <tfkeep/checkpoint_analysis.h>

#include <optional>
#include <set>
#include <string_view>
#include <vector>

namespace tfkeep::checkpoints {

/// The keys that a filter's patterns match on either side of a diff.
struct FilteredKeys {
  std::set<std::string_view> included;  ///< Empty includes all.
  std::set<std::string_view> excluded;

  /// A pattern that matches either of a pair's tensors counts for both.
  [[nodiscard]] bool allow(const TensorDifference& pair) const;
};

struct PairedModel {
  /// Every tensor of both sides that is to be compared, with its partner if it has one.
  std::vector<TensorDifference> pairs;
  ModelPairing pairing;
};

bool belongs_to_saved_model(const TensorSource& source);

/// For two sides of which at least one is a SavedModel. Absent if they are to be paired by key.
/// Throws InvalidArgument if more than one pairing fits.
std::optional<PairedModel> pair_with_saved_model(const TensorCatalog& before,
                                                 const TensorCatalog& after,
                                                 const FilteredKeys& filter);

}  // namespace tfkeep::checkpoints

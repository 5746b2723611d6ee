#pragma once

// The edits that move weights between frameworks. checkpoint_edit.h describes them.

#include <tfkeep/checkpoint_edit.h>

#include "checkpoints/edit/edit_items.h"

namespace tfkeep::checkpoints {

/// Gives items the values of their namesakes in `other`.
class ValueSetting {
 public:
  ValueSetting(const std::shared_ptr<const TensorSource>& other, const TensorCatalog& catalog,
               EditItems& items);

  /// Throws for what does not fit among the items that are kept, and adds to `notes`.
  void check(const EditItems& items, std::vector<std::string>& notes) const;

 private:
  void require_no_missed_pair(const std::vector<const TensorInfo*>& unset,
                              const std::vector<const TensorInfo*>& unused) const;

  TensorCatalog other_;
  std::vector<bool> is_used_;
};

void rename_by_regex(const Edit::Rename& rename, EditItems& items);

/// Returns how many it has transposed.
std::size_t transpose_items(const std::vector<Edit::Transpose>& rules, const TensorCatalog& catalog,
                            EditItems& items);

}  // namespace tfkeep::checkpoints

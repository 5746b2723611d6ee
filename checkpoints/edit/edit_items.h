#pragma once

#include <tfkeep/tensor_catalog.h>

#include <string>
#include <vector>

#include "checkpoints/edit/derived_source.h"

namespace tfkeep::checkpoints {

/// One tensor of a checkpoint that is being edited.
struct EditItem {
  const TensorCatalog::Entry& entry;
  DerivedTensor tensor;
  bool kept = true;
  bool is_used_average = false;
  bool has_average = false;
};

/// One for each of the catalog's entries.
using EditItems = std::vector<EditItem>;

/// What Edit::readable_names calls a tensor.
std::string readable_name_of(const TensorCatalog::Entry& entry);

/// Those that are kept and match a pattern: by the names that they had, or if none does, by their
/// new ones. Throws NotFound.
std::vector<EditItem*> items_matching(const std::string& pattern, const TensorCatalog& catalog,
                                      EditItems& items);

}  // namespace tfkeep::checkpoints

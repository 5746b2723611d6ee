#pragma once

#include <tfkeep/batch.h>

#include <memory>
#include <span>

#include "records/batch/arrow_abi.h"

namespace tfkeep::records {

/// How a column appears to Arrow, where that is not simply as lists.
struct ArrowForm {
  bool is_scalar = false;  ///< Every row has one value or is missing.
  bool is_text = false;    ///< Its bytes are UTF-8.
};

/// Fills in a struct array with one child for each column. The array points into `batch`, which it
/// keeps alive. `forms` has an entry for each column, or none.
void export_to_arrow(const std::shared_ptr<const Batch>& batch, std::span<const ArrowForm> forms,
                     ArrowSchema& schema, ArrowArray& array);

}  // namespace tfkeep::records

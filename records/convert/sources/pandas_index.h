#pragma once

#include <optional>
#include <string_view>

#include "records/convert/types/arrow_rows.h"

namespace tfkeep::records {

bool has_column(const ArrowSchema& schema, std::string_view name);

/// Pandas keeps a RangeIndex only in the metadata, and set_index() makes one of consecutive ids.
/// As in pyarrow, one of another length than its table is left over from before that was filtered.
std::optional<RangeColumn> named_range_index(const ArrowSchema& schema);

}  // namespace tfkeep::records

#pragma once

// Fills the rows of a column that only some records have, at no cost for the others: start_rows(),
// set_row() for each present row in order, then finish_rows(). In between, an offset is 0 for a
// missing row and its end plus one otherwise.

#include <tfkeep/batch.h>

namespace tfkeep::records {

inline void start_rows(Lists& rows, std::size_t count) { rows.offsets.assign(count + 1, 0); }

inline void set_row(Lists& rows, std::size_t row, std::size_t end) {
  rows.offsets[row + 1] = static_cast<std::int64_t>(end + 1);
}

inline void finish_rows(Lists& rows) {
  const std::size_t count = rows.size();
  rows.validity.resize((count + 7) / 8);
  std::int64_t* const ends = rows.offsets.data() + 1;
  std::int64_t end = 0;
  for (std::size_t first = 0; first < count; first += 8) {
    unsigned bits = 0;
    for (std::size_t row = first; row < std::min(first + 8, count); ++row) {
      bits |= static_cast<unsigned>(ends[row] != 0) << row % 8;
      ends[row] = end = std::max(end, ends[row] - 1);
    }
    rows.validity[first / 8] = static_cast<std::uint8_t>(bits);
  }
}

}  // namespace tfkeep::records

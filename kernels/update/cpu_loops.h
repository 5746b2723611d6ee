#pragma once

#include <cstddef>
#include <span>

#include "kernels/update/pass.h"

namespace tfkeep::kernels {

/// Where a stretch of a variable starts, and where its gradient does.
struct Stretch {
  std::size_t at;
  std::size_t from;
};

/// Updates `length` elements of each stretch, in order, on this thread.
template <class T, bool Mixed>
void update_stretches(const formulas::Formula<T>& formula, const Pass<T>& pass,
                      std::span<const Stretch> stretches, std::size_t length);

}  // namespace tfkeep::kernels

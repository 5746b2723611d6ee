#pragma once

#include <tfkeep/rules.h>

#include <array>
#include <string_view>

#include "kernels/update/formulas.h"

namespace tfkeep::kernels {

/// The names of a formula's three slots; empty for those that the rule does not take.
std::array<std::string_view, 3> slot_places(const Rule& rule);

/// Derives the constants in double and rounds each once. `round_first` rounds the decay rates and
/// their powers to T before they are subtracted from 1, where alone that makes a difference.
template <class T>
formulas::Formula<T> formula_of(const Rule& rule, bool round_first);

template <class T>
formulas::Mean<T> mean_with(double decay) {
  return {.keep = static_cast<T>(decay), .take = static_cast<T>(1 - decay)};
}

}  // namespace tfkeep::kernels

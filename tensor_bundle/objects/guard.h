#pragma once

#include <tfkeep/checkpoint.h>

#include "base/threads/gate.h"

namespace tfkeep {

/// The gate of an object whose steps must not overlap a save or a restore.
class Trackable::Guard : public Gate {
 public:
  using Gate::Gate;
};

}  // namespace tfkeep

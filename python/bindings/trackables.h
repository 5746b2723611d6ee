#pragma once

#include <tfkeep/object_graph.h>

#include <exception>

#include "python/bindings/bindings.h"

namespace tfkeep::python {

/// An object in the checkpoint that is being restored. Valid while the program's are gathered.
struct StoredNode {
  const TensorSource* source;
  const ObjectGraph* graph;
  std::size_t id;
  /// Gets a read's error as the library threw it, since a manager tries again after some.
  std::exception_ptr* read_failure;
};

void bind_trackables(nb::module_& module);

}  // namespace tfkeep::python

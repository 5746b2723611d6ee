#pragma once

#include <tfkeep/tensor_source.h>
#include <tfkeep/variable.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/paths.h"

namespace tfkeep::tensor_bundle {

/// `notes` go into the source's origin.
std::unique_ptr<TensorSource> open_bundle(const Path& prefix,
                                          const std::vector<std::string>& notes);
std::unique_ptr<TensorSource> open_v1(const Path& path, std::vector<std::string> notes);

/// A variable of the program, and the stored tensor that is to fill it.
struct Assignment {
  const TensorInfo* stored;
  const Variable* variable;

  /// How the two differ in dtype or shape, if they do.
  [[nodiscard]] std::optional<std::string> mismatch() const;
};

void fill_variables(const TensorSource& source, const std::vector<Assignment>& assignments);

}  // namespace tfkeep::tensor_bundle

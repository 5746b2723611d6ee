#pragma once

// A SavedModel is a folder with a program, saved_model.pb, and the bundle that the program loads.

#include <tfkeep/signatures.h>
#include <tfkeep/tensor_source.h>

#include <optional>
#include <vector>

#include "base/paths.h"

namespace tfkeep::tensor_bundle {

bool is_saved_model(const Path& folder);
/// Whether `prefix` is the "variables/variables" of a SavedModel.
bool is_saved_model_bundle(const Path& prefix);

/// The program's file if `path` is a SavedModel's folder, and otherwise `path`.
Path program_of(const Path& path);
Error broken_program(ErrorCode code, const Path& program, std::uint64_t offset);

/// Throws Truncated or Corrupt if `path` is a SavedModel, or its program's file, and the program is
/// not whole. It has no checksum, so only its layout is checked. Gives its signatures, unless it is
/// in text.
std::optional<std::vector<TaggedGraph>> check_saved_program(const Path& path);

/// Throws InvalidArgument if `prefix` is a SavedModel's bundle, and `tensors`, which are in order
/// of name, lack one that it holds now or give it another dtype or shape.
void require_saved_model_still_loads(const Path& prefix, const std::vector<TensorInfo>& tensors);

}  // namespace tfkeep::tensor_bundle

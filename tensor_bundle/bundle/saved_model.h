#pragma once

// A SavedModel is a folder with a program, saved_model.pb, and the bundle that the program loads.

#include <tfkeep/tensor_source.h>

#include <filesystem>
#include <vector>

namespace tfkeep::tensor_bundle {

bool is_saved_model(const std::filesystem::path& folder);

/// Throws Truncated or Corrupt if `path` is a SavedModel, or its program's file, and the program is
/// not whole. It has no checksum, so only its layout is checked.
void check_saved_program(const std::filesystem::path& path);

/// Throws InvalidArgument if `prefix` is a SavedModel's bundle, and `tensors`, which are in order
/// of name, lack one that it holds now or give it another dtype or shape.
void require_saved_model_still_loads(const std::filesystem::path& prefix,
                                     const std::vector<TensorInfo>& tensors);

}  // namespace tfkeep::tensor_bundle

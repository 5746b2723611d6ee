#pragma once

// Fields that bundles and V1 checkpoints encode alike. Faults are thrown without a location, which
// the caller adds.

#include <tfkeep/checkpoint.pb.h>
#include <tfkeep/error.h>
#include <tfkeep/slice.h>
#include <tfkeep/tensor_source.h>

#include <string>
#include <string_view>

#include "base/paths.h"

namespace tfkeep::tensor_bundle {

/// A tensor that can only be listed, if `file` gives it a dtype that tfkeep does not have.
TensorInfo tensor_in_entry(const Path& file, std::string_view name, std::int32_t dtype,
                           const proto::TensorShape& shape);
Shape shape_in_entry(const proto::TensorShape& message);
Slice slice_in_entry(const proto::TensorSlice& message, const Shape& whole);
/// Throws Unsupported if the writer said that a reader of this version must not try.
void check_version(const proto::FormatVersion& version);

void put_shape(const Shape& shape, proto::TensorShape& message);
void put_slice(const Slice& slice, proto::TensorSlice& message);

/// The key of a slice's own entry. These keys start with a zero byte.
std::string slice_key(std::string_view name, const proto::TensorSlice& slice);

/// `fault`, found in the entry of tensor `name` in `file`.
Error blame_entry(const Error& fault, const Path& file, std::string_view name);

}  // namespace tfkeep::tensor_bundle

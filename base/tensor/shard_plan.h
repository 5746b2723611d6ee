#pragma once

#include <tfkeep/tensor_source.h>

#include <cstddef>
#include <functional>
#include <span>
#include <vector>

namespace tfkeep::inline base {

using TensorGroup = std::vector<const TensorInfo*>;

/// Splits tensors, in order, into `count` groups of about equal size, none of them empty.
/// There are fewer groups if there are fewer tensors, but always one.
std::vector<TensorGroup> split_evenly(const TensorGroup& tensors, std::size_t count);

TensorGroup group_of(std::span<const TensorInfo> tensors);
std::uint64_t total_bytes(const TensorGroup& tensors);

/// Calls `write` for each group, with a Progress that counts towards `progress` for them all.
void for_each_group(const std::vector<TensorGroup>& groups, const Progress& progress,
                    const std::function<void(const TensorGroup&, const Progress&)>& write);

}  // namespace tfkeep::inline base

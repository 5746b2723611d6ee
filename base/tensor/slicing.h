#pragma once

// Geometry of slices. A position is an element's number in row-major order.

#include <tfkeep/slice.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace tfkeep::inline base {

/// The elements that two slices of one tensor share; its shape may be empty.
Slice intersect(const Slice& left, const Slice& right);

std::vector<std::int64_t> coordinates_of(std::uint64_t position, const Shape& shape);

/// The position within `slice` of the element at those coordinates of the tensor, if it holds it.
std::optional<std::uint64_t> position_in(const Slice& slice,
                                         std::span<const std::int64_t> coordinates);

/// Elements that follow each other in both of two slices.
struct SharedRun {
  std::uint64_t in_first;
  std::uint64_t in_second;
  std::uint64_t count;
};

/// Visits in order the elements at positions [begin, end) of `first` that `second` holds too.
void for_each_shared_run(const Slice& first, std::uint64_t begin, std::uint64_t end,
                         const Slice& second, const std::function<void(const SharedRun&)>& visit);

/// Cuts a tensor into slices of at most `most_elements` that follow each other in memory.
std::vector<Slice> cut_in_order(const Shape& shape, std::uint64_t most_elements);

/// `slices` in order, if they are runs of whole rows; otherwise one slice, the whole tensor.
std::vector<Slice> row_parts(const Shape& shape, std::vector<Slice> slices);

/// Why `pieces` do not hold each element of `region` exactly once; nullopt if they do.
std::optional<std::string> fault_in_cover(const Slice& region, std::span<const Slice> pieces);

}  // namespace tfkeep::inline base

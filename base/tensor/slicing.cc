#include "base/tensor/slicing.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/text.h"

namespace tfkeep::inline base {
namespace {

std::int64_t end_of(const Slice& slice, std::size_t axis) {
  return slice.start[axis] + slice.shape[axis];
}

/// How many elements of `inner` come before that position of `outer`, which contains it.
std::uint64_t count_before(const Slice& inner, const Slice& outer, std::uint64_t position) {
  if (position >= outer.shape.element_count()) return inner.shape.element_count();
  const std::vector<std::int64_t> at = coordinates_of(position, outer.shape);
  std::uint64_t count = 0;
  std::uint64_t stride = inner.shape.element_count();
  for (std::size_t axis = 0; axis < at.size(); ++axis) {
    stride /= inner.shape[axis];
    const std::int64_t index = outer.start[axis] + at[axis] - inner.start[axis];
    count += std::clamp<std::int64_t>(index, 0, inner.shape[axis]) * stride;
    if (index < 0 || index >= inner.shape[axis]) break;
  }
  return count;
}

/// The axis on which the slices differ most, so that a sweep along it compares few pairs.
std::size_t most_divided_axis(std::span<const Slice> slices) {
  std::pair<std::ptrdiff_t, std::size_t> best{};
  for (std::size_t axis = 0; axis < slices.front().start.size(); ++axis) {
    std::vector<std::int64_t> starts;
    starts.reserve(slices.size());
    for (const Slice& slice : slices) starts.push_back(slice.start[axis]);
    std::sort(starts.begin(), starts.end());
    best = std::max(best, {std::unique(starts.begin(), starts.end()) - starts.begin(), axis});
  }
  return best.second;
}

bool overlap(const Slice& left, const Slice& right) {
  for (std::size_t axis = 0; axis < left.start.size(); ++axis) {
    if (left.start[axis] >= end_of(right, axis) || right.start[axis] >= end_of(left, axis))
      return false;
  }
  return true;
}

std::optional<std::string> find_overlap(std::vector<Slice> slices) {
  if (slices.size() < 2) return std::nullopt;
  if (slices.front().start.empty()) return "it is stored twice";
  const std::size_t axis = most_divided_axis(slices);
  std::sort(slices.begin(), slices.end(), [axis](const Slice& left, const Slice& right) {
    return left.start[axis] < right.start[axis];
  });
  // Enough for a grid of half a million slices.
  std::uint64_t pairs_left = std::uint64_t{1} << 28;
  for (auto one = slices.begin(); one != slices.end(); ++one) {
    for (auto other = one + 1; other != slices.end() && other->start[axis] < end_of(*one, axis);
         ++other) {
      if (overlap(*one, *other))
        return "its slices overlap at " + intersect(*one, *other).to_string();
      if (--pairs_left == 0) return "its slices are too many, and too irregular, to check";
    }
  }
  return std::nullopt;
}

}  // namespace

Slice intersect(const Slice& left, const Slice& right) {
  std::vector<std::int64_t> start(left.start.size());
  std::vector<std::int64_t> sizes(start.size());
  for (std::size_t axis = 0; axis < start.size(); ++axis) {
    start[axis] = std::max(left.start[axis], right.start[axis]);
    sizes[axis] =
        std::max<std::int64_t>(0, std::min(end_of(left, axis), end_of(right, axis)) - start[axis]);
  }
  return {std::move(start), Shape(std::move(sizes))};
}

std::vector<std::int64_t> coordinates_of(std::uint64_t position, const Shape& shape) {
  std::vector<std::int64_t> coordinates(shape.rank());
  for (std::size_t axis = shape.rank(); axis-- > 0; position /= shape[axis]) {
    coordinates[axis] = static_cast<std::int64_t>(position % shape[axis]);
  }
  return coordinates;
}

std::optional<std::uint64_t> position_in(const Slice& slice,
                                         std::span<const std::int64_t> coordinates) {
  std::uint64_t position = 0;
  for (std::size_t axis = 0; axis < coordinates.size(); ++axis) {
    const std::int64_t index = coordinates[axis] - slice.start[axis];
    if (index < 0 || index >= slice.shape[axis]) return std::nullopt;
    position = position * slice.shape[axis] + index;
  }
  return position;
}

void for_each_shared_run(const Slice& first, std::uint64_t begin, std::uint64_t end,
                         const Slice& second, const std::function<void(const SharedRun&)>& visit) {
  const Slice shared = intersect(first, second);
  if (shared.shape.element_count() == 0) return;
  // A run spans the last axes that both slices share in full, and one more.
  std::uint64_t run = 1;
  for (std::size_t axis = shared.shape.rank(); axis-- > 0;) {
    const std::int64_t size = shared.shape[axis];
    run *= size;
    if (size != first.shape[axis] || size != second.shape[axis]) break;
  }
  const std::uint64_t last = count_before(shared, first, end);
  std::vector<std::int64_t> at(shared.start.size());
  for (std::uint64_t next = count_before(shared, first, begin); next < last;) {
    std::uint64_t rest = next;
    for (std::size_t axis = at.size(); axis-- > 0; rest /= shared.shape[axis]) {
      at[axis] = shared.start[axis] + static_cast<std::int64_t>(rest % shared.shape[axis]);
    }
    const std::uint64_t count = std::min(run - next % run, last - next);
    visit({*position_in(first, at), *position_in(second, at), count});
    next += count;
  }
}

std::vector<Slice> cut_in_order(const Shape& shape, std::uint64_t most_elements) {
  most_elements = std::max<std::uint64_t>(most_elements, 1);
  if (shape.element_count() <= most_elements) return {Slice::all_of(shape)};
  // Cuts along the first axis whose rows are small enough, at each index of the axes before it.
  std::vector<std::int64_t> sizes = shape.sizes();
  std::size_t axis = 0;
  std::uint64_t stride = shape.element_count() / shape[0];
  for (; stride > most_elements; stride /= shape[++axis]) sizes[axis] = 1;

  std::vector<Slice> slices;
  for (std::uint64_t position = 0; position < shape.element_count();
       position += sizes[axis] * stride) {
    std::vector<std::int64_t> start = coordinates_of(position, shape);
    sizes[axis] =
        std::min(static_cast<std::int64_t>(most_elements / stride), shape[axis] - start[axis]);
    slices.push_back({std::move(start), Shape(sizes)});
  }
  return slices;
}

std::vector<Slice> row_parts(const Shape& shape, std::vector<Slice> slices) {
  const auto holds_whole_rows = [&](const Slice& slice) {
    return slice.shape.rank() > 0 && slice.shape.element_count() > 0 &&
           std::equal(slice.shape.sizes().begin() + 1, slice.shape.sizes().end(),
                      shape.sizes().begin() + 1);
  };
  if (slices.size() < 2 || !std::ranges::all_of(slices, holds_whole_rows))
    return {Slice::all_of(shape)};
  std::ranges::sort(slices, {}, &Slice::start);
  return slices;
}

std::optional<std::string> fault_in_cover(const Slice& region, std::span<const Slice> pieces) {
  std::vector<Slice> inside;
  std::uint64_t covered = 0;
  for (const Slice& piece : pieces) {
    Slice part = intersect(piece, region);
    covered += part.shape.element_count();
    if (part.shape.element_count() > 0) inside.push_back(std::move(part));
  }
  if (auto overlap = find_overlap(std::move(inside))) return overlap;
  if (covered == region.shape.element_count()) return std::nullopt;
  return fmt::format("its slices hold only {} of the {} in {}", with_separators(covered),
                     counted(region.shape.element_count(), "element"), region.to_string());
}

}  // namespace tfkeep::inline base

#include "base/tensor/slicing.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/text.h"

namespace tfkeep {
namespace {

std::int64_t end_of(const Slice& slice, std::size_t axis) {
  return slice.start[axis] + slice.shape[axis];
}

/// How many elements of `inner` come before that position of `outer`, which contains it.
std::uint64_t count_before(const Slice& inner, const Slice& outer, std::uint64_t position) {
  if (position >= outer.shape.element_count()) return inner.shape.element_count();
  const std::vector<std::int64_t> at = coordinates_of(position, outer.shape);
  std::uint64_t count = 0;
  std::uint64_t below = inner.shape.element_count();
  for (std::size_t axis = 0; axis < at.size(); ++axis) {
    below /= inner.shape[axis];
    const std::int64_t index = outer.start[axis] + at[axis] - inner.start[axis];
    count += std::clamp<std::int64_t>(index, 0, inner.shape[axis]) * below;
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

Slice Slice::all_of(Shape shape) {
  std::vector<std::int64_t> start(shape.rank());
  return {std::move(start), std::move(shape)};
}

bool Slice::fits(const Shape& whole) const noexcept {
  if (start.size() != whole.rank() || shape.rank() != whole.rank()) return false;
  for (std::size_t axis = 0; axis < start.size(); ++axis) {
    if (start[axis] < 0 || start[axis] > whole[axis] - shape[axis]) return false;
  }
  return true;
}

std::string Slice::to_string() const {
  std::string text;
  for (std::size_t axis = 0; axis < std::min(start.size(), shape.rank()); ++axis) {
    const auto end = static_cast<std::int64_t>(std::uint64_t(start[axis]) + shape[axis]);
    text += fmt::format("{}{}:{}", axis == 0 ? "" : ", ", start[axis], end);
  }
  return "[" + text + "]";
}

Slice base::intersect(const Slice& left, const Slice& right) {
  std::vector<std::int64_t> start(left.start.size());
  std::vector<std::int64_t> sizes(start.size());
  for (std::size_t axis = 0; axis < start.size(); ++axis) {
    start[axis] = std::max(left.start[axis], right.start[axis]);
    sizes[axis] =
        std::max<std::int64_t>(0, std::min(end_of(left, axis), end_of(right, axis)) - start[axis]);
  }
  return {std::move(start), Shape(std::move(sizes))};
}

std::vector<std::int64_t> base::coordinates_of(std::uint64_t position, const Shape& shape) {
  std::vector<std::int64_t> coordinates(shape.rank());
  for (std::size_t axis = shape.rank(); axis-- > 0; position /= shape[axis]) {
    coordinates[axis] = static_cast<std::int64_t>(position % shape[axis]);
  }
  return coordinates;
}

std::optional<std::uint64_t> base::position_in(const Slice& slice,
                                               std::span<const std::int64_t> coordinates) {
  std::uint64_t position = 0;
  for (std::size_t axis = 0; axis < coordinates.size(); ++axis) {
    const std::int64_t index = coordinates[axis] - slice.start[axis];
    if (index < 0 || index >= slice.shape[axis]) return std::nullopt;
    position = position * slice.shape[axis] + index;
  }
  return position;
}

void base::for_each_shared_run(const Slice& first, std::uint64_t begin, std::uint64_t end,
                               const Slice& second,
                               const std::function<void(const SharedRun&)>& visit) {
  const Slice shared = intersect(first, second);
  if (shared.shape.element_count() == 0) return;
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

std::vector<Slice> base::cut_in_order(const Shape& shape, std::uint64_t most_elements) {
  most_elements = std::max<std::uint64_t>(most_elements, 1);
  if (shape.element_count() <= most_elements) return {Slice::all_of(shape)};
  std::vector<std::int64_t> sizes = shape.sizes();
  std::size_t axis = 0;
  std::uint64_t below = shape.element_count() / shape[0];
  for (; below > most_elements; below /= shape[++axis]) sizes[axis] = 1;

  std::vector<Slice> slices;
  for (std::uint64_t position = 0; position < shape.element_count();
       position += sizes[axis] * below) {
    std::vector<std::int64_t> start = coordinates_of(position, shape);
    sizes[axis] =
        std::min(static_cast<std::int64_t>(most_elements / below), shape[axis] - start[axis]);
    slices.push_back({std::move(start), Shape(sizes)});
  }
  return slices;
}

std::vector<Slice> base::row_parts(const Shape& shape, std::vector<Slice> slices) {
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

std::optional<std::string> base::fault_in_cover(const Slice& region,
                                                std::span<const Slice> pieces) {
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

}  // namespace tfkeep

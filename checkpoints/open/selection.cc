#include <fmt/core.h>
#include <tfkeep/tensor_text.h>

#include <algorithm>
#include <charconv>
#include <optional>

#include "base/text.h"

namespace tfkeep {
namespace {

[[noreturn]] void refuse_subscript(const std::string& cause) {
  throw Error(ErrorCode::InvalidArgument, cause,
              "write the subscript as in NumPy, such as '[0:3, -1]'");
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (std::size_t end = 0; end != std::string_view::npos;
       text.remove_prefix(std::min(end + 1, text.size()))) {
    end = text.find(separator);
    parts.push_back(text.substr(0, end));
  }
  return parts;
}

std::optional<std::int64_t> parse_index(std::string_view text) {
  if (text.empty()) return std::nullopt;
  std::int64_t index = 0;
  const auto [end, fault] = std::from_chars(text.data(), text.data() + text.size(), index);
  if (fault != std::errc{} || end != text.data() + text.size())
    refuse_subscript(quote(text) + " is not an index");
  return index;
}

Selection::Axis parse_axis(std::string_view text, std::size_t axis, std::int64_t size) {
  const std::vector<std::string_view> parts = split(text, ':');
  if (text.empty() || parts.size() > 3)
    refuse_subscript(quote(text) + " is not an index or a range");
  if (parts.size() == 1) {
    const std::int64_t index = *parse_index(text);
    if (index < -size || index >= size) {
      throw Error(
          ErrorCode::InvalidArgument,
          fmt::format("index {} is out of range for axis {}, of size {}", index, axis, size));
    }
    return {index < 0 ? index + size : index, 1, 1, true};
  }
  const std::int64_t step =
      std::clamp(parts.size() == 3 ? parse_index(parts[2]).value_or(1) : 1, -size - 1, size + 1);
  if (step == 0) refuse_subscript("a step cannot be 0");
  const std::int64_t lowest = step > 0 ? 0 : -1;
  const auto bound = [&](std::string_view part, bool at_low_end) {
    const auto index = parse_index(part);
    if (!index) return at_low_end ? lowest : lowest + size;
    return std::clamp(*index < 0 ? *index + size : *index, lowest, lowest + size);
  };
  const std::int64_t start = bound(parts[0], step > 0);
  const std::int64_t span = (bound(parts[1], step < 0) - start) * (step > 0 ? 1 : -1);
  return {start, step, span <= 0 ? 0 : (span - 1) / std::abs(step) + 1};
}

}  // namespace

Selection Selection::parse(std::string_view subscript, const Shape& shape) {
  std::string text(subscript);
  std::erase(text, ' ');
  if (text.starts_with('[') && text.ends_with(']')) text = text.substr(1, text.size() - 2);
  std::vector<std::string_view> items = split(text, ',');
  if (items.back().empty()) items.pop_back();
  auto gap = std::ranges::find(items, "...");
  if (gap != items.end()) gap = items.erase(gap);
  if (items.size() > shape.rank()) {
    throw Error(ErrorCode::InvalidArgument,
                fmt::format("{} too many for the shape {}",
                            counted(items.size(), "index is", "indices are"), shape.to_string()));
  }
  items.insert(gap, shape.rank() - items.size(), ":");
  Selection selection;
  for (std::size_t axis = 0; axis < shape.rank(); ++axis)
    selection.axes.push_back(parse_axis(items[axis], axis, shape[axis]));
  return selection;
}

Shape Selection::shape() const {
  std::vector<std::int64_t> sizes;
  for (const Axis& axis : axes) {
    if (!axis.dropped) sizes.push_back(axis.count);
  }
  return Shape(std::move(sizes));
}

}  // namespace tfkeep

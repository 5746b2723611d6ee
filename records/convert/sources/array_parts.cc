#include "records/convert/sources/array_parts.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/text.h"
#include "formats/arrays/npz.h"
#include "formats/resolver/folder_data.h"
#include "formats/resolver/splits.h"
#include "storage/shard_names.h"

namespace tfkeep::records {
namespace {

/// As x1 and x2 do. Names that differ by split words, or that shards have, leave no such doubt.
bool may_number_columns(const std::vector<Path>& files) {
  std::map<std::string, Path> stems;
  return std::ranges::any_of(files, [&](const Path& file) {
    return !formats::is_named_as_shard(file.stem().native()) &&
           stems.emplace(formats::series_name(file), file.stem()).first->second != file.stem();
  });
}

struct ArrayFit {
  bool as_columns = true;  ///< The files that would stand side by side have as many rows.
  bool as_parts = true;    ///< A column's rows would all have one shape.
};

ArrayFit fit_of_arrays(const std::vector<Path>& files) {
  ArrayFit fit;
  std::set<Path> side_by_side;
  std::int64_t rows = 0;
  std::map<std::string, std::vector<std::int64_t>> row_shapes;
  for (const Path& file : files) {
    const Shape shape = formats::open_numpy(file)->tensors().at(0).shape;
    if (shape.rank() == 0) continue;
    if (side_by_side.contains(file.stem())) side_by_side.clear();
    if (side_by_side.empty()) rows = shape[0];
    side_by_side.insert(file.stem());
    fit.as_columns &= shape[0] == rows;
    const std::vector row(shape.sizes().begin() + 1, shape.sizes().end());
    fit.as_parts &= row_shapes.emplace(column_of_part(file), row).first->second == row;
  }
  return fit;
}

[[noreturn]] void ask_for_columns(const std::vector<Path>& files) {
  const auto listed = [&](auto name_of) {
    constexpr std::size_t most_shown = 8;
    std::set<std::string> names;
    for (const Path& file : files) {
      if (names.size() == most_shown && !names.contains(name_of(file)))
        return printable(fmt::format("{},...", fmt::join(names, ",")));
      names.insert(name_of(file));
    }
    return printable(fmt::to_string(fmt::join(names, ",")));
  };
  throw Error(
      ErrorCode::InvalidArgument, Location{files[0]},
      "these numbered arrays may be parts whose rows follow each other, or a column each",
      fmt::format("pass --select {} for parts, or --select {} for columns", listed(column_of_part),
                  listed([](const Path& file) { return file.stem().string(); })));
}

}  // namespace

std::string column_of_part(const Path& file) {
  const std::string name =
      formats::part_name(storage::without_shard_numbers(file.stem().native())).whole;
  return name.empty() ? "array" : name;
}

Path part_of_arrays(const Path& file) {
  return file.parent_path() / formats::part_name(file.stem().native()).part;
}

std::vector<Path> arrays_part_by_part(std::vector<Path> files,
                                      const std::vector<std::string>& selected, bool of_one_split) {
  std::map<Path, std::size_t> places;
  std::map<std::string, std::string> parts;
  bool column_has_several = false;
  for (const Path& file : files) {
    const auto [column, part] = formats::part_name(file.stem().native());
    const bool is_selected = std::ranges::count(selected, file.stem().native()) != 0;
    if (file.extension() != ".npy" || part.empty() || is_selected) return {};
    places.emplace(part_of_arrays(file), places.size());
    of_one_split &=
        !std::ranges::all_of(part, [](char each) { return is_digit(each) || each == '_'; });
    column_has_several |= parts.emplace(column, part).first->second != part;
  }
  if (!column_has_several && !of_one_split) return {};
  if (selected.empty() && may_number_columns(files)) {
    const ArrayFit fit = fit_of_arrays(files);
    if (fit.as_columns && fit.as_parts) ask_for_columns(files);
    if (fit.as_columns) return {};
  }
  std::ranges::stable_sort(files, {},
                           [&](const Path& file) { return places[part_of_arrays(file)]; });
  return files;
}

}  // namespace tfkeep::records

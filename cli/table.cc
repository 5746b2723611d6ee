#include "cli/table.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <utility>

#include "base/text.h"
#include "cli/short_names.h"

namespace tfkeep::cli {
namespace {

constexpr std::size_t gap = 2;
// Columns are left out before the names in a row get less than this together.
constexpr std::size_t room_for_one_name = 32;
constexpr std::size_t room_for_each_of_several = 20;
constexpr std::size_t narrowest_shortened = 16;

std::string_view take_cell(std::string_view& cells) {
  const std::string_view cell = cells.substr(0, cells.find('\t'));
  cells.remove_prefix(cell.size() + 1);
  return cell;
}

}  // namespace

std::size_t display_width(std::string_view text) {
  if (std::all_of(text.begin(), text.end(), [](char byte) { return (byte & 0x80) == 0; })) {
    return text.size();
  }
  // fmt knows which characters are wide, but shows it only through the padding that it adds.
  const std::size_t room = text.size();
  return room - (fmt::formatted_size("{:<{}}", text, room) - text.size());
}

void print_sentence(std::string_view text, Style style) {
  const std::size_t room = terminal_width().value_or(SIZE_MAX);
  while (display_width(text) > room) {
    const std::size_t space = std::min(text.rfind(' ', room), text.find(' ', room));
    if (space == std::string_view::npos) break;
    print(styled(text.substr(0, space), style) + "\n");
    text.remove_prefix(space + 1);
  }
  print(styled(text, style) + "\n");
}

Table::Table(std::vector<Column> columns) : columns_(std::move(columns)), widths_(columns_.size()) {
  std::vector<std::string> titles;
  titles.reserve(columns_.size());
  for (const Column& column : columns_) titles.push_back(column.title);
  add_row(titles, Style::Bold);
}

void Table::add_row(const std::vector<std::string>& cells, Style style) {
  for (std::size_t column = 0; column < columns_.size(); ++column) {
    const std::string cell = printable(cells.at(column));
    widths_[column] = std::max(widths_[column], display_width(cell));
    cells_ += cell;
    cells_ += '\t';
  }
  row_styles_.push_back(style);
}

std::vector<bool> Table::columns_that_fit(std::size_t room) const {
  const bool has_several = std::ranges::count(columns_, Fit::Shorten, &Column::fit) > 1;
  const std::size_t name_room =
      has_several ? std::clamp(room / 4, narrowest_shortened, room_for_each_of_several)
                  : std::clamp(room / 2, narrowest_shortened, room_for_one_name);
  std::vector<std::size_t> order(columns_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::size_t column) { return columns_[column].spare; });
  std::vector<bool> fits(columns_.size());
  std::size_t used = 0;
  for (const std::size_t column : order) {
    const std::size_t width = columns_[column].fit == Fit::Shorten
                                  ? std::min(widths_[column], name_room)
                                  : widths_[column];
    if (columns_[column].spare != 0 && used + width > room) break;
    fits[column] = true;
    used += width + gap;
  }
  return fits;
}

std::vector<std::size_t> Table::fitted_widths(std::size_t room) const {
  const std::vector<bool> fits = columns_that_fit(room);
  std::vector<std::size_t> widths(columns_.size());
  std::size_t total = 0;
  for (std::size_t column = 0; column < widths.size(); ++column) {
    if (!fits[column]) continue;
    widths[column] = widths_[column];
    total += widths[column] + gap;
  }
  for (; total > room + gap; --total) {
    std::size_t* widest = nullptr;
    for (std::size_t column = 0; column < widths.size(); ++column) {
      if (columns_[column].fit == Fit::Shorten &&
          widths[column] > (widest != nullptr ? *widest : narrowest_shortened)) {
        widest = &widths[column];
      }
    }
    if (widest == nullptr) break;
    --*widest;
  }
  return widths;
}

std::vector<std::string_view> Table::cells_of(std::size_t column) const {
  std::vector<std::string_view> cells;
  std::string_view rest = cells_;
  for (std::size_t at = 0; !rest.empty(); ++at) {
    const std::string_view cell = take_cell(rest);
    if (at % columns_.size() == column) cells.push_back(cell);
  }
  return cells;
}

void Table::print() const {
  const std::vector<std::size_t> widths = fitted_widths(terminal_width().value_or(SIZE_MAX - gap));
  std::vector<std::vector<std::string>> shortened(columns_.size());
  std::vector<std::string_view> titles(columns_.size());
  std::string_view header = cells_;
  for (std::string_view& title : titles) title = take_cell(header);
  std::vector<std::string_view> left_out;
  for (std::size_t column = 0; column < columns_.size(); ++column) {
    if (widths[column] == widths_[column]) continue;
    if (widths[column] == 0) {
      left_out.push_back(titles[column]);
      continue;
    }
    // A title must differ from the other titles, and a name from the other names.
    std::vector<std::string_view> names = cells_of(column);
    names.erase(names.begin());
    shortened[column] = short_names(names, widths[column]);
    shortened[column].insert(shortened[column].begin(),
                             short_names(titles, widths[column])[column]);
  }

  std::string_view rest = cells_;
  std::string line;
  for (std::size_t row = 0; row < row_styles_.size(); ++row) {
    line.clear();
    for (std::size_t column = 0; column < columns_.size(); ++column) {
      std::string_view cell = take_cell(rest);
      if (widths[column] == 0 && widths_[column] != 0) continue;
      if (!shortened[column].empty()) cell = shortened[column][row];
      const std::size_t padding = widths[column] - std::min(widths[column], display_width(cell));
      const std::size_t before = columns_[column].fit == Fit::Right ? padding : 0;
      line.append(before, ' ').append(cell).append(padding - before + gap, ' ');
    }
    line.erase(line.find_last_not_of(' ') + 1);
    cli::print(styled(line, row_styles_[row]) + "\n");
  }
  if (!left_out.empty()) {
    print_sentence(fmt::format("(no room for {}; a pipe gets all)", fmt::join(left_out, ", ")),
                   Style::Dim);
  }
}

}  // namespace tfkeep::cli

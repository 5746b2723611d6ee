#include "cli/table.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/text.h"

namespace tfkeep::cli {
namespace {

constexpr std::size_t gap = 2;
constexpr std::size_t narrowest_shortened = 16;

/// The longest start of `text` that is at most `width` wide.
std::string_view start_of(std::string_view text, std::size_t width) {
  std::size_t end = 0;
  while (const std::size_t size = utf8_character_size(text.substr(end))) {
    const std::size_t next = display_width(text.substr(end, size));
    if (next > width) break;
    width -= next;
    end += size;
  }
  return text.substr(0, end);
}

std::string shortened(std::string_view text, std::size_t width) {
  const std::size_t head = width / 2;
  const std::size_t skipped = display_width(text) - (width - head - 1);
  std::string_view tail = text.substr(start_of(text, skipped).size());
  if (head + 1 + display_width(tail) > width) tail.remove_prefix(utf8_character_size(tail));
  return fmt::format("{}…{}", start_of(text, head), tail);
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

std::vector<std::size_t> Table::fitted_widths() const {
  std::vector<std::size_t> widths = widths_;
  const auto room = terminal_width();
  std::size_t total = std::accumulate(widths.begin(), widths.end(), gap * (widths.size() - 1));
  for (; room && total > *room; --total) {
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

void Table::print() const {
  const std::vector<std::size_t> widths = fitted_widths();
  std::string_view rest = cells_;
  std::string line;
  std::string short_cell;
  for (const Style style : row_styles_) {
    line.clear();
    for (std::size_t column = 0; column < columns_.size(); ++column) {
      std::string_view cell = rest.substr(0, rest.find('\t'));
      rest.remove_prefix(cell.size() + 1);
      if (display_width(cell) > widths[column]) cell = short_cell = shortened(cell, widths[column]);
      const std::size_t padding = widths[column] - display_width(cell);
      const std::size_t before = columns_[column].fit == Fit::Right ? padding : 0;
      line.append(before, ' ').append(cell).append(padding - before + gap, ' ');
    }
    line.erase(line.find_last_not_of(' ') + 1);
    cli::print(styled(line, style) + "\n");
  }
}

}  // namespace tfkeep::cli

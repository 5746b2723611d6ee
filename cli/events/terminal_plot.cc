#include "cli/events/terminal_plot.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "base/text.h"
#include "cli/events/verbs.h"
#include "cli/table.h"

namespace tfkeep::cli::events {
namespace {

constexpr Style colors[] = {Style::Blue,    Style::Yellow, Style::Green,
                            Style::Magenta, Style::Cyan,   Style::Red};
constexpr std::size_t most_in_legend = 26;

std::size_t nearest(double place, std::size_t count) {
  return static_cast<std::size_t>(std::lround(place * static_cast<double>(count - 1)));
}

/// Cells of two by four dots, addressed by places from 0 to 1.
class Canvas {
 public:
  Canvas(std::size_t columns, std::size_t rows)
      : columns_(columns), rows_(rows), cells_(columns * rows) {}

  void line(Plot::Point from, Plot::Point to, Style style) {
    const std::size_t steps = 1 + std::max(nearest(std::abs(to.x - from.x), 2 * columns_),
                                           nearest(std::abs(to.y - from.y), 4 * rows_));
    for (std::size_t i = 0; i <= steps; ++i) {
      const double part = static_cast<double>(i) / static_cast<double>(steps);
      const std::size_t x = dot_column(std::lerp(from.x, to.x, part));
      const std::size_t y = dot_row(std::lerp(from.y, to.y, part));
      constexpr std::uint8_t bits[4][2] = {{0x01, 0x08}, {0x02, 0x10}, {0x04, 0x20}, {0x40, 0x80}};
      Cell& cell = cells_[y / 4 * columns_ + x / 2];
      cell.dots |= bits[y % 4][x % 2];
      cell.style = style;
    }
  }

  /// Puts a letter on a curve, which tells it from the others where there is no colour.
  void mark(Plot::Point at, char letter, Style style) {
    std::size_t index = row_of(at.y) * columns_ + column_of(at.x);
    while (cells_[index].letter != 0 && index % columns_ > 0) --index;
    cells_[index] = {.letter = letter, .style = style};
  }

  [[nodiscard]] std::size_t row_of(double y) const { return dot_row(y) / 4; }
  [[nodiscard]] std::size_t column_of(double x) const { return dot_column(x) / 2; }

  [[nodiscard]] std::string text_of_row(std::size_t row) const {
    std::string text;
    for (const Cell& cell : std::span(cells_).subspan(row * columns_, columns_)) {
      const char braille[] = {'\xe2', static_cast<char>(0xa0 | cell.dots >> 6),
                              static_cast<char>(0x80 | (cell.dots & 0x3f))};
      if (cell.letter != 0) {
        text += styled({&cell.letter, 1}, cell.style);
      } else {
        text += cell.dots == 0 ? " " : styled({braille, sizeof braille}, cell.style);
      }
    }
    return text.substr(0, text.find_last_not_of(' ') + 1);
  }

 private:
  struct Cell {
    std::uint8_t dots = 0;
    char letter = 0;
    Style style = Style::Plain;
  };
  [[nodiscard]] std::size_t dot_column(double x) const { return nearest(x, 2 * columns_); }
  [[nodiscard]] std::size_t dot_row(double y) const { return nearest(1 - y, 4 * rows_); }

  std::size_t columns_, rows_;
  std::vector<Cell> cells_;
};

using Styles = std::map<std::string_view, Style>;

char letter_of(std::size_t index) { return static_cast<char>('A' + index); }

void draw_curves(const Plot& plot, const Styles& styles, Canvas& canvas) {
  const auto placed = [&](const Plot::Point& point) {
    return Plot::Point{plot.x.place_of(point.x), plot.y.place_of(point.y)};
  };
  for (const Plot::Curve& curve : plot.curves) {
    for (std::size_t i = 0; i < curve.points.size(); ++i) {
      canvas.line(placed(curve.points[i == 0 ? 0 : i - 1]), placed(curve.points[i]),
                  styles.at(curve.run));
    }
  }
  for (std::size_t i = 0; i < std::min(plot.curves.size(), most_in_legend); ++i) {
    const Plot::Curve& curve = plot.curves[i];
    if (curve.points.empty()) continue;
    canvas.mark(placed(curve.points.back()), letter_of(i), styles.at(curve.run));
  }
}

void print_x_axis(const Plot::Axis& axis, const Canvas& canvas, std::size_t margin,
                  std::size_t columns) {
  std::vector<std::string_view> rule(columns, "─");
  std::string labels;
  for (const auto& [place, label] : axis.ticks(columns / 11)) {
    const std::size_t column = canvas.column_of(place);
    const std::size_t end = std::min(column + (label.size() + 1) / 2, columns) + margin + 2;
    if (end <= labels.size() + label.size()) continue;
    labels += fmt::format("{:>{}}", label, end - labels.size());
    rule[column] = "┬";
  }
  std::string line = std::string(margin, ' ') + " └";
  for (const std::string_view piece : rule) line += piece;
  print(styled(line, Style::Dim) + '\n' + labels + '\n');
}

void print_legend(const Plot& plot, const Styles& styles, std::size_t margin) {
  const std::size_t shown = std::min(plot.curves.size(), most_in_legend);
  std::size_t widest = 0;
  for (std::size_t i = 0; i < shown; ++i) {
    widest = std::max(widest, display_width(printable(plot.curves[i].run)));
  }
  const std::string indent(margin + 2, ' ');
  for (std::size_t i = 0; i < shown; ++i) {
    const Plot::Curve& curve = plot.curves[i];
    const std::string name = printable(curve.run);
    print(fmt::format("{}{} {}{}  last {}\n", indent,
                      styled(fmt::format("{} ━━", letter_of(i)), styles.at(curve.run)), name,
                      std::string(widest - display_width(name), ' '),
                      short_number(curve.last_value)));
  }
  if (shown < plot.curves.size()) {
    print(fmt::format("{}and {} more\n", indent, plot.curves.size() - shown));
  }
}

void print_plot(const Plot& plot, const Styles& styles, std::size_t width, std::size_t height) {
  const auto ticks = plot.y.ticks(height * 2 / 5);
  std::size_t margin = 0;
  for (const auto& tick : ticks) margin = std::max(margin, tick.label.size());
  const std::size_t columns = width - margin - 2;
  Canvas canvas(columns, height);
  draw_curves(plot, styles, canvas);

  const std::string remarks =
      " by " + plot.x.title + (plot.remarks.empty() ? "" : ", ") + plot.remarks;
  print(styled(printable(plot.y.title), Style::Bold) + styled(remarks, Style::Dim) + '\n');
  std::vector<std::string_view> labels(height);
  for (const auto& tick : ticks) labels[canvas.row_of(tick.place)] = tick.label;
  for (std::size_t row = 0; row < height; ++row) {
    print(fmt::format("{:>{}} {}{}\n", labels[row], margin,
                      styled(labels[row].empty() ? "│" : "┤", Style::Dim),
                      canvas.text_of_row(row)));
  }
  print_x_axis(plot.x, canvas, margin, columns);
  print_legend(plot, styles, margin);
}

}  // namespace

void print_plots(const std::vector<Plot>& plots, std::size_t width, std::size_t height) {
  Styles styles;
  for (const Plot& plot : plots) {
    for (const Plot::Curve& curve : plot.curves) {
      styles.try_emplace(curve.run, colors[styles.size() % std::size(colors)]);
    }
    if (&plot != &plots.front()) print("\n");
    print_plot(plot, styles, width, height);
  }
}

}  // namespace tfkeep::cli::events

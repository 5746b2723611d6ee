#include <fmt/core.h>
#include <tfkeep/log_plot.h>

#include <algorithm>
#include <map>

#include "base/text.h"
#include "storage/output_file.h"

namespace tfkeep {
namespace {

// In pixels. The frame is the area that the curves fill.
constexpr double panel_width = 640, frame_left = 84, frame_width = 520;
constexpr double frame_top = 52, frame_height = 260, legend_top = 368, legend_row = 18;
constexpr std::size_t most_in_legend = 12;

// Paul Tol's "vibrant" and "muted" colours, which colour-blind readers can tell apart.
constexpr const char* colors[] = {"#0077bb", "#ee7733", "#009988", "#cc3311", "#ee3377",
                                  "#33bbee", "#332288", "#999933", "#882255", "#777777"};

/// Users' text, shortened in the middle to about `most` characters.
std::string escaped(std::string_view text, std::size_t most) {
  const std::string shown = printable(text);
  std::vector<std::string_view> characters;
  for (std::string_view rest = shown; !rest.empty(); rest.remove_prefix(characters.back().size())) {
    characters.push_back(rest.substr(0, utf8_character_size(rest)));
  }
  if (characters.size() > most) {
    const auto half = static_cast<std::ptrdiff_t>(most / 2);
    *characters.erase(characters.begin() + half, characters.end() - half) = "…";
  }
  std::string xml;
  for (const std::string_view each : characters) {
    const bool is_forbidden = each == "\xef\xbf\xbe" || each == "\xef\xbf\xbf";  // In XML.
    xml += each == "&"    ? "&amp;"
           : each == "<"  ? "&lt;"
           : each == ">"  ? "&gt;"
           : is_forbidden ? "?"
                          : each;
  }
  return xml;
}

double x_of(double place) { return frame_left + place * frame_width; }
double y_of(double place) { return frame_top + (1 - place) * frame_height; }

std::string text_at(double x, double y, std::string_view style, std::string_view xml) {
  return fmt::format(R"(<text x="{:.1f}" y="{:.1f}" {}>{}</text>)"
                     "\n",
                     x, y, style, xml);
}

std::string axes_of(const Plot& plot) {
  std::string grid;
  std::string labels;
  for (const auto& [place, label] : plot.y.ticks(7)) {
    grid += fmt::format("M{} {:.1f}h{}", frame_left, y_of(place), frame_width);
    labels += text_at(frame_left - 8, y_of(place) + 4, R"(text-anchor="end")", label);
  }
  for (const auto& [place, label] : plot.x.ticks(6)) {
    grid += fmt::format("M{:.1f} {}v{}", x_of(place), frame_top, frame_height);
    labels += text_at(x_of(place), y_of(0) + 18, R"(text-anchor="middle")", label);
  }
  return fmt::format(R"(<path d="{}" stroke="#e6e6e6"/>)"
                     R"(<path d="M{} {}v{}h{}" stroke="#999" fill="none"/>)"
                     "\n",
                     grid, frame_left, frame_top, frame_height, frame_width) +
         labels + text_at(x_of(0.5), y_of(0) + 36, R"(text-anchor="middle")", plot.x.title);
}

std::string line_of(const Plot& plot, const std::vector<Plot::Point>& points,
                    std::string_view color, std::string_view style) {
  if (points.empty()) return {};
  std::string path;
  for (const Plot::Point& point : points) {
    path += fmt::format("{}{:.1f} {:.1f}", path.empty() ? 'M' : 'L', x_of(plot.x.place_of(point.x)),
                        y_of(plot.y.place_of(point.y)));
  }
  // A lone point shows as the round cap of a line with no length.
  if (points.size() == 1) style = R"(stroke-width="6")";
  return fmt::format(R"(<path d="{}h0" fill="none" stroke="{}" {}/>)"
                     "\n",
                     path, color, style);
}

std::string panel_of(const Plot& plot, const std::map<std::string_view, const char*>& color_of) {
  std::string svg = text_at(frame_left, 24, R"(font-size="15" font-weight="bold" fill="#222")",
                            escaped(plot.y.title, 56)) +
                    text_at(frame_left, 41, "", plot.remarks) + axes_of(plot);
  for (const Plot::Curve& curve : plot.curves) {
    svg += line_of(plot, curve.unsmoothed, color_of.at(curve.run),
                   R"x(opacity="0.18" clip-path="url(#frame)")x");
  }
  for (const Plot::Curve& curve : plot.curves) {
    svg += line_of(plot, curve.points, color_of.at(curve.run), R"(stroke-width="1.6")");
  }
  double y = legend_top;
  for (std::size_t i = 0; i < plot.curves.size(); ++i, y += legend_row) {
    const Plot::Curve& curve = plot.curves[i];
    if (i == most_in_legend) {
      return svg +
             text_at(frame_left + 26, y, "", fmt::format("and {} more", plot.curves.size() - i));
    }
    svg += fmt::format(R"(<path d="M{} {}h18" stroke="{}" stroke-width="3"/>)", frame_left, y - 4,
                       color_of.at(curve.run));
    svg += text_at(frame_left + 26, y, R"(fill="#222")", escaped(curve.run, 54));
    svg +=
        text_at(x_of(1), y, R"(text-anchor="end")", fmt::format("last {:.5g}", curve.last_value));
  }
  return svg;
}

}  // namespace

void write_svg(const std::vector<Plot>& plots, const Path& path, bool replace) {
  if (path.has_extension() && path.extension() != ".svg") {
    throw Error(ErrorCode::InvalidArgument, Location{path}, "a plot can only be written as SVG",
                "use the suffix .svg");
  }
  std::map<std::string_view, const char*> color_of;  // A run has one colour in all the panels.
  std::size_t legend_rows = 0;
  for (const Plot& plot : plots) {
    for (const Plot::Curve& curve : plot.curves) {
      color_of.try_emplace(curve.run, colors[color_of.size() % std::size(colors)]);
    }
    legend_rows = std::max(legend_rows, std::min(plot.curves.size(), most_in_legend + 1));
  }
  const std::size_t columns = plots.size() > 1 ? 2 : 1;
  const std::size_t rows = (plots.size() + columns - 1) / columns;
  const double panel_height = legend_top + legend_row * static_cast<double>(legend_rows);

  storage::OutputFile file(path, storage::replace_if(replace));
  file.append(fmt::format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}" )"
      R"(font-family="sans-serif" font-size="12" fill="#666" stroke-linecap="round" )"
      R"(stroke-linejoin="round"><rect width="{0}" height="{1}" fill="white"/>)"
      "\n",
      panel_width * static_cast<double>(columns), panel_height * static_cast<double>(rows)));
  file.append(
      fmt::format(R"(<clipPath id="frame"><rect x="{}" y="{}" width="{}" height="{}"/></clipPath>)",
                  frame_left, frame_top, frame_width, frame_height));
  for (std::size_t i = 0; i < plots.size(); ++i) {
    const std::size_t row = i / columns;
    file.append(fmt::format("<g transform=\"translate({} {})\">\n{}</g>\n",
                            panel_width * static_cast<double>(i % columns),
                            panel_height * static_cast<double>(row), panel_of(plots[i], color_of)));
  }
  file.append("</svg>\n");
  file.commit();
}

}  // namespace tfkeep

#pragma once

#include <tfkeep/event_log.h>

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace tfkeep {

struct PlotOptions {
  /// TensorBoard's smoothing weight, from 0 up to but not including 1.
  double smoothing = 0;
  bool log_scale = false;
  /// Plot against the seconds since a curve's first point, rather than the step.
  bool by_time = false;
};

/// One scalar across runs, ready to draw.
struct Plot {
  struct Point {
    double x, y;
  };
  struct Curve {
    std::string run;
    /// A long series is cut into some hundreds of columns, and each keeps its lowest and highest
    /// point, so that no spike is lost.
    std::vector<Point> points;
    std::vector<Point> unsmoothed;  ///< Empty without smoothing.
    double last_value = 0;          ///< As it was logged.
  };
  struct Axis {
    struct Tick {
      double place;
      std::string label;
    };
    /// Where a value lies: from 0 to 1 for all but some unsmoothed ones.
    [[nodiscard]] double place_of(double value) const;
    /// At most `most` round values.
    [[nodiscard]] std::vector<Tick> ticks(std::size_t most) const;

    std::string title;
    double low = 0, high = 1;
    bool is_logarithmic = false;
  };

  /// How it was drawn and what it lacks, such as "smoothed 0.9, 3 values not finite".
  std::string remarks;
  Axis x, y;  ///< The title of `y` is the tag.
  std::vector<Curve> curves;
};

/// A plot for each scalar tag. Throws NotFound if there is none, and Unsupported past 2,000 curves.
std::vector<Plot> plot_scalars(const EventLog& log, const PlotOptions& options = {});

/// Draws plots in a grid, as an SVG file that is whole or absent.
void write_svg(const std::vector<Plot>& plots, const std::filesystem::path& path,
               bool replace = false);

}  // namespace tfkeep

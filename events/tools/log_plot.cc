#include <fmt/core.h>
#include <tfkeep/log_plot.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "base/text.h"
#include "events/read/run_reader.h"

namespace tfkeep {
namespace {

using Point = Plot::Point;

constexpr std::size_t column_count = 500;
constexpr std::size_t most_curves = 2000;

/// Keeps a short curve as it is, and of a long one the extremes in each column and both ends.
class Thinner {
 public:
  Thinner(std::uint64_t count, double first_x, double last_x) : first_x_(first_x), last_x_(last_x) {
    if (count > 2 * column_count) columns_.resize(column_count);
  }

  void add(Point point) {
    if (columns_.empty()) return points_.push_back(point);
    if (points_.empty()) points_ = {point, point};
    points_.back() = point;
    const double place = last_x_ > first_x_ ? (point.x - first_x_) / (last_x_ - first_x_) : 0;
    Column& column =
        columns_[static_cast<std::size_t>(std::clamp(place, 0.0, 1.0) * (column_count - 1))];
    if (point.y < column.lowest.y) column.lowest = point;
    if (point.y > column.highest.y) column.highest = point;
  }

  std::vector<Point> finish() && {
    if (columns_.empty() || points_.empty()) return std::move(points_);
    std::vector<Point> kept;
    for (auto [left, right] : columns_) {
      if (right.x < left.x) std::swap(left, right);
      if (std::isfinite(left.y)) kept.insert(kept.end(), {left, right});
    }
    if (points_.front().x <= kept.front().x) kept.insert(kept.begin(), points_.front());
    if (points_.back().x >= kept.back().x) kept.push_back(points_.back());
    return kept;
  }

 private:
  struct Column {
    Point lowest{0, HUGE_VAL}, highest{0, -HUGE_VAL};
  };
  double first_x_, last_x_;
  std::vector<Column> columns_;
  std::vector<Point> points_;
};

struct Hidden {
  std::uint64_t not_finite = 0, not_positive = 0;
};

class CurveBuilder {
 public:
  CurveBuilder(const Series& series, const PlotOptions& options)
      : series_(series),
        options_(options),
        raw_(series.points, options.by_time ? 0 : static_cast<double>(series.least_step),
             options.by_time ? x_of(series.last) : static_cast<double>(series.greatest_step)),
        smoothed_(raw_) {}

  void add(const LogPoint& point, Hidden& hidden) {
    const double x = x_of(point);
    if (!std::isfinite(point.value) || !std::isfinite(x)) {
      ++hidden.not_finite;
      return;
    }
    // A moving average that is corrected for having started at 0, as TensorBoard's is.
    sum_ = sum_ * options_.smoothing + (1 - options_.smoothing) * point.value;
    weight_ = weight_ * options_.smoothing + (1 - options_.smoothing);
    const double y = sum_ / weight_;
    if (options_.smoothing > 0 && (!options_.log_scale || point.value > 0)) {
      raw_.add({x, point.value});
    }
    if (options_.log_scale && y <= 0) {
      ++hidden.not_positive;
    } else {
      smoothed_.add({x, y});
    }
  }

  Plot::Curve finish(const std::string& run) && {
    return {run, std::move(smoothed_).finish(), std::move(raw_).finish(), series_.last.value};
  }

 private:
  [[nodiscard]] double x_of(const LogPoint& point) const {
    return options_.by_time ? point.wall_time - series_.first.wall_time
                            : static_cast<double>(point.step);
  }

  const Series& series_;
  const PlotOptions& options_;
  Thinner raw_, smoothed_;
  double sum_ = 0, weight_ = 0;
};

void fit(Plot::Axis& axis, const std::vector<Plot::Curve>& curves, double Point::* coordinate) {
  double low = HUGE_VAL;
  double high = -HUGE_VAL;
  for (const Plot::Curve& curve : curves) {
    for (const Point& point : curve.points) {
      low = std::min(low, point.*coordinate);
      high = std::max(high, point.*coordinate);
    }
  }
  if (low > high) low = high = 1;
  if (high - low <= std::abs(high) * 1e-12) {
    const double margin = low == 0 ? 1 : std::abs(low) / 2;
    low -= margin;
    high = std::min(high + margin, std::numeric_limits<double>::max());
  }
  axis.low = low;
  axis.high = high;
}

std::string remarks_on(const PlotOptions& options, const Hidden& hidden) {
  std::string remarks;
  const auto add = [&](bool applies, const std::string& remark) {
    if (applies) remarks += (remarks.empty() ? "" : ", ") + remark;
  };
  add(options.smoothing > 0, fmt::format("smoothed {}", options.smoothing));
  add(options.log_scale, "log scale");
  add(hidden.not_finite > 0, counted(hidden.not_finite, "value") + " not finite");
  add(hidden.not_positive > 0, counted(hidden.not_positive, "value") + " not above 0");
  return remarks;
}

/// The multiples from `low` to `high` of the least round unit that gives at most `most`.
std::vector<double> round_values(double low, double high, std::size_t most) {
  const double rough = (high / 2 - low / 2) / static_cast<double>(most) * 2;
  const double power = std::pow(10.0, std::floor(std::log10(rough)));
  std::vector<double> values;
  for (const double factor : {1.0, 2.0, 2.5, 5.0, 10.0, 20.0}) {
    const double unit = power * factor;
    const double first = std::ceil(low / unit - 1e-9);
    const double count = std::floor(high / unit + 1e-9) - first + 1;
    if (!(count <= static_cast<double>(most))) continue;
    for (int i = 0; i < count; ++i) values.push_back((first + i) * unit + 0.0);  // Never -0.
    break;
  }
  return values;
}

/// Round values for a logarithmic axis; none if it spans too little to have three.
std::vector<double> round_powers(double low, double high, std::size_t most) {
  const auto first = static_cast<int>(std::floor(std::log10(low)));
  const auto last = static_cast<int>(std::floor(std::log10(high)));
  const auto pick = [&](std::initializer_list<double> factors, int stride) {
    std::vector<double> values;
    for (int power = first; power <= last; ++power) {
      for (const double factor : factors) {
        const double value = factor * std::pow(10.0, power);
        if (power % stride == 0 && value >= low && value <= high) values.push_back(value);
      }
    }
    return values;
  };
  std::vector<double> values = pick({1, 2, 5}, 1);
  if (values.size() < 3) return {};
  if (values.size() > most) values = pick({1, 3}, 1);
  for (int stride = 1; values.size() > most; ++stride) values = pick({1}, stride);
  return values;
}

}  // namespace

double Plot::Axis::place_of(double value) const {
  const auto scaled = [&](double each) { return is_logarithmic ? std::log(each) : each / 2; };
  const double span = scaled(high) - scaled(low);
  return span > 0 ? std::clamp((scaled(value) - scaled(low)) / span, -1e3, 1e3) : 0.5;
}

std::vector<Plot::Axis::Tick> Plot::Axis::ticks(std::size_t most) const {
  most = std::max<std::size_t>(most, 2);
  std::vector<double> values =
      is_logarithmic ? round_powers(low, high, most) : std::vector<double>();
  if (values.empty()) values = round_values(low, high, most);
  std::vector<Tick> result;
  result.reserve(values.size());
  for (const double value : values) {
    const bool is_whole =
        std::abs(value) >= 1000 && std::abs(value) < 1e12 && value == std::floor(value);
    std::string label = fmt::format("{:.10g}", value);
    if (is_whole)
      label = (value < 0 ? "-" : "") + with_separators(static_cast<std::uint64_t>(std::abs(value)));
    result.push_back({std::clamp(place_of(value), 0.0, 1.0), label});
  }
  return result;
}

std::vector<Plot> plot_scalars(const EventLog& log, const PlotOptions& options) {
  if (!(options.smoothing >= 0 && options.smoothing < 1)) {
    throw Error(ErrorCode::InvalidArgument, "smoothing must be at least 0, and below 1");
  }
  std::size_t curves = 0;
  for (const Run& run : log.runs()) curves += std::ranges::count_if(run.series, &Series::is_scalar);
  if (curves == 0) throw Error(ErrorCode::NotFound, "there is no scalar to plot");
  if (curves > most_curves) {
    throw Error(ErrorCode::Unsupported, counted(curves, "curve") + " are too many to plot",
                "choose some with --tag or --run");
  }

  std::map<std::string_view, std::pair<Plot, Hidden>> by_tag;
  for (const Run& run : log.runs()) {
    std::vector<std::optional<std::pair<CurveBuilder, Hidden*>>> builders(run.series.size());
    for (std::size_t i = 0; i < builders.size(); ++i) {
      if (!run.series[i].is_scalar()) continue;
      builders[i].emplace(CurveBuilder(run.series[i], options), &by_tag[run.series[i].tag].second);
    }
    log.read(run, [&](const LogValue& value, const Series& series) {
      auto& builder = builders[events::number_in(run, series)];
      if (builder) builder->first.add(value, *builder->second);
    });
    for (std::size_t i = 0; i < builders.size(); ++i) {
      if (!builders[i]) continue;
      by_tag[run.series[i].tag].first.curves.push_back(
          std::move(builders[i]->first).finish(run.name));
    }
  }

  std::vector<Plot> plots;
  for (auto& [tag, entry] : by_tag) {
    Plot& plot = plots.emplace_back(std::move(entry.first));
    plot.remarks = remarks_on(options, entry.second);
    plot.x.title = options.by_time ? "seconds" : "step";
    plot.y = {.title = std::string(tag), .is_logarithmic = options.log_scale};
    fit(plot.x, plot.curves, &Point::x);
    fit(plot.y, plot.curves, &Point::y);
  }
  return plots;
}

}  // namespace tfkeep

#include <tfkeep/log_export.h>

#include <map>

#include "base/threads/parallel.h"
#include "events/read/run_reader.h"

namespace tfkeep {

ScalarColumns scalar_columns(const EventLog& log) {
  ScalarColumns columns;
  std::map<std::string_view, std::int32_t> tag_numbers;
  std::vector<std::vector<std::int32_t>> tags_of_series;
  std::vector<std::size_t> starts{0};
  for (const Run& run : log.runs()) {
    columns.run_names.push_back(run.name);
    starts.push_back(starts.back());
    std::vector<std::int32_t>& tags = tags_of_series.emplace_back(run.series.size());
    for (std::size_t index = 0; index < tags.size(); ++index) {
      const Series& series = run.series[index];
      if (!series.is_scalar()) continue;
      starts.back() += series.points;
      const auto [place, is_new] = tag_numbers.try_emplace(series.tag, tag_numbers.size());
      if (is_new) columns.tag_names.push_back(series.tag);
      tags[index] = place->second;
    }
  }
  const auto allocate = [&]<class Value>(Tensor& column, Value) {
    column = Tensor::uninitialized(dtype_of<Value>(), {static_cast<std::int64_t>(starts.back())});
    return column.mutable_values<Value>();
  };
  const std::span runs = allocate(columns.runs, std::int32_t{});
  const std::span tags = allocate(columns.tags, std::int32_t{});
  const std::span steps = allocate(columns.steps, std::int64_t{});
  const std::span wall_times = allocate(columns.wall_times, double{});
  const std::span values = allocate(columns.values, double{});

  parallel_for(log.runs().size(), buffered_worker_count(), [&](std::size_t number, std::size_t) {
    const Run& run = log.runs()[number];
    const auto changed = [&] {
      return Error(ErrorCode::Corrupt, "run " + run.name + " changed while it was being read");
    };
    std::size_t row = starts[number];
    log.read(run, [&](const LogValue& value, const Series& series) {
      if (!series.is_scalar()) return;
      if (row == starts[number + 1]) throw changed();
      runs[row] = static_cast<std::int32_t>(number);
      tags[row] = tags_of_series[number][events::number_in(run, series)];
      steps[row] = value.step;
      wall_times[row] = value.wall_time;
      values[row++] = value.value;
    });
    if (row != starts[number + 1]) throw changed();
  });
  return columns;
}

}  // namespace tfkeep

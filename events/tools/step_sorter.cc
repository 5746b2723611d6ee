#include "events/tools/step_sorter.h"

#include <algorithm>
#include <queue>
#include <set>
#include <span>

#include "events/read/run_reader.h"

namespace tfkeep::events {

void StepSorter::sort() {
  if (!std::ranges::is_sorted(points_, {}, &Point::step))
    std::ranges::stable_sort(points_, {}, &Point::step);
}

void StepSorter::spill() {
  sort();
  if (!scratch_) scratch_.emplace();
  scratch_->writer->write(std::as_bytes(std::span(points_)));
  spilled_ += points_.size();
  points_.clear();
}

void StepSorter::merge(const std::function<void(const Point&)>& visit) {
  struct Chunk {
    std::uint64_t next, end;  // In the file.
    std::span<Point> room, loaded;
  };
  const std::size_t count = (spilled_ + most_in_memory_ - 1) / most_in_memory_;
  const std::size_t share = std::clamp<std::size_t>(most_in_memory_ / count, 1, 8192);
  points_.resize(count * share);
  std::vector<Chunk> chunks;
  using Head = std::pair<std::int64_t, std::size_t>;  // The earlier chunk wins a tie.
  std::priority_queue<Head, std::vector<Head>, std::greater<>> heads;
  const auto offer = [&](std::size_t index) {
    Chunk& chunk = chunks[index];
    if (chunk.loaded.empty()) {
      chunk.loaded = chunk.room.first(std::min<std::uint64_t>(share, chunk.end - chunk.next));
      scratch_->reader->read_exactly(chunk.next * sizeof(Point),
                                     std::as_writable_bytes(chunk.loaded));
      chunk.next += chunk.loaded.size();
    }
    if (!chunk.loaded.empty()) heads.emplace(chunk.loaded.front().step, index);
  };
  for (std::size_t i = 0; i < count; ++i) {
    chunks.push_back({i * most_in_memory_,
                      std::min<std::uint64_t>(spilled_, (i + 1) * most_in_memory_),
                      std::span(points_).subspan(i * share, share)});
    offer(i);
  }
  while (!heads.empty()) {
    const std::size_t index = heads.top().second;
    heads.pop();
    std::span<Point>& loaded = chunks[index].loaded;
    do {
      visit(loaded.front());
      loaded = loaded.subspan(1);
    } while (!loaded.empty() && (heads.empty() || Head(loaded.front().step, index) < heads.top()));
    offer(index);
  }
}

void StepSorter::drain(const std::function<void(const Point&)>& visit) {
  if (scratch_) {
    spill();
    merge(visit);
  } else {
    sort();
    for (const Point& point : points_) visit(point);
  }
  points_.clear();
  scratch_.reset();
  spilled_ = 0;
}

std::vector<std::string_view> scalar_tags(const EventLog& log) {
  std::set<std::string_view> tags;
  for (const Run& run : log.runs()) {
    for (const Series& series : run.series) {
      if (series.is_scalar()) tags.insert(series.tag);
    }
  }
  return {tags.begin(), tags.end()};
}

void add_scalars(const EventLog& log, const Run& run, const std::vector<std::string_view>& tags,
                 std::uint32_t source, StepSorter& sorter) {
  std::vector<std::uint32_t> columns;
  columns.reserve(run.series.size());
  for (const Series& series : run.series) {
    const auto place = std::lower_bound(tags.begin(), tags.end(), series.tag);
    columns.push_back(static_cast<std::uint32_t>(place - tags.begin()));
  }
  log.read(run, [&](const LogValue& value, const Series& series) {
    if (!series.is_scalar()) return;
    sorter.add({value.step, value.wall_time, value.value, columns[number_in(run, series)], source,
                value.is_float32});
  });
}

}  // namespace tfkeep::events

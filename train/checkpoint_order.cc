#include "train/checkpoint_order.h"

#include <fmt/core.h>
#include <tfkeep/checkpoint_reader.h>
#include <tfkeep/checkpoint_state.h>
#include <tfkeep/tensor_files.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <numeric>
#include <set>

#include "base/file.h"
#include "base/text.h"
#include "tensor_bundle/checkpoint_files.h"
#include "train/array_files.h"

namespace tfkeep {
namespace {

using Path = std::filesystem::path;
using Saved = std::vector<SavedCheckpoint>;
using Indices = std::vector<std::size_t>;

constexpr const char* ask_by_name = "name the checkpoints, oldest first";

struct Name {
  /// The name with "/" for each number, which the checkpoints of one run share.
  std::string pattern;
  /// Its whole numbers. One with a decimal point, as in "weights.02-0.35", is a metric.
  std::vector<std::int64_t> counts;
};

Name parse_name(const Path& path) {
  constexpr std::string_view digits = "0123456789";
  const std::string text = path.filename();
  Name name;
  for (std::size_t at = 0; at < text.size();) {
    const std::size_t start = std::min(text.find_first_of(digits, at), text.size());
    name.pattern.append(text, at, start - at);
    if (start == text.size()) break;
    name.pattern += '/';
    at = text.find_last_of(digits, text.find_first_not_of(".0123456789", start) - 1) + 1;
    if (std::count(text.data() + start, text.data() + at, '.') == 1) continue;
    for (const char* next = text.data() + start; next < text.data() + at; ++next)
      next = std::from_chars(next, text.data() + at, name.counts.emplace_back()).ptr;
  }
  return name;
}

/// The checkpoints that share each pattern.
std::map<std::string, Indices> runs_of(const Saved& saved) {
  std::map<std::string, Indices> runs;
  for (std::size_t index = 0; index < saved.size(); ++index)
    runs[parse_name(saved[index].path).pattern].push_back(index);
  return runs;
}

/// 1 if `left` is the greater, -1 if `right` is, and 0 if they are equal or one is absent.
template <class Value>
int compare(const std::optional<Value>& left, const std::optional<Value>& right) {
  return left && right ? (*left > *right ? 1 : 0) - (*left < *right ? 1 : 0) : 0;
}

using Counts = std::vector<std::int64_t>;

int sign_of(std::strong_ordering order) { return order == 0 ? 0 : order > 0 ? 1 : -1; }

/// Where a name has a date such as 11-30-2026 or 30-11-2026, the place of its year.
std::optional<std::size_t> place_of_trailing_year(const Counts& counts) {
  const auto is_within = [&](std::size_t at, int low, int high) {
    return counts[at] >= low && counts[at] <= high;
  };
  for (std::size_t at = 2; at < counts.size(); ++at) {
    if (is_within(at, 1970, 2099) && is_within(at - 1, 1, 31) && is_within(at - 2, 1, 31) &&
        !(at > 2 && is_within(at - 3, 1970, 2099)))
      return at;
  }
  return std::nullopt;
}

/// 1 if `left` counts further, -1 if `right` does, and 0 if neither does; nullopt if that depends
/// on whether the day or the month comes first.
std::optional<int> compare_counts(const Counts& of_left, const Counts& of_right) {
  const std::optional<std::size_t> year = place_of_trailing_year(of_left);
  if (!year || year != place_of_trailing_year(of_right)) return sign_of(of_left <=> of_right);
  Counts left = of_left;
  Counts right = of_right;
  const auto sign = [&] { return sign_of(left <=> right); };
  const std::size_t first = *year - 2;
  const auto swap_in_both = [&](std::size_t one, std::size_t other) {
    std::swap(left[one], left[other]);
    std::swap(right[one], right[other]);
  };
  const auto month_fits = [&] { return std::max(left[first + 1], right[first + 1]) <= 12; };
  // Each reading is put as year, month, day.
  swap_in_both(first, *year);
  std::set<int> readings;
  if (month_fits()) readings.insert(sign());
  swap_in_both(first + 1, *year);
  if (month_fits()) readings.insert(sign());
  if (readings.size() != 1) return std::nullopt;
  return *readings.begin();
}

class Order {
 public:
  explicit Order(const Saved& saved) : saved_(saved) {
    names_.reserve(saved.size());
    for (const SavedCheckpoint& one : saved) names_.push_back(parse_name(one.path));
  }

  /// 1 if `left` is known to be the newer, -1 if `right` is, and otherwise 0.
  [[nodiscard]] int compare_ages(std::size_t left, std::size_t right) const {
    if (const int by_step = compare(saved_[left].step, saved_[right].step)) return by_step;
    if (const int by_list = compare(saved_[left].place, saved_[right].place)) return by_list;
    const int by_clock = compare(saved_[left].time, saved_[right].time);
    if (names_[left].pattern != names_[right].pattern) return by_clock;
    const std::optional<int> by_name = compare_counts(names_[left].counts, names_[right].counts);
    return by_name ? std::clamp(by_clock + *by_name, -1, 1) : 0;
  }

  /// The newest `count` of `among`, oldest first; nullopt unless each is known to be newer than all
  /// before it.
  [[nodiscard]] std::optional<Indices> newest(const Indices& among, std::size_t count) const {
    Indices older(among.size());
    for (std::size_t left = 0; left < among.size(); ++left) {
      for (std::size_t right = 0; right < left; ++right) {
        if (const int newer = compare_ages(among[left], among[right]))
          ++older[newer > 0 ? left : right];
      }
    }
    std::map<std::size_t, std::size_t> by_older;
    for (std::size_t at = 0; at < among.size(); ++at) by_older[older[at]] = among[at];
    Indices ordered;
    for (std::size_t place = among.size() - count; place < among.size(); ++place) {
      if (!by_older.contains(place)) return std::nullopt;
      ordered.push_back(by_older[place]);
    }
    return ordered;
  }

  [[nodiscard]] Indices require_newest(const Indices& among, std::size_t count) const {
    if (auto ordered = newest(among, count)) return std::move(*ordered);
    const Path& example = saved_[among.back()].path;
    throw Error(ErrorCode::InvalidArgument, Location{folder_of(example)},
                fmt::format("the order of the checkpoints such as {} is not known: no stored step "
                            "gives it, and their names and times do not agree on one",
                            quote(example.filename().native())),
                ask_by_name);
  }

 private:
  const Saved& saved_;
  std::vector<Name> names_;
};

CheckpointState state_of(const Path& folder) {
  try {
    return get_checkpoint_state(folder).value_or(CheckpointState{});
  } catch (const Error& error) {
    if (error.code() != ErrorCode::Corrupt) throw;
    return {};
  }
}

/// Gives each checkpoint its time, and its place in the state file's list.
void add_times(Saved& saved, const CheckpointState& state) {
  std::map<Path, std::size_t> places;
  for (std::size_t place = 0; place < state.all.size(); ++place)
    places[state.all[place].prefix.lexically_normal()] = place;
  for (SavedCheckpoint& one : saved) {
    if (const auto found = places.find(one.path.lexically_normal()); found != places.end())
      one.place = found->second;
    const FileStatus status = file_system().status(main_file_of(one.path).value_or(one.path));
    if (status.kind != FileKind::Regular) continue;
    one.time = one.place ? state.all[*one.place].time.value_or(status.modified) : status.modified;
  }
}

/// Gives each checkpoint the number in its name, if just one counts its run.
void add_numbers(Saved& saved) {
  for (const auto& [pattern, run] : runs_of(saved)) {
    const std::vector<std::int64_t> first = parse_name(saved[run[0]].path).counts;
    std::set<std::size_t> counting;
    if (first.size() == 1) counting.insert(0);
    std::vector<std::vector<std::int64_t>> counts;
    for (const std::size_t index : run) {
      const auto& own = counts.emplace_back(parse_name(saved[index].path).counts);
      for (std::size_t at = 0; at < std::min(own.size(), first.size()); ++at) {
        if (own[at] != first[at]) counting.insert(at);
      }
    }
    for (std::size_t at = 0; at < run.size() && counting.size() == 1; ++at) {
      if (counts[at].size() == first.size()) saved[run[at]].number = counts[at][*counting.begin()];
    }
  }
}

std::optional<std::int64_t> step_if_readable(const Path& path) {
  try {
    return stored_step(*open_tensors(path));
  } catch (const Error& error) {
    if (error.code() == ErrorCode::Interrupted) throw;
    return std::nullopt;
  }
}

Indices all_of(const Saved& saved) {
  Indices all(saved.size());
  std::iota(all.begin(), all.end(), 0);
  return all;
}

/// The checkpoints of the folder's run, without the exports and averages that lie among them.
Indices the_run(const Path& folder, const Saved& saved) {
  std::map<std::string, Indices> runs = runs_of(saved);
  std::erase_if(runs, [](const auto& run) { return run.first.find('/') == std::string::npos; });
  if (runs.size() > 1) std::erase_if(runs, [](const auto& run) { return run.second.size() == 1; });
  if (runs.empty()) return all_of(saved);
  if (runs.size() == 1) return runs.begin()->second;
  if (const auto run = runs.find(parse_name(state_of(folder).latest).pattern); run != runs.end())
    return run->second;
  throw Error(ErrorCode::InvalidArgument, Location{folder},
              fmt::format("this folder holds several runs, such as those of {} and {}",
                          quote(saved[runs.begin()->second[0]].path.filename().native()),
                          quote(saved[runs.rbegin()->second[0]].path.filename().native())),
              ask_by_name);
}

}  // namespace

Saved saved_checkpoints(const Path& folder) {
  if (!is_folder(folder))
    throw Error(ErrorCode::NotFound, Location{folder}, "no such folder",
                "name the folder that holds the checkpoints");
  const CheckpointState state = state_of(folder);
  std::set<Path> paths;
  for (const Path& path : checkpoints_in(folder)) paths.insert(path);
  for (const Path& path : array_files_in(folder)) paths.insert(path);
  for (const auto& entry : state.all) paths.insert(entry.prefix);
  Saved saved;
  for (const Path& path : paths) saved.push_back({path});
  add_times(saved, state);
  add_numbers(saved);
  return saved;
}

Saved named_checkpoints(const std::vector<Path>& paths) {
  Saved saved;
  for (const Path& path : paths) saved.push_back({path});
  add_times(saved, paths.empty() ? CheckpointState{} : state_of(folder_of(paths[0])));
  add_numbers(saved);
  return saved;
}

Indices order_by_age(const Saved& saved) {
  const Order order(saved);
  if (auto ordered = order.newest(all_of(saved), saved.size())) return std::move(*ordered);
  Indices run_by_run;
  for (const auto& [pattern, run] : runs_of(saved))
    std::ranges::copy(order.require_newest(run, run.size()), std::back_inserter(run_by_run));
  return run_by_run;
}

const TensorSource& newest_of(const std::vector<std::shared_ptr<const TensorSource>>& sources) {
  std::vector<Path> paths;
  paths.reserve(sources.size());
  for (const auto& source : sources) paths.push_back(source->origin().path);
  const auto run_of = [](const Path& path) {
    return std::pair(path.parent_path(), parse_name(path).pattern);
  };
  const bool one_run = std::ranges::all_of(
      paths, [&](const Path& path) { return !path.empty() && run_of(path) == run_of(paths[0]); });
  Saved saved = one_run ? named_checkpoints(paths) : Saved(sources.size());
  for (std::size_t index = 0; index < saved.size(); ++index)
    saved[index].step = stored_step(*sources[index]);
  const Order order(saved);
  std::size_t newest = 0;
  for (std::size_t index = 1; index < saved.size(); ++index) {
    if (order.compare_ages(index, newest) >= 0) newest = index;
  }
  return *sources[newest];
}

Saved checkpoints_by_age(const Path& folder) {
  Saved saved = saved_checkpoints(folder);
  for (SavedCheckpoint& one : saved) one.step = step_if_readable(one.path);
  Saved ordered;
  for (const std::size_t index : order_by_age(saved)) ordered.push_back(saved[index]);
  return ordered;
}

std::vector<Path> last_checkpoints(const Path& folder, std::size_t count) {
  Saved saved = saved_checkpoints(folder);
  std::erase_if(saved, [](const SavedCheckpoint& one) { return !one.time; });
  const Indices run = the_run(folder, saved);
  if (run.size() < count) {
    throw Error(ErrorCode::NotFound, Location{folder},
                "this folder holds only " + counted(run.size(), "checkpoint"), "ask for fewer");
  }
  for (SavedCheckpoint& one : saved) one.step = step_if_readable(one.path);
  std::vector<Path> paths;
  const Indices last = Order(saved).require_newest(run, count);
  for (const std::size_t index : last) paths.push_back(saved[index].path);
  // What was trained further than the run is no export of it.
  for (const SavedCheckpoint& one : saved) {
    if (last.empty() || compare(one.step, saved[last.back()].step) <= 0) continue;
    throw Error(ErrorCode::InvalidArgument, Location{folder},
                fmt::format("{} has a higher step than the run's checkpoints, but another name",
                            quote(one.path.filename().native())),
                ask_by_name);
  }
  return paths;
}

}  // namespace tfkeep

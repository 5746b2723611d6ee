#include "checkpoints/open/checkpoint_order.h"

#include <fmt/core.h>
#include <tfkeep/checkpoint_reader.h>
#include <tfkeep/checkpoint_state.h>
#include <tfkeep/tensor_files.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <map>
#include <numeric>
#include <set>

#include "base/text.h"
#include "formats/arrays/safetensors.h"
#include "formats/resolver/tensor_sets.h"
#include "storage/store.h"
#include "tensor_bundle/bundle/checkpoint_files.h"

namespace tfkeep {
using namespace checkpoints;

namespace {

using Saved = std::vector<SavedCheckpoint>;
using Indices = std::vector<std::size_t>;
using Counts = std::vector<std::int64_t>;

constexpr const char* ask_by_name = "name the checkpoints, oldest first";

struct Name {
  /// The name with "/" for each number, which the checkpoints of one run share.
  std::string pattern;
  /// Its whole numbers. One with a decimal point, as in "weights.02-0.35", is a metric.
  Counts counts;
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

/// A name's counts in order of importance, if a date such as 01-02-2027 has its day first and if it
/// has its month first. A reading that gives no date is absent.
using Readings = std::array<std::optional<Counts>, 2>;

Readings readings_of(const Counts& counts) {
  const auto year =
      std::ranges::find_if(counts, [](auto count) { return count >= 1970 && count <= 2099; });
  const auto is_day = [](std::int64_t count) { return count >= 1 && count <= 31; };
  if (year == counts.end() || year - counts.begin() < 2 || !is_day(year[-2]) || !is_day(year[-1]))
    return {counts, counts};
  const auto reading = [&](std::int64_t month, std::int64_t day) -> std::optional<Counts> {
    if (month > 12) return std::nullopt;
    Counts ordered = counts;
    std::ranges::copy(std::array{*year, month, day}, ordered.begin() + (year - counts.begin() - 2));
    return ordered;
  };
  return {reading(year[-1], year[-2]), reading(year[-2], year[-1])};
}

class Order {
 public:
  explicit Order(const Saved& saved) : saved_(saved) {
    for (const SavedCheckpoint& one : saved) {
      Name name = parse_name(one.path);
      patterns_.push_back(std::move(name.pattern));
      readings_.push_back(readings_of(name.counts));
    }
  }

  /// 1 if `left` is known to be the newer, -1 if `right` is, and otherwise 0.
  [[nodiscard]] int compare_ages(std::size_t left, std::size_t right) const {
    if (const int by_step = compare(saved_[left].step, saved_[right].step)) return by_step;
    if (const int by_list = compare(saved_[left].place, saved_[right].place)) return by_list;
    const int by_clock = compare(saved_[left].time, saved_[right].time);
    if (patterns_[left] != patterns_[right]) return by_clock;
    const int by_day_first = compare(readings_[left][0], readings_[right][0]);
    const int by_month_first = compare(readings_[left][1], readings_[right][1]);
    const auto [least, most] = std::minmax({by_clock, by_day_first, by_month_first});
    return std::clamp(least + most, -1, 1);  // 0 if they disagree.
  }

  /// The newest `count` of `among`, oldest first; nullopt unless each is known to be newer than all
  /// before it.
  [[nodiscard]] std::optional<Indices> newest(Indices among, std::size_t count) const {
    const auto is_older = [&](std::size_t left, std::size_t right) {
      return compare_ages(left, right) < 0;
    };
    auto ordered = among.end();
    for (; count > 0; --count) {
      const auto found = std::max_element(among.begin(), ordered, is_older);
      std::iter_swap(found, --ordered);
      if (!std::all_of(among.begin(), ordered,
                       [&](std::size_t other) { return is_older(other, *ordered); }))
        return std::nullopt;
    }
    return Indices(ordered, among.end());
  }

  [[nodiscard]] Indices require_newest(const Indices& among, std::size_t count) const {
    if (auto ordered = newest(among, count)) return std::move(*ordered);
    const Path& example = saved_[among.back()].path;
    throw Error(ErrorCode::InvalidArgument, Location{storage::folder_of(example)},
                fmt::format("the order of the checkpoints such as {} is not known: no stored step "
                            "gives it, and their names and times do not agree on one",
                            quote(example.filename().native())),
                ask_by_name);
  }

 private:
  const Saved& saved_;
  std::vector<std::string> patterns_;
  std::vector<Readings> readings_;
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
    const storage::FileStatus status =
        storage::status_of(tensor_bundle::main_file_of(one.path).value_or(one.path));
    if (status.kind != storage::FileKind::Regular) continue;
    one.time = one.place ? state.all[*one.place].time.value_or(status.modified) : status.modified;
  }
}

/// Gives each checkpoint the number in its name, if just one counts its run.
void add_numbers(Saved& saved) {
  for (const auto& [pattern, run] : runs_of(saved)) {
    const Counts first = parse_name(saved[run[0]].path).counts;
    std::set<std::size_t> counting;
    if (first.size() == 1) counting.insert(0);
    std::vector<Counts> counts;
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
    // No index lists a file that saved_checkpoints() gives, so the folder need not be read again.
    const bool is_alone =
        path.extension() == ".safetensors" && !storage::ShardName::parse(path.filename().native());
    return stored_step(*(is_alone ? formats::open_safetensors({path}) : open_tensors(path)));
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

/// Whether a name says that it was made from the run of `member`, as "best-fp16" does. "m_3_best"
/// does not: it counts as "m_2" does.
bool is_named_as_export(const Path& path, const Path& member) {
  constexpr std::string_view words[] = {"best", "export", "ema", "avg", "average", "mean"};
  const std::string own = parse_name(path).pattern;
  const std::string run = parse_name(member).pattern;
  const auto has = [](std::string_view name, std::string_view part) {
    return name.find(part) != std::string_view::npos;
  };
  const std::string counter = run.substr(0, run.find('/')) + '/';
  return !has(own, counter) &&
         std::ranges::any_of(words, [&](auto word) { return has(own, word) && !has(run, word); });
}

/// Whether two files may hold the same model. One that is damaged may.
bool have_common_tensor(const Path& one, const Path& other) {
  try {
    const auto ours = open_tensors(one);
    const auto theirs = open_tensors(other);
    return std::ranges::any_of(ours->tensors(), [&](const TensorInfo& tensor) {
      return theirs->find(tensor.name) != nullptr;
    });
  } catch (const Error& error) {
    if (error.code() == ErrorCode::Interrupted) throw;
    return true;
  }
}

/// Whether `other`, which is not named like the `run`, may belong among its `last` ones.
bool may_be_among(const Indices& last, const Indices& run, std::size_t other, const Saved& saved,
                  const Order& order) {
  const SavedCheckpoint& newest = saved[last.back()];
  const SavedCheckpoint& outsider = saved[other];
  if (compare(outsider.step, newest.step) > 0) return true;
  const auto has_its_step = [&](std::size_t at) { return saved[at].step == outsider.step; };
  const bool is_copy = outsider.step && std::ranges::count_if(run, has_its_step) == 1;
  const bool is_unlisted = newest.place && !outsider.place;
  return !is_copy && !is_unlisted && !is_named_as_export(outsider.path, newest.path) &&
         order.compare_ages(other, last.front()) >= 0 &&
         have_common_tensor(outsider.path, newest.path);
}

}  // namespace

Saved saved_checkpoints(const Path& folder) {
  if (!storage::is_folder(folder)) {
    storage::throw_if_denied(folder);
    throw Error(ErrorCode::NotFound, Location{folder}, "no such folder",
                "name the folder that holds the checkpoints");
  }
  const CheckpointState state = state_of(folder);
  std::set<Path> paths;
  for (const Path& path : checkpoints_in(folder)) paths.insert(path);
  for (const Path& path : formats::array_checkpoints_in(folder)) paths.insert(path);
  for (const auto& entry : state.all) paths.insert(entry.prefix);
  Saved saved;
  for (const Path& path : paths) saved.push_back({path});
  add_times(saved, state);
  add_numbers(saved);
  return saved;
}

Saved checkpoints::named_checkpoints(const std::vector<Path>& paths) {
  Saved saved;
  for (const Path& path : paths) saved.push_back({path});
  add_times(saved, paths.empty() ? CheckpointState{} : state_of(storage::folder_of(paths[0])));
  add_numbers(saved);
  return saved;
}

Indices checkpoints::order_by_age(const Saved& saved) {
  const Order order(saved);
  if (auto ordered = order.newest(all_of(saved), saved.size())) return std::move(*ordered);
  // "m_500k", "m_1M" and "m_final" may be one run, whose order must not be left to the alphabet.
  std::map<std::string, Indices> by_first_word;
  for (std::size_t index = 0; index < saved.size(); ++index) {
    const std::string pattern = parse_name(saved[index].path).pattern;
    by_first_word[pattern.substr(0, pattern.find_first_of("/-_. "))].push_back(index);
  }
  Indices run_by_run;
  for (const auto& [word, run] : by_first_word)
    std::ranges::copy(order.require_newest(run, run.size()), std::back_inserter(run_by_run));
  return run_by_run;
}

const TensorSource& checkpoints::newest_of(
    const std::vector<std::shared_ptr<const TensorSource>>& sources) {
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
  const Order order(saved);
  const Indices last = order.require_newest(run, count);
  for (std::size_t other = 0; other < saved.size() && !last.empty(); ++other) {
    if (std::ranges::binary_search(run, other) || !may_be_among(last, run, other, saved, order))
      continue;
    throw Error(ErrorCode::InvalidArgument, Location{folder},
                fmt::format("{} may be among the newest checkpoints, but is not named like {}",
                            quote(saved[other].path.filename().native()),
                            quote(saved[last.back()].path.filename().native())),
                ask_by_name);
  }
  std::vector<Path> paths;
  for (const std::size_t index : last) paths.push_back(saved[index].path);
  return paths;
}

}  // namespace tfkeep

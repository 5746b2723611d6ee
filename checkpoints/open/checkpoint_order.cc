#include "checkpoints/open/checkpoint_order.h"

#include <fmt/core.h>
#include <tfkeep/checkpoint_reader.h>
#include <tfkeep/checkpoint_state.h>
#include <tfkeep/tensor_files.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "base/failed_request.h"
#include "base/text.h"
#include "checkpoints/open/checkpoint_names.h"
#include "formats/resolver/entries.h"
#include "formats/resolver/model_folder.h"
#include "formats/resolver/tensor_sets.h"
#include "storage/store.h"
#include "tensor_bundle/bundle/checkpoint_files.h"
#include "tensor_bundle/bundle/saved_model.h"

namespace tfkeep {
using namespace checkpoints;

namespace {

using Saved = std::vector<SavedCheckpoint>;
using Indices = std::vector<std::size_t>;

constexpr const char* ask_by_name = "name the checkpoints, oldest first";

/// The checkpoints that share each pattern.
std::map<std::string, Indices> runs_of(const Saved& saved) {
  std::map<std::string, Indices> runs;
  for (std::size_t index = 0; index < saved.size(); ++index)
    runs[parse_name(saved[index].name).pattern].push_back(index);
  return runs;
}

/// 1 if `left` is the greater, -1 if `right` is, and 0 if they are equal or one is absent.
template <class Value>
int compare(const std::optional<Value>& left, const std::optional<Value>& right) {
  return left && right ? (*left > *right ? 1 : 0) - (*left < *right ? 1 : 0) : 0;
}

/// What those of the comparisons say that say anything; 0 if they disagree.
int agreed(std::initializer_list<int> comparisons) {
  const auto [least, most] = std::minmax(comparisons);
  return std::clamp(least + most, -1, 1);
}

class Order {
 public:
  explicit Order(const Saved& saved) : saved_(saved) {
    for (const SavedCheckpoint& one : saved) {
      patterns_.push_back(parse_name(one.name).pattern);
      readings_.push_back(readings_of(one.name));
    }
    // Digits are a date only if they are one throughout their run.
    for (const auto& [pattern, run] : runs_of(saved)) {
      for (const std::size_t way : {1UL, 2UL}) {
        if (std::ranges::all_of(run, [&](auto at) { return readings_[at][way].has_value(); }))
          continue;
        for (const std::size_t at : run) readings_[at][way].reset();
      }
    }
  }

  /// 1 if `left` is known to be the newer, -1 if `right` is, and otherwise 0.
  [[nodiscard]] int compare_ages(std::size_t left, std::size_t right) const {
    const auto by = [&](auto field) { return compare(saved_[left].*field, saved_[right].*field); };
    const int by_step = by(&SavedCheckpoint::step);
    if (const int by_list = by(&SavedCheckpoint::place)) return agreed({by_step, by_list});
    const int by_clock = by(&SavedCheckpoint::time);
    if (patterns_[left] != patterns_[right]) return by_step != 0 ? by_step : by_clock;
    const auto by_reading = [&](std::size_t way) {
      return compare(readings_[left][way], readings_[right][way]);
    };
    const int by_rest = agreed({by_clock, by_reading(0), by_reading(1), by_reading(2)});
    if (by_step == 0) return by_rest;
    // A step starts again with a new optimizer, which the run's counter or all the rest shows.
    const bool is_date = readings_[left][1] || readings_[left][2];
    return agreed({by_step, by_rest, is_date ? 0 : by(&SavedCheckpoint::number)});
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
    const SavedCheckpoint& example = saved_[among.back()];
    throw Error(ErrorCode::InvalidArgument, Location{storage::folder_of(example.path)},
                fmt::format("the order of the checkpoints such as {} is not known: their stored "
                            "steps, names and times do not agree on one",
                            quote(example.name)),
                ask_by_name);
  }

 private:
  const Saved& saved_;
  std::vector<std::string> patterns_;
  std::vector<NameReadings> readings_;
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
    const Counts first = parse_name(saved[run[0]].name).counts;
    std::set<std::size_t> counting;
    if (first.size() == 1) counting.insert(0);
    std::vector<Counts> counts;
    for (const std::size_t index : run) {
      const auto& own = counts.emplace_back(parse_name(saved[index].name).counts);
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
    return stored_step(*(is_alone
                             ? formats::open_tensor_file(path, formats::FormatKind::Safetensors)
                             : open_tensors(path)));
  } catch (const Error& error) {
    if (error.code() == ErrorCode::Interrupted || is_failed_request(error)) throw;
    return std::nullopt;
  }
}

void add_steps(Saved& saved, const Path& folder) {
  storage::read_side_by_side(folder, saved.size(), [&](std::size_t index) {
    saved[index].step = step_if_readable(saved[index].path);
  });
}

/// A model folder stands for its standard weights, whatever lies beside them.
void keep_model_weights(Saved& inside) {
  if (inside.size() < 2) return;
  std::vector<Path> paths;
  for (const SavedCheckpoint& one : inside) paths.push_back(one.path);
  if (const std::optional<Path> weights = formats::model_weights_among(paths))
    std::erase_if(inside, [&](const SavedCheckpoint& one) { return one.path != *weights; });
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
  if (const auto run = runs.find(parse_name(state_of(folder).latest.filename()).pattern);
      run != runs.end())
    return run->second;
  throw Error(ErrorCode::InvalidArgument, Location{folder},
              fmt::format("this folder holds several runs, such as those of {} and {}",
                          quote(saved[runs.begin()->second[0]].name),
                          quote(saved[runs.rbegin()->second[0]].name)),
              ask_by_name);
}

/// Whether a name says that it was made from the run of `member`, as "best-fp16" does. "m_3_best"
/// does not: it counts as "m_2" does.
bool is_named_as_export(const std::string& name, const std::string& member) {
  constexpr std::string_view words[] = {"best", "export", "ema", "avg", "average", "mean"};
  const std::string own = parse_name(name).pattern;
  const std::string run = parse_name(member).pattern;
  const auto has = [](std::string_view text, std::string_view part) {
    return text.find(part) != std::string_view::npos;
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
    if (error.code() == ErrorCode::Interrupted || is_failed_request(error)) throw;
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
  // A trainer ends by saving its last or its best model again, beside the checkpoints' folders.
  const bool is_result = Path(newest.name).has_parent_path() &&
                         !Path(outsider.name).has_parent_path() &&
                         !formats::written_weights_name(outsider.path).empty();
  return !is_copy && !is_unlisted && !is_result &&
         !is_named_as_export(outsider.name, newest.name) &&
         order.compare_ages(other, last.front()) >= 0 &&
         have_common_tensor(outsider.path, newest.path);
}

/// In some locale: they differ in whether "m-1.npz" comes before "m-10.npz".
bool may_be_alphabetical(const Saved& saved) {
  return std::ranges::adjacent_find(saved, [](const auto& first, const auto& second) {
           const std::string& left = first.path;
           const std::string& right = second.path;
           const auto [one, other] = std::ranges::mismatch(left, right);
           return one != left.end() && other != right.end() && is_digit(*one) && is_digit(*other) &&
                  *one > *other;
         }) == saved.end();
}

/// A copy's times follow the alphabet, as a shell does. So where only they speak for the last
/// `count` being named in their order, nobody has chosen it. For a run whose order is not known.
std::optional<Error> refusal_of_shell_order(Saved saved, std::size_t count) {
  if (!may_be_alphabetical(saved)) return std::nullopt;
  const Indices as_named = all_of(saved);
  for (SavedCheckpoint& one : saved) one.time.reset();
  const std::optional<Indices> by_name = Order(saved).newest(as_named, count);
  if (!by_name || std::ranges::equal(*by_name, std::span(as_named).last(count)))
    return std::nullopt;
  return Error(ErrorCode::InvalidArgument, Location{storage::folder_of(saved[0].path)},
               "the checkpoints are named in the order of the alphabet and not of their numbers, "
               "and their times may be a copy's",
               "name them oldest first, as `ls -v` lists them; or if they are, rename the later "
               "ones to count on");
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
  for (const Path& path : paths) saved.push_back({.path = path, .name = path.filename()});
  add_times(saved, state);
  add_numbers(saved);
  return saved;
}

Saved checkpoints::run_checkpoints(const Path& folder) {
  Saved saved = saved_checkpoints(folder);
  const std::size_t own = saved.size();
  if (runs_of(saved).size() < own ||
      std::ranges::any_of(saved, [](auto& one) { return one.place.has_value(); }))
    return saved;
  bool are_numbered = false;
  std::set<std::string> patterns;
  std::map<std::string, std::size_t> crowded;
  for (const std::string& name : storage::names_in(folder)) {
    if (formats::is_tool_folder(name) || !storage::is_folder(folder / name)) continue;
    const bool is_model = tensor_bundle::is_saved_model(folder / name);
    Saved inner = saved_checkpoints(is_model ? folder / name / "variables" : folder / name);
    keep_model_weights(inner);
    if (inner.size() > 1) crowded.emplace(name, inner.size());
    if (inner.size() != 1) continue;
    patterns.insert(parse_name(name).pattern);
    are_numbered |= std::ranges::any_of(name, is_digit);
    saved.push_back(
        {.path = inner[0].path, .time = inner[0].time, .name = Path(name) / inner[0].name});
  }
  for (const auto& [name, count] : crowded) {
    if (own != 0 && !patterns.contains(parse_name(name).pattern)) continue;
    throw Error(
        ErrorCode::InvalidArgument, Location{folder},
        fmt::format("the checkpoints are in subfolders, and {} holds {}", quote(name), count),
        "name the folder of one run, or the checkpoints, oldest first");
  }
  if (own != 0 && !are_numbered) saved.resize(own);
  add_numbers(saved);
  return saved;
}

Saved checkpoints::named_checkpoints(const std::vector<Path>& paths) {
  if (paths.empty()) return {};
  Path common = paths[0].parent_path();
  for (const Path& path : paths) {
    while (std::mismatch(common.begin(), common.end(), path.begin(), path.end()).first !=
           common.end())
      common = common.has_relative_path() ? common.parent_path() : Path();
  }
  Saved saved;
  for (const Path& path : paths)
    saved.push_back(
        {.path = path, .name = common.empty() ? path : path.lexically_relative(common)});
  add_times(saved, state_of(storage::folder_of(paths[0])));
  add_numbers(saved);
  return saved;
}

Indices checkpoints::order_of_named(const Saved& saved) {
  Indices as_named = all_of(saved);
  if (runs_of(saved).size() != 1) return as_named;
  if (auto known = Order(saved).newest(as_named, saved.size())) return std::move(*known);
  if (const auto refusal = refusal_of_shell_order(saved, saved.size())) throw Error(*refusal);
  return as_named;
}

Indices checkpoints::order_by_age(const Saved& saved) {
  const Order order(saved);
  if (auto ordered = order.newest(all_of(saved), saved.size())) return std::move(*ordered);
  // "m_500k", "m_1M" and "m_final" may be one run, whose order must not be left to the alphabet.
  std::map<std::string, Indices> by_first_word;
  for (std::size_t index = 0; index < saved.size(); ++index) {
    const std::string pattern = parse_name(saved[index].name).pattern;
    by_first_word[pattern.substr(0, pattern.find_first_of("/-_. "))].push_back(index);
  }
  Indices run_by_run;
  for (const auto& [word, run] : by_first_word)
    std::ranges::copy(order.require_newest(run, run.size()), std::back_inserter(run_by_run));
  return run_by_run;
}

Newest checkpoints::newest_of(const std::vector<std::shared_ptr<const TensorSource>>& sources) {
  std::vector<Path> paths;
  paths.reserve(sources.size());
  for (const auto& source : sources) paths.push_back(source->origin().path);
  Saved saved = std::ranges::any_of(paths, &Path::empty) ? Saved() : named_checkpoints(paths);
  if (runs_of(saved).size() != 1) saved = Saved(sources.size());
  for (std::size_t index = 0; index < saved.size(); ++index)
    saved[index].step = stored_step(*sources[index]);
  const Order order(saved);
  std::size_t newest = 0;
  for (std::size_t index = 1; index < saved.size(); ++index) {
    if (order.compare_ages(index, newest) >= 0) newest = index;
  }
  const bool is_known = order.newest(all_of(saved), 1).has_value();
  return {sources[newest].get(), is_known ? std::nullopt : refusal_of_shell_order(saved, 1)};
}

Saved checkpoints_by_age(const Path& folder) {
  Saved saved = run_checkpoints(folder);
  add_steps(saved, folder);
  Saved ordered;
  for (const std::size_t index : order_by_age(saved)) ordered.push_back(saved[index]);
  return ordered;
}

std::vector<Path> last_checkpoints(const Path& folder, std::size_t count) {
  return last_of_run(folder, count, Outsiders::Refuse);
}

std::vector<Path> checkpoints::last_of_run(const Path& folder, std::size_t count,
                                           Outsiders outsiders) {
  Saved saved = run_checkpoints(folder);
  std::erase_if(saved, [](const SavedCheckpoint& one) { return !one.time; });
  const Indices run = the_run(folder, saved);
  if (run.size() < count) {
    throw Error(ErrorCode::NotFound, Location{folder},
                "this folder holds only " + counted(run.size(), "checkpoint"), "ask for fewer");
  }
  add_steps(saved, folder);
  const Order order(saved);
  const Indices last = order.require_newest(run, count);
  for (std::size_t other = 0;
       other < saved.size() && !last.empty() && outsiders == Outsiders::Refuse; ++other) {
    if (std::ranges::binary_search(run, other) || !may_be_among(last, run, other, saved, order))
      continue;
    throw Error(ErrorCode::InvalidArgument, Location{folder},
                fmt::format("{} may be among the newest checkpoints, but is not named like {}",
                            quote(saved[other].name), quote(saved[last.back()].name)),
                ask_by_name);
  }
  std::vector<Path> paths;
  for (const std::size_t index : last) {
    const SavedCheckpoint& newest = saved[last.back()];
    if (model_numbers(saved[index].name) != model_numbers(newest.name)) {
      throw Error(ErrorCode::InvalidArgument, Location{folder},
                  fmt::format("{} and {} are named as checkpoints of different models",
                              quote(saved[index].name), quote(newest.name)),
                  ask_by_name);
    }
    paths.push_back(saved[index].path);
  }
  return paths;
}

}  // namespace tfkeep

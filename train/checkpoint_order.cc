// In which order a folder's checkpoints were saved.

#include <tfkeep/checkpoint_analysis.h>
#include <tfkeep/checkpoint_reader.h>
#include <tfkeep/checkpoint_state.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <tuple>

#include "base/file.h"
#include "base/text.h"
#include "tensor_bundle/checkpoint_files.h"
#include "train/array_files.h"

namespace tfkeep {
namespace {

using Path = std::filesystem::path;

std::optional<std::int64_t> number_in(const Path& path) {
  constexpr std::string_view digits = "0123456789";
  std::string name = path.filename();
  name = name.substr(0, name.find("-?"));
  const std::size_t last = name.find_last_of(digits);
  if (last == std::string::npos) return std::nullopt;
  const std::size_t first = name.find_last_not_of(digits, last) + 1;
  // The digits after a point, as in "weights.02-0.35", are a metric's.
  if (first > 1 && name[first - 1] == '.' && digits.find(name[first - 2]) != std::string_view::npos)
    return std::nullopt;
  std::int64_t number = 0;
  if (std::from_chars(&name[first], name.data() + last + 1, number).ec != std::errc{})
    return std::nullopt;
  return number;
}

CheckpointState state_of(const Path& folder) {
  if (!is_folder(folder))
    throw Error(ErrorCode::NotFound, Location{folder}, "no such folder",
                "name the folder that holds the checkpoints");
  try {
    return get_checkpoint_state(folder).value_or(CheckpointState{});
  } catch (const Error& error) {
    if (error.code() != ErrorCode::Corrupt) throw;
    return {};
  }
}

std::string without_digits(const Path& path) {
  std::string name = path.filename();
  std::erase_if(name, [](char letter) { return letter >= '0' && letter <= '9'; });
  return name;
}

/// The commonest name among `saved`, but for its digits. What the state file lists counts most.
std::string stem_of_the_run(const CheckpointState& state,
                            const std::vector<SavedCheckpoint>& saved) {
  std::map<std::string, std::pair<std::size_t, std::size_t>> uses;
  for (const SavedCheckpoint& one : saved) ++uses[without_digits(one.path)].second;
  for (const auto& entry : state.all) {
    if (const auto found = uses.find(without_digits(entry.prefix)); found != uses.end())
      ++found->second.first;
  }
  return std::ranges::max_element(uses, {}, [](const auto& stem) { return stem.second; })->first;
}

std::vector<SavedCheckpoint> by_age(const Path& folder, const CheckpointState& state) {
  std::map<Path, std::optional<double>> times;
  for (const Path& path : checkpoints_in(folder)) times[path];
  for (const Path& path : array_files_in(folder)) times[path];
  for (const auto& [prefix, time] : state.all) times[prefix] = time;
  std::vector<SavedCheckpoint> saved;
  for (const auto& [path, time] : times) {
    const FileStatus status = file_system().status(main_file_of(path).value_or(path));
    saved.push_back({path,
                     status.kind == FileKind::Regular ? time.value_or(status.modified)
                                                      : std::optional<double>(),
                     number_in(path)});
  }
  std::ranges::stable_sort(saved, {}, [](const SavedCheckpoint& one) {
    return std::tuple(!one.number, one.number, one.time);
  });

  // Among those that it lists the state file knows better: a restarted run may count from 1 again.
  std::map<Path, SavedCheckpoint> listed;
  for (const auto& entry : state.all) listed[entry.prefix];
  for (const SavedCheckpoint& one : saved) {
    if (listed.contains(one.path)) listed[one.path] = one;
  }
  auto next = state.all.begin();
  for (SavedCheckpoint& one : saved) {
    if (listed.contains(one.path)) one = listed[(next++)->prefix];
  }
  return saved;
}

}  // namespace

std::vector<SavedCheckpoint> checkpoints_by_age(const Path& folder) {
  return by_age(folder, state_of(folder));
}

std::vector<Path> last_checkpoints(const Path& folder, std::size_t count) {
  const CheckpointState state = state_of(folder);
  std::vector<SavedCheckpoint> saved = by_age(folder, state);
  std::erase_if(saved, [](const SavedCheckpoint& one) { return !one.time; });
  // An export or an earlier average that was saved among them is not a step of the run.
  const auto has_number = [](const SavedCheckpoint& one) { return one.number.has_value(); };
  if (std::ranges::any_of(saved, has_number)) {
    std::erase_if(saved, std::not_fn(has_number));
    const std::string run = stem_of_the_run(state, saved);
    std::erase_if(saved,
                  [&](const SavedCheckpoint& one) { return without_digits(one.path) != run; });
  }
  if (saved.size() < count) {
    throw Error(ErrorCode::NotFound, Location{folder},
                "this folder holds only " + counted(saved.size(), "checkpoint"), "ask for fewer");
  }
  std::vector<Path> paths;
  for (const SavedCheckpoint& one : std::span(saved).last(count)) paths.push_back(one.path);
  return paths;
}

}  // namespace tfkeep

#include "storage/local/leftovers.h"

#include <tfkeep/runtime.h>

#include <chrono>
#include <map>
#include <mutex>

#include "storage/local/journal.h"

namespace tfkeep::storage {
namespace {

/// Another writer's litter must not fail this one.
template <class Action>
void if_possible(Action action) {
  try {
    action();
  } catch (const Error& error) {
    if (error.code() == ErrorCode::Interrupted) throw;
  }
}

/// The folder's names, or none if they are many and were listed lately: listing them for each of
/// many small outputs would take quadratic time.
std::vector<std::string> names_unless_costly(const Path& folder) {
  using Clock = std::chrono::steady_clock;
  constexpr std::size_t many = 500;
  static auto& listed = *new std::map<Path, Clock::time_point>;
  static std::mutex mutex;  // Only tried, since a forked child may have inherited it locked.

  if (!is_folder(folder)) return {};
  if (const std::unique_lock lock(mutex, std::try_to_lock); lock) {
    const auto found = listed.find(folder);
    if (found != listed.end() && Clock::now() - found->second < std::chrono::minutes(1)) return {};
  }
  std::vector<std::string> names = disk().list(folder);
  if (const std::unique_lock lock(mutex, std::try_to_lock); lock && names.size() > many)
    listed[folder] = Clock::now();
  return names;
}

}  // namespace

void clear_leftovers(const FolderLock& lock, const Path& own) {
  for (const std::string& name : disk().list(lock.folder())) {
    if (!is_temporary_name(name) || name == own.filename()) continue;
    const Path path = lock.folder() / name;
    bool is_settling = false;
    try {
      Claim::clear_if_dead(path, [&] {
        is_settling = true;
        const bool is_still_there = settle_set(path);
        is_settling = false;
        return is_still_there;
      });
    } catch (const Error& error) {
      if (error.code() == ErrorCode::Interrupted) throw;
      if (is_settling) throw error.at({lock.folder()});
    }
  }
}

std::vector<std::string> clear_leftovers_cheaply(const Path& folder, KilledCommits commits) {
  std::vector<std::string> names;
  if_possible([&] {
    bool found_a_set = false;
    names = names_unless_costly(folder);
    for (const std::string& name : names) {
      if (!is_temporary_name(name)) continue;
      if_possible([&] {
        Claim::clear_if_dead(folder / name, [&] {
          const bool is_a_set = has_unsettled_set(folder / name);
          found_a_set = found_a_set || is_a_set;
          return !is_a_set;
        });
      });
    }
    if (!found_a_set || commits == KilledCommits::Leave) return;
    if (const auto lock = FolderLock::if_free(folder)) clear_leftovers(*lock);
    names = disk().list(folder);
  });
  std::erase_if(names, is_temporary_name);
  return names;
}

}  // namespace tfkeep::storage

#include "storage/bucket/commit_turn.h"

#include <fnmatch.h>

#include <algorithm>
#include <ctime>
#include <thread>

#include "base/clock.h"
#include "base/notes.h"
#include "base/threads/look.h"
#include "storage/bucket/address.h"
#include "storage/bucket/folder_update.h"
#include "storage/bucket/listings.h"
#include "storage/bucket/requests.h"
#include "storage/bucket/upload.h"
#include "storage/shard_names.h"

namespace tfkeep::storage {
namespace {

constexpr int renewals_in_patience = 6;

/// Unlike the steady clock, it goes on while the machine sleeps.
std::chrono::duration<double> time_since_boot() {
  timespec now{};
  clock_gettime(CLOCK_BOOTTIME, &now);
  return std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec);
}

std::string name_of_turn(const Destination& destination) {
  const std::string output = destination.path.filename();
  if (destination.has_index) return std::string(turn_prefix) + output;
  const bool is_folder = destination.form == Destination::Form::Folder;
  return std::string(unfinished_prefix) + (is_folder ? "" : without_shard_numbers(output));
}

/// Waits while a turn is held. Returns its version if its holder has stopped, and "" once it is
/// free.
std::string await_holder(const ObjectName& turn, const Path& output) {
  using Clock = std::chrono::steady_clock;
  // The clocks differ by less than this, or no request would be accepted.
  constexpr double surely_over = 20 * 60;
  Service& service = service_of(turn);
  const Clock::time_point start = Clock::now();
  Clock::time_point last_change = start;
  std::string version;
  for (bool has_said = false;;) {
    const Clock::time_point asked = Clock::now();
    const std::optional<ObjectInfo> info = service.head(turn);
    if (!info) return "";
    if (std::exchange(version, info->version) != info->version) last_change = Clock::now();
    const double age = info->modified != 0 ? unix_seconds_now() - info->modified : 0;
    if (asked - last_change > service.patience() || age > surely_over + service.patience().count())
      return version;
    const bool is_long = asked - start > std::chrono::seconds(2);
    if (is_long && !std::exchange(has_said, true))
      send_note(output, "waiting to see whether another writer is still at work here");
    for (int nap = 0; nap < (is_long ? 50 : 5); ++nap) {
      throw_if_stopped();
      std::this_thread::sleep_for(longest_nap);
    }
  }
}

/// "data.tfrecord" has files such as "data-train.tfrecord" and "data.tfrecord-00000-of-00002".
bool may_belong_to(std::string_view output, std::string_view file) {
  const std::string_view stem = output.substr(0, output.find('.'));
  return file.starts_with(stem) &&
         (file.size() == stem.size() || file[stem.size()] == '.' || file[stem.size()] == '-');
}

/// The name of a turn at the whole folder, or at some file that `pattern` matches; or "".
std::string turn_among(const Listings::Entries& entries, const std::string& pattern) {
  for (auto turn = entries.lower_bound(std::string(unfinished_prefix));
       turn != entries.end() && turn->first.starts_with(unfinished_prefix); ++turn) {
    const std::string output = turn->first.substr(unfinished_prefix.size());
    if (output.empty()) return turn->first;
    for (const auto& [name, info] : entries) {
      if (!is_own_object(name) && may_belong_to(output, name) &&
          fnmatch(pattern.c_str(), name.c_str(), 0) == 0)
        return turn->first;
    }
  }
  return {};
}

}  // namespace

CommitTurn::CommitTurn(const Path& folder, const Destination& destination)
    : output_(destination.path),
      warns_readers_(!destination.has_index),
      path_(folder / name_of_turn(destination)),
      name_(object_name_of(path_)),
      labels_{random_id()},
      patience_(service_of(name_).patience()) {
  naming_the_file(output_, [&] {
    std::string stopped;
    while (!put_over(stopped)) stopped = await_holder(name_, output_);
    was_unfinished_ = !stopped.empty();
  });
  renewing_ = in_background([this, stop = stop_.get_future().share()] {
    while (stop.wait_for(patience_ / renewals_in_patience) != std::future_status::ready)
      tidy([&] { renew_if_due(); });
  });
}

CommitTurn::~CommitTurn() {
  stop_.set_value();
  renewing_.wait();
  if (!warns_readers_ || !(was_unfinished_ || is_changing_)) tidy([&] { give_back(); });
}

bool CommitTurn::put_over(const std::string& version) {
  throw_if_stopped();
  const Persisting for_the_reply({.after_interrupt = Patience::Seconds(5)});
  const Seconds start = time_since_boot();
  // New content each time, so that the version changes.
  version_ =
      unless_already_done(service_of(name_).put(name_, bytes_of(random_id()), labels_, version),
                          name_, labels_)
          .value_or("");
  renewed_ = start;
  return !version_.empty();
}

bool CommitTurn::renew_if_due() {
  const std::lock_guard lock(mutex_);
  const auto silence = [&] { return time_since_boot() - renewed_; };
  // The process may also stand still while it waits for the reply.
  for (Seconds due = patience_ / renewals_in_patience; !version_.empty() && silence() > due;
       due = patience_) {
    if (silence() > patience_ / 2) {
      // A rival may have come and gone, and MinIO would then let the PUT pass.
      const std::optional<ObjectInfo> now = service_of(name_).head(name_);
      if (!now || now->labels.write_id != labels_.write_id) version_.clear();
    }
    if (!version_.empty()) put_over(version_);
  }
  return !version_.empty();
}

void CommitTurn::confirm() {
  if (!naming_the_file(output_, [&] { return renew_if_due(); })) throw overtaken(output_);
}

void CommitTurn::give_back() {
  // Some servers ignore the condition of a DELETE, so it must not come after a rival's takeover.
  if (!renew_if_due()) return;
  const std::lock_guard lock(mutex_);
  service_of(name_).remove(name_, std::exchange(version_, {}));
}

void CommitTurn::finish() {
  const Persisting to_the_end({.after_interrupt = Patience::endless});
  confirm();
  if (!warns_readers_) return;
  try {
    give_back();
  } catch (const Error& error) {
    const bool is_denied = dynamic_cast<const Denied*>(&error) != nullptr;
    throw Error(
        error.code(), Location{output_},
        "the output is complete, but is still marked as unfinished: " + error.cause(),
        is_denied ? "such an output needs the right to delete; have " + path_.native() + " deleted"
                  : "write it again with --force");
  }
}

bool is_unfinished_in_bucket(const Path& folder) {
  return Listings::current()
      ->entries(object_name_of(folder))
      .contains(std::string(unfinished_prefix));
}

void await_bucket_commits(const Path& folder, const std::string& pattern) {
  if (is_web_scheme(scheme_of(folder))) return;
  for (;; Look::again()) {
    const std::string turn =
        turn_among(Listings::current()->entries(object_name_of(folder)), pattern);
    if (turn.empty()) return;
    if (await_holder(object_name_of(folder / turn), folder).empty()) continue;
    throw Error(ErrorCode::Io, Location{folder},
                "a writer has stopped here with only some of its files in place",
                "write that output again with --force; or to read what there is, delete " +
                    (folder / turn).native());
  }
}

}  // namespace tfkeep::storage

#include "storage/bucket/folder_update.h"

#include <random>
#include <thread>

#include "base/clock.h"
#include "base/threads/look.h"
#include "storage/bucket/address.h"
#include "storage/bucket/commit_turn.h"
#include "storage/bucket/requests.h"
#include "storage/bucket/upload.h"

namespace tfkeep::storage {
namespace {

/// A hold is the object ".tfkeep-hold-NAME". Whoever insists on a held name takes the hold over, so
/// a killed writer's ends with the next save under that name.
constexpr std::string_view hold_prefix = ".tfkeep-hold-";

struct Overtaken {};

bool is_abandoned(const ObjectInfo& info) {
  constexpr double week = 7 * 24 * 3600;
  return info.modified != 0 && unix_seconds_now() - info.modified > week;
}

void remove_if_abandoned(const ObjectName& name, const ObjectInfo& info) {
  if (!is_abandoned(info)) return;
  if (is_upload_note(name)) end_noted_upload(name, info);
  service_of(name).remove(name, info.version);
}

class BucketFolder final : public FolderUpdate {
 public:
  explicit BucketFolder(const Path& folder)
      : folder_(object_name_of(folder)), entries_(listings_->entries(folder_)) {}

  void put(const Path& path, std::string_view content) override {
    const ObjectName name = object_name_of(path);
    if (!versions_.contains(name.key)) {
      const std::optional<ObjectInfo> seen = listings_->object(name);
      versions_[name.key] = seen ? seen->version : "";
    }
    const Labels labels{random_id()};
    const Written version = unless_already_done(
        service_of(name).put(name, bytes_of(content), labels, versions_[name.key]), name, labels);
    if (!version) throw Overtaken();
    versions_[name.key] = *version;
    Look::again();
  }

  std::set<std::string> held_names() override {
    std::set<std::string> names;
    for (const auto& [name, info] : entries_) {
      if (info && name.starts_with(hold_prefix) && !is_abandoned(*info))
        names.insert(name.substr(hold_prefix.size()));
    }
    return names;
  }

  void clear_killed_writes() override { clear_old_leftovers(folder_, entries_); }

  [[nodiscard]] bool is_outdated() const { return listings_->is_outdated(); }

 private:
  const std::shared_ptr<Listings> listings_ = Listings::current();
  const ObjectName folder_;
  const Listings::Entries entries_;
  std::map<std::string, std::string> versions_;
};

template <class Attempt>
auto until_not_overtaken(const Path& folder, const Attempt& attempt) {
  if (is_web_scheme(scheme_of(folder))) throw read_only(folder);
  constexpr int most_attempts = 100;
  for (int count = 1; count <= most_attempts; ++count) {
    const auto start = std::chrono::steady_clock::now();
    const NewLook look;
    BucketFolder view(folder);
    try {
      return attempt(view);
    } catch (const Overtaken&) {  // NOLINT(bugprone-empty-catch): the loop goes on
    } catch (const Error& error) {
      if (error.code() == ErrorCode::Interrupted || !view.is_outdated()) throw;
    }
    // For about as long as an attempt takes, so that the rivals fall out of step.
    std::random_device random;
    const auto pause = std::min<Patience::Seconds>(std::chrono::steady_clock::now() - start,
                                                   std::chrono::seconds(1));
    std::this_thread::sleep_for(pause * std::uniform_real_distribution(0.0, 2.0)(random));
    throw_if_stopped();
  }
  throw Error(ErrorCode::Io, Location{folder}, "other writers keep changing this folder first",
              "give each writer a folder of its own");
}

class HoldObject final : public NameHold {
 public:
  explicit HoldObject(ObjectName name) : name_(std::move(name)) {}
  ~HoldObject() override {
    if (!birthplace_.is_inherited()) tidy([&] { service_of(name_).remove(name_, {}); });
  }

 private:
  ObjectName name_;
  Birthplace birthplace_;
};

}  // namespace

void update_bucket_folder(const Path& folder, const std::function<void(FolderUpdate&)>& change) {
  until_not_overtaken(folder, change);
}

std::unique_ptr<NameHold> hold_bucket_name(
    const Path& folder, const std::function<std::string(FolderUpdate&)>& choose) {
  return until_not_overtaken(folder, [&](BucketFolder& view) -> std::unique_ptr<NameHold> {
    const std::string name = choose(view);
    const std::string marker = std::string(hold_prefix) + name;
    naming_the_file(folder / name, [&] {
      const Persisting for_the_reply({.after_interrupt = Patience::Seconds(5)});
      view.put(folder / marker, "");
    });
    auto hold = std::make_unique<HoldObject>(object_name_of(folder / marker));
    // Another may have taken the name, used it and let it go since the folder was listed.
    if (choose(view) != name) throw Overtaken();
    return hold;
  });
}

bool is_own_object(std::string_view name) {
  return name.starts_with(hold_prefix) || name.starts_with(partial_object_prefix) ||
         name.starts_with(turn_prefix) || name.starts_with(unfinished_prefix);
}

void clear_old_leftovers(const ObjectName& folder, const Listings::Entries& entries) noexcept {
  tidy([&] {
    for (const auto& [entry, info] : entries) {
      // Unfinished files do not get better with age.
      if (!is_own_object(entry) || entry.starts_with(unfinished_prefix)) continue;
      const ObjectName name = folder.with_key(contents_of(folder).key + entry);
      if (info) {
        remove_if_abandoned(name, *info);
      } else if (!entries.contains(entry + std::string(upload_note_suffix))) {
        // On Cloud Storage, parts that came before their note, or after the end of their upload.
        for (const auto& [key, part] : Listings().all_below(name))
          remove_if_abandoned(name.with_key(key), part);
      }
    }
  });
}

}  // namespace tfkeep::storage

#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <set>

#include "storage/bucket/service.h"
#include "storage/store.h"

namespace tfkeep::storage {

/// What is known of the buckets. The layers above ask about many names that lie close together, so
/// one listing is made to answer all of those.
class Listings {
 public:
  /// Those of the current Look; outside one, new ones.
  static std::shared_ptr<Listings> current();
  /// Call it when an object is not as it was listed.
  static void outdate();
  [[nodiscard]] bool is_outdated() const { return is_outdated_; }

  /// Nullopt also where access is denied: without the right to list, a missing object looks so.
  std::optional<ObjectInfo> object(const ObjectName& name);
  /// Finds out about many objects at once, for object().
  void will_ask_about(std::vector<ObjectName> names);
  /// Throws that denial, if there was one.
  void throw_if_denied(const ObjectName& name);
  bool is_folder(const ObjectName& name);

  /// By name, with nullopt for a subfolder. Includes the store's own objects.
  using Entries = std::map<std::string, std::optional<ObjectInfo>>;
  Entries entries(const ObjectName& folder);
  /// Lists all that lies below `folder` at once, and returns it by key.
  std::map<std::string, ObjectInfo> all_below(const ObjectName& folder);

 private:
  struct Bucket {
    std::map<std::string, ObjectInfo> objects;
    std::set<std::string> folders;  ///< With their slash. Others show in `objects`.
    // Prefixes for which all is known: to any depth, and up to the next slash.
    std::set<std::string, std::less<>> whole_trees;
    std::set<std::string, std::less<>> whole_levels;
    std::set<std::string> asked_alone;
    std::map<std::string, int> misses;  ///< By folder.
    std::map<std::string, Denied> denials;

    [[nodiscard]] bool knows_tree(std::string_view prefix) const;
    [[nodiscard]] bool covers(std::string_view key) const;
    [[nodiscard]] bool shows_folder(const std::string& prefix) const;
    /// Some web servers give the file "download" for "download.index" too.
    [[nodiscard]] bool is_echo(const std::string& key, const ObjectInfo& info) const;
  };

  Bucket& bucket_of(const ObjectName& name) { return buckets_[name.scheme + ':' + name.bucket]; }
  Bucket& learn_of(const ObjectName& name);
  enum class Pages { First, All };
  /// Returns whether the listing is complete.
  bool list(const ObjectName& prefix, Service::Depth depth, Pages pages);

  std::mutex mutex_;
  std::map<std::string, Bucket> buckets_;
  std::atomic<bool> is_outdated_{false};
};

}  // namespace tfkeep::storage

#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "storage/store.h"

namespace tfkeep::test {

/// A store with a bucket's means: it can get, list and delete objects, and put a whole one on a
/// condition. It has no rename, link, lock or empty folder, and its writers never wait for each
/// other.
class MemoryStore final : public storage::Store {
 public:
  /// The store of "mem://…", registered on first use.
  static MemoryStore& get();

  struct Object {
    std::shared_ptr<const std::string> bytes;
    std::uint64_t id = 0;          ///< A log keeps it as it grows.
    std::uint64_t generation = 0;  ///< New with each put; 0 for an object that is missing.
    double modified = 0;
    std::string mark;
  };
  using Objects = std::map<std::string, Object>;

  /// "bucket/a/b" for "mem://bucket/a/b".
  static std::string key_of(const Path& path);
  /// Those whose keys start with `prefix`, as they are at one moment.
  Objects objects(const std::string& prefix);
  /// With an `expected` generation, puts only if that is still the object's. Returns the new
  /// generation, or 0.
  std::uint64_t put(const std::string& key, Object object,
                    std::optional<std::uint64_t> expected = {});

  storage::FileStatus status(const Path& path) override;
  std::vector<std::string> list(const Path& folder) override;
  std::unique_ptr<File> open(const Path& path, std::string_view version) override;
  std::unique_ptr<storage::Output> begin_output(const storage::Destination& destination) override;
  std::unique_ptr<storage::Writer> open_log(const Path& path) override;
  bool has_mark(const Path& folder, const Path& name, std::string_view mark) override;
  void update(const Path& folder,
              const std::function<void(storage::FolderUpdate&)>& change) override;
  std::unique_ptr<storage::NameHold> hold_name(
      const Path& folder,
      const std::function<std::string(storage::FolderUpdate&)>& choose) override;
  void remove(std::span<const Path> files) override;
  void discard_folder(const Path& folder, Contents contents) noexcept override;
  std::vector<std::string> clear_killed_writes(const Path& folder,
                                               storage::KilledCommits commits) override;

  /// The object, with a generation of 0 if it is missing.
  Object find(const std::string& key);
  /// Deletes it, with an `expected` generation only if that is still its own.
  void erase(const std::string& key, std::optional<std::uint64_t> expected = {});

 private:
  std::mutex one_request_;  // Stands for the server, which answers each request whole.
  Objects objects_;
  std::uint64_t generations_ = 0;
};

}  // namespace tfkeep::test

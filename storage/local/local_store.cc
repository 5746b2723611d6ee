#include "storage/local/local_store.h"

#include <utility>

#include "storage/local/claim.h"
#include "storage/local/file_version.h"
#include "storage/local/leftovers.h"
#include "storage/local/local_output.h"
#include "storage/local/output_mark.h"
#include "storage/output_file.h"

namespace tfkeep::storage {
namespace {

/// A hold on "ckpt-7" is a claimed folder with an empty file "ckpt-7.reserved" in it.
constexpr std::string_view hold_suffix = ".reserved";

struct LocalHold final : NameHold {
  explicit LocalHold(const Path& folder) : claim(folder, FileKind::Folder) {}
  Claim claim;
};

class LockedFolder final : public FolderUpdate {
 public:
  explicit LockedFolder(const Path& folder) : lock_(folder) {}

  void put(const Path& path, std::string_view content) override {
    write_file(path, content, Existing::Replace);
  }

  std::set<std::string> held_names() override {
    std::set<std::string> names;
    for (const std::string& hidden : disk().list(lock_.folder())) {
      if (!is_temporary_name(hidden) || hidden.ends_with(claimed_file_suffix)) continue;
      try {
        for (const std::string& name : disk().list(lock_.folder() / hidden)) {
          if (name.ends_with(hold_suffix))
            names.insert(name.substr(0, name.size() - hold_suffix.size()));
        }
      } catch (const Error& error) {
        // Its writer has just finished, or is a user whose files this one may not list.
        if (error.code() == ErrorCode::Interrupted) throw;
      }
    }
    return names;
  }

  void clear_killed_writes() override { clear_leftovers(lock_); }

 private:
  FolderLock lock_;
};

class LogWriter final : public Writer {
 public:
  explicit LogWriter(const Path& path) : file_(disk().create(path, default_permissions)) {}

  void write(Bytes bytes) override { file_->write(bytes); }
  void write_uncached(Bytes bytes) override { file_->write_uncached(bytes); }
  void close() override {
    file_->sync();
    file_->close();
    disk().sync_folder(folder_of(file_->path()));
  }

 private:
  std::unique_ptr<DiskFile> file_;
};

class LocalStore final : public Store {
 public:
  FileStatus status(const Path& path) override { return disk().status(path); }

  std::vector<std::string> list(const Path& folder) override {
    std::vector<std::string> names = disk().list(folder);
    std::erase_if(names, is_temporary_name);
    return names;
  }

  bool is_alias(const Path& path) override {
    std::error_code missing;
    return is_symlink(path, missing);
  }

  Path real_path(const Path& path) override {
    std::error_code unreadable;
    return weakly_canonical(absolute(path), unreadable);
  }

  std::string version_of(const FileStatus& status) override { return disk_version(status); }

  std::unique_ptr<File> open(const Path& path, std::string_view version) override {
    std::unique_ptr<File> file = disk().open(path);
    // Looking after opening leaves no moment in which another file could be taken for this one.
    if (!version.empty() && !is_disk_version(status(path), version)) throw changed_file(path);
    return file;
  }

  std::unique_ptr<Output> begin_output(const Destination& destination) override {
    return begin_local_output(destination);
  }

  std::unique_ptr<Writer> open_log(const Path& path) override {
    create_folders(folder_of(path));
    return std::make_unique<LogWriter>(path);
  }

  bool has_mark(const Path& folder, const Path& name, std::string_view mark) override {
    return is_marked(folder, name, mark);
  }

  void update(const Path& folder, const std::function<void(FolderUpdate&)>& change) override {
    LockedFolder locked(folder);
    change(locked);
  }

  std::unique_ptr<NameHold> hold_name(
      const Path& folder, const std::function<std::string(FolderUpdate&)>& choose) override {
    return reporting_as(folder, [&] {
      auto hold = std::make_unique<LocalHold>(folder);
      LockedFolder locked(folder);
      locked.clear_killed_writes();
      const std::string marker = choose(locked).append(hold_suffix);
      disk().create(hold->claim.path() / marker, default_permissions)->close();
      return hold;
    });
  }

  bool look_between_commits(const Path& folder, const std::function<void()>& look) override {
    const auto lock = FolderLock::if_free(folder);
    if (lock) look();
    return lock.has_value();
  }

  void remove(std::span<const Path> first, std::span<const Path> others) override {
    for (const Path& file : first) disk().remove(file);
    if (!first.empty() && !others.empty()) disk().sync_folder(folder_of(first[0]));
    for (const Path& file : others) disk().remove(file);
  }

  void discard_folder(const Path& folder, Contents contents) noexcept override {
    try {
      if (contents == Contents::Remove && !is_alias(folder)) empty_folder(folder);
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): it is only litter
    }
    discard_empty_folder(folder);
  }

  std::vector<std::string> clear_killed_writes(const Path& folder, KilledCommits commits) override {
    return clear_leftovers_cheaply(folder, commits);
  }
};

}  // namespace

Store& local_store() {
  static auto* const store = new LocalStore;  // Outlives exit().
  return *store;
}

}  // namespace tfkeep::storage

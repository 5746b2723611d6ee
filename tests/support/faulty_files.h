#pragma once

#include <functional>
#include <mutex>
#include <string_view>

#include "storage/local/disk.h"

namespace tfkeep::test {

/// One call on the local disk.
struct FileCall {
  /// open, create, status, list, rename, link, remove, create_folder, sync_folder, size, read, map,
  /// write, sync or close.
  std::string_view name;
  std::filesystem::path path;
  std::filesystem::path to;  ///< Of a rename or link.
  std::size_t size = 0;      ///< Of a read or write.
};

/// While it lives, shows each call on the local disk to a hook, before passing it to
/// the real files. The hook fails a call by throwing, or delays it by blocking.
class FaultyFiles final : public storage::Disk {
 public:
  enum class Hooks { OneAtATime, AtOnce };
  explicit FaultyFiles(std::function<void(const FileCall&)> hook, Hooks hooks = Hooks::OneAtATime);
  ~FaultyFiles() override;

  std::unique_ptr<storage::DiskFile> open(const Path& path) override;
  std::unique_ptr<storage::DiskFile> create(const Path& path, unsigned permissions) override;
  storage::DiskStatus status(const Path& path) override;
  std::vector<std::string> list(const Path& folder) override;
  void rename(const Path& from, const Path& to, storage::Existing existing) override;
  bool link(const Path& from, const Path& to) override;
  void remove(const Path& path) override;
  bool create_folder(const Path& folder) override;
  void sync_folder(const Path& folder) override;

  void announce(const FileCall& call);

  /// Set to imitate a file system without hard links.
  bool has_links = true;

 private:
  std::function<void(const FileCall&)> hook_;
  Hooks hooks_;
  std::mutex mutex_;
};

/// Throws what a failing disk would for `call`.
[[noreturn]] void fail_call(const FileCall& call);

/// Runs `action` with its file call number `failing`, counted from 0, failing. An Error that
/// `action` throws is swallowed. Returns false if it made too few calls to reach that one.
bool run_with_failing_call(int failing, const std::function<void()>& action);

}  // namespace tfkeep::test

#pragma once

#include <filesystem>
#include <functional>
#include <string_view>

#include "base/file.h"

namespace tfkeep {

/// A folder of outputs that is whole or absent: it is filled under a temporary name, which is
/// removed unless it is committed.
class StagedFolder {
 public:
  using Path = std::filesystem::path;

  /// Throws AlreadyExists if `target` holds anything, unless `replace`.
  StagedFolder(const Path& target, bool replace);
  StagedFolder(const StagedFolder&) = delete;
  StagedFolder& operator=(const StagedFolder&) = delete;
  ~StagedFolder();

  [[nodiscard]] const Path& target() const noexcept { return target_; }
  /// Where the files go until the commit.
  [[nodiscard]] const Path& temporary_path() const noexcept { return temporary_; }

  /// Writes a new file below temporary_path(). commit() syncs the folders, once each.
  static void put_file(const Path& path, std::string_view content);

  /// In a folder that exists, replaces files of the same names and leaves all others.
  void commit();

 protected:
  [[nodiscard]] bool fills_existing() const noexcept { return fills_existing_; }
  /// Visits what is below `root`, by its path from there, and a folder after what it holds.
  static void walk(const Path& root, const Path& inner,
                   const std::function<void(const Path&, bool is_folder)>& visit);
  /// Whether `inner` really lies in `folder`, and not behind a link that leads out of it.
  static bool lies_in(const Path& folder, const Path& inner);

 private:
  Path target_;
  Path temporary_;
  bool replace_;
  bool fills_existing_;
};

}  // namespace tfkeep

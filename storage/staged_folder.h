#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "storage/local/workspace.h"

namespace tfkeep::storage {

/// A folder of outputs that is whole or absent: it is filled in a workspace, which is removed
/// unless it is committed.
class StagedFolder {
 public:
  using Path = std::filesystem::path;

  /// Throws AlreadyExists if `target` holds anything, unless `replace`. An output replaces all of
  /// an earlier one of the same `kind`, such as "log".
  StagedFolder(const Path& target, bool replace, std::string kind);

  [[nodiscard]] const Path& target() const noexcept { return target_; }
  /// Where the files go until the commit.
  [[nodiscard]] const Path& temporary_path() const noexcept { return temporary_; }

  /// Writes a new file below temporary_path(). commit() syncs all at once.
  static void put_file(const Path& path, std::string_view content);

  /// Where to write the file `path`, which lies below temporary_path(), if other programs look for
  /// its name even in hidden folders. It gets that name in commit(). Any thread may ask.
  [[nodiscard]] Path disguised(const Path& path);

  /// Asked about each file that an existing folder holds, by its path from there. `goes_anyway` if
  /// a new file takes its name, or it is marked as a part of the earlier output.
  using IsStale = std::function<bool(const Path& inner, bool goes_anyway)>;
  /// In a folder that exists, replaces files of the same names, removes the rest of the earlier
  /// output and those that are stale, and leaves all others.
  void commit(const IsStale& is_stale = {});

 private:
  void require_room() const;
  [[nodiscard]] std::vector<Path> staged(std::vector<Path> inner) const;
  void become_target(const std::vector<Path>& folders);
  [[nodiscard]] std::vector<Path> files_in_the_way(const std::vector<FileSet::Move>& moves,
                                                   const IsStale& is_stale) const;

  Path target_;
  bool replace_;
  std::string kind_;
  bool fills_existing_;
  std::optional<Workspace> workspace_;
  Path temporary_;
  std::mutex disguising_;
  std::map<std::string, Path> true_names_;
};

}  // namespace tfkeep::storage

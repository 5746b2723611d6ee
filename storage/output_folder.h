#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>

#include "storage/output_file.h"

namespace tfkeep::storage {

/// Visits the files below `root / inner`, by their paths from `root`.
void for_each_file(const Path& root, const Path& inner,
                   const std::function<void(const Path&)>& visit);

/// Throws AlreadyExists if `target` is a folder that holds anything, and `existing` refuses that.
void require_empty_folder(const Path& target, Existing existing);

/// An Output of any files below one folder, which may exist. Names are paths from that folder.
class OutputFolder {
 public:
  /// Throws AlreadyExists if `target` holds anything, unless `replace`. An output replaces all of
  /// an earlier one of the same `kind`, such as "log". For `is_watched`, see Destination.
  OutputFolder(const Path& target, bool replace, std::string kind,
               Destination::IsWatched is_watched = nullptr);

  [[nodiscard]] const Path& target() const noexcept { return target_; }

  /// Finish the file before the commit. Throws AlreadyExists for a name that was added before. Any
  /// thread may call these three.
  [[nodiscard]] OutputFile add(const Path& name);
  void add(const Path& name, std::string_view content);
  [[nodiscard]] bool has(const Path& name) const;

  /// Asked about each file that an existing folder holds. `goes_anyway` if a new file takes its
  /// name, or it is marked as a part of the earlier output.
  using IsStale = std::function<bool(const Path& name, bool goes_anyway)>;
  /// In a folder that exists, replaces files of the same names, removes the rest of the earlier
  /// output and those that are stale, and leaves all others.
  void commit(const IsStale& is_stale = {});

 private:
  void note_added(const Path& name, FileNumber number);
  [[nodiscard]] std::vector<Path> files_in_the_way(const IsStale& is_stale) const;

  Path target_;
  bool replace_;
  std::string kind_;
  std::unique_ptr<Output> output_;
  mutable std::mutex mutex_;
  std::map<Path, FileNumber> files_;
};

}  // namespace tfkeep::storage

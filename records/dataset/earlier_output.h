#pragma once

#include <string>
#include <vector>

#include "storage/store.h"

namespace tfkeep::records {

/// What an earlier write left under a dataset's name, in whatever layout: the file, shards of any
/// count, splits, a label map, and indexes of those.
class EarlierOutput {
 public:
  /// An output of several files lists in `also_taken` the names that it needs in the same folder,
  /// such as its splits'. A set of shards goes by the name that a single file would have.
  explicit EarlierOutput(Path name, std::vector<Path> also_taken = {})
      : name_(std::move(name)), also_taken_(std::move(also_taken)) {}

  /// Clears killed writes, and throws AlreadyExists if there is an earlier output, unless
  /// `replace`. Returns whether it is more than the one file, so that replacing it needs
  /// replace().
  [[nodiscard]] bool require_room(bool replace) const;

  /// Those of `inputs` that replacing would remove.
  [[nodiscard]] std::vector<Path> among(const std::vector<Path>& inputs) const;

  /// The mark by which a later write knows a split or a label map for a part of this output.
  [[nodiscard]] std::string mark() const { return name_.filename(); }

  /// Leaves a file that still describes the new output.
  void spare(const Path& file) { spared_ = file.filename(); }

  /// Commits `files` in the place of all that is there. Throws AlreadyExists unless `is_allowed`.
  void replace(storage::Output& output, const std::vector<storage::Plan::NewFile>& files,
               bool is_allowed) const;

 private:
  [[nodiscard]] std::vector<Path> data_among(const std::vector<std::string>& listing) const;
  [[nodiscard]] std::vector<std::string> listing() const;

  Path name_;
  std::vector<Path> also_taken_;
  Path spared_;
};

/// The mark by which a write that replaces `records` knows their `index`, and removes it. Empty in
/// another folder, where a file of the same name would be taken for these records.
std::string mark_for_index(const Path& index, const Path& records);

/// What a Plan replaces along with a folder's files `records`: first the names in its `listing`
/// that are marked as their indexes, so that none outlives its records, and then `records`.
std::vector<Path> with_their_indexes(const Path& folder, const std::vector<std::string>& listing,
                                     const std::vector<Path>& records);

}  // namespace tfkeep::records

#pragma once

#include <string>

#include "base/paths.h"

namespace tfkeep::records {

/// Where the tasks of one job, which may be processes on several machines, leave their finished
/// files until publish_shards() commits those that the job has chosen.
class ShardJob {
 public:
  /// All tasks give the same `id`, which no other job has.
  ShardJob(const Path& folder, const std::string& id);

  /// A hidden path that no other attempt of any task gets.
  [[nodiscard]] Path new_part() const;
  /// Removes what the attempts have left, after the commit or in place of it.
  void clear() const;

 private:
  Path parts_;
};

}  // namespace tfkeep::records

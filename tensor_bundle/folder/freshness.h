#pragma once

// A forked child inherits its parent's weights as they were, and its signal handlers too. So when a
// pool ends its workers with SIGTERM, each of them would save old weights as the newest checkpoint,
// and prune the true ones. Related processes therefore share a record of how fresh the values are
// that were last saved under each name.

#include <tfkeep/error.h>

#include <cstdint>
#include <optional>

#include "base/paths.h"

namespace tfkeep::tensor_bundle {

/// A save that would put older values after newer ones.
struct OutdatedCopy : Error {
  explicit OutdatedCopy(const Path& stem);
};

/// How fresh the values of one save are.
class Freshness {
 public:
  /// Call it before any fork whose child may save.
  static void start_sharing();

  /// `as_of` is a time of the steady clock, for an inherited copy; otherwise it is the present.
  Freshness(const Path& stem, std::optional<std::int64_t> as_of);

  /// Whether these are a copy, and a related process has since had newer values under this name.
  [[nodiscard]] bool is_outdated() const noexcept;
  /// Tells the related processes of these values.
  void announce() const noexcept;

 private:
  std::uint64_t name_;
  bool is_copy_;
  std::int64_t as_of_;
};

}  // namespace tfkeep::tensor_bundle

#pragma once

#include <tfkeep/convert_records.h>

#include <atomic>
#include <map>

#include "records/dataset/frame_buffer.h"

namespace tfkeep::records {

/// Applies the options `select`, `drop` and `rename`. Any thread may call it.
class FeatureFilter {
 public:
  FeatureFilter() = default;
  explicit FeatureFilter(const ConvertRecordsOptions& options);

  [[nodiscard]] bool changes_anything() const noexcept { return !rules_.empty(); }

  /// Whether a feature of that name stays. A source may ask, so as not to read what would be
  /// dropped. Asking also counts as having seen the name.
  [[nodiscard]] bool keeps(std::string_view name) const { return name_for(name).has_value(); }

  /// Replaces `out` with the block's records, filtered. Their values are copied unread.
  void rewrite(const RecordBlock& block, const std::filesystem::path& path, FrameBuffer& out) const;

  [[nodiscard]] bool has_seen_all_names() const {
    return std::ranges::all_of(rules_, [](const auto& rule) { return rule.second.seen.load(); });
  }
  /// Throws NotFound if an option names a feature that was never seen.
  void require_names_seen() const;

 private:
  struct Rule {
    bool selected = false;
    bool dropped = false;
    std::optional<std::string> new_name;
    mutable std::atomic<bool> seen{false};
  };
  class Rewriter;
  [[nodiscard]] std::optional<std::string_view> name_for(std::string_view name) const;

  std::map<std::string, Rule, std::less<>> rules_;
  bool selects_ = false;
};

}  // namespace tfkeep::records

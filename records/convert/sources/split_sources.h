#pragma once

#include "records/convert/sources/source.h"

namespace tfkeep::records {

/// What a conversion reads: one source, or with keep_splits one for each split of the inputs. Those
/// agree on each column's type and on the labels.
class SplitSources {
 public:
  struct Part {
    std::string split;  ///< Empty unless the splits are kept.
    std::unique_ptr<Source> source;
  };

  /// Adds to `notes`.
  SplitSources(const std::vector<std::filesystem::path>& inputs, SourceContext context,
               std::vector<std::string>& notes);
  explicit SplitSources(std::unique_ptr<Source> source) {
    parts_.push_back({"", std::move(source)});
  }

  [[nodiscard]] const std::vector<Part>& parts() const noexcept { return parts_; }
  [[nodiscard]] std::vector<std::string> class_names() const {
    return parts_[0].source->class_names();
  }
  void describe(ConvertRecordsReport& report) const;

 private:
  std::vector<std::unique_ptr<ConvertRecordsOptions>> options_;  ///< Which `parts_` refer to.
  std::vector<Part> parts_;
};

}  // namespace tfkeep::records

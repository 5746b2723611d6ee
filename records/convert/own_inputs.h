#pragma once

#include <vector>

#include "records/convert/sinks/output_names.h"
#include "records/dataset/earlier_output.h"
#include "storage/output_file.h"

namespace tfkeep::records {

/// Keeps a conversion whose output replaces some of its inputs from losing or repeating data.
class OwnInputs {
 public:
  OwnInputs() = default;
  /// Throws InvalidArgument if a folder or pattern among `inputs` takes in the earlier output
  /// beside other files, since the new one would hold its records twice.
  OwnInputs(const std::vector<Path>& inputs, std::string_view split, const EarlierOutput& earlier);

  [[nodiscard]] bool any() const noexcept { return !replaced_.empty(); }

  /// Throws InvalidArgument unless the finished `outputs` hold the inputs' very records or lines,
  /// in any order.
  void require_kept_in(const std::vector<const storage::OutputFile*>& outputs, DatasetFormat format,
                       const ConvertRecordsOptions& options) const;

 private:
  std::vector<Path> files_;
  std::vector<Path> replaced_;
};

}  // namespace tfkeep::records

#pragma once

#include <functional>

#include "records/example/decoder.h"
#include "records/example/slice_sizer.h"

namespace tfkeep::records {

/// Decodes every feature of blocks a few rows at a time, so that time and memory follow the values
/// even where records share few names. Fields that Example lacks are errors. One thread at a time.
class SliceDecoder {
 public:
  SliceDecoder() { decoder_.refuse_unknown_fields(); }

  /// A batch may have columns in which every row is missing.
  void decode(RecordBlock block, const std::filesystem::path& path,
              const std::function<void(const Batch&)>& visit);

 private:
  BatchDecoder decoder_;
  SliceSizer sizer_{256};
};

}  // namespace tfkeep::records

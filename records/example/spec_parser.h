#pragma once

#include <tfkeep/parse_examples.h>

#include "records/example/decoder.h"

namespace tfkeep::records {

/// parse_examples() for many batches. One thread at a time.
class SpecParser {
 public:
  /// Throws InvalidArgument for a spec that contradicts itself.
  explicit SpecParser(ParseSpec spec);

  /// Errors do not say which record is at fault; failed_row() does.
  Batch parse(std::span<const Bytes> payloads);
  [[nodiscard]] std::size_t failed_row() const noexcept {
    return failed_row_.value_or(decoder_.failed_row());
  }

 private:
  void check(const Column& column, const FeatureSpec& spec);

  ParseSpec spec_;
  BatchDecoder decoder_;
  std::optional<std::size_t> failed_row_;
};

}  // namespace tfkeep::records

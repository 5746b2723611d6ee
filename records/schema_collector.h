#pragma once

#include <tfkeep/dataset_schema.h>

#include <functional>
#include <map>

#include "records/decoder.h"

namespace tfkeep {

/// Decodes a block a few rows at a time, which bounds memory where records share few features.
void decode_in_slices(BatchDecoder& decoder, RecordBlock block, const std::filesystem::path& path,
                      const std::function<void(const Batch&)>& visit);

/// Gathers a schema from blocks, on several workers at once.
class SchemaCollector {
 public:
  SchemaCollector();

  /// `also` is shown each batch on the way.
  void add(const RecordBlock& block, std::size_t worker, const std::filesystem::path& path,
           const std::function<void(const Batch&)>& also = {});
  [[nodiscard]] DatasetSchema schema() const;

 private:
  using Key = std::tuple<std::string, bool, FeatureKind>;
  using Found = std::map<Key, FeatureSchema, std::less<>>;
  struct alignas(128) Worker {
    BatchDecoder decoder;
    std::uint64_t records = 0;
    Found found;
    std::vector<FeatureSchema*> of_column;  ///< Spares most look-ups in `found`.
  };
  std::vector<Worker> workers_;
};

}  // namespace tfkeep

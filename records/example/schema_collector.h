#pragma once

#include <tfkeep/dataset_schema.h>

#include <functional>
#include <unordered_map>

#include "records/example/slice_decoder.h"

namespace tfkeep::records {

/// Gathers a schema from blocks, on several workers at once.
class SchemaCollector {
 public:
  SchemaCollector();

  /// Sees each column that has rows, with the worker's own entry for it, which never moves.
  using Visitor = std::function<void(const FeatureSchema& feature, const Column& column)>;

  void add(const RecordBlock& block, std::size_t worker, const std::filesystem::path& path,
           const Visitor& also = {});
  [[nodiscard]] DatasetSchema schema() const;

 private:
  using Key = std::tuple<std::string, bool, FeatureKind>;
  struct Hash {
    std::size_t operator()(const Key& key) const { return std::hash<std::string>{}(get<0>(key)); }
  };
  struct alignas(128) Worker {
    SliceDecoder decoder;
    std::uint64_t records = 0;
    std::unordered_map<Key, FeatureSchema, Hash> found;
    std::vector<FeatureSchema*> of_column;  ///< Spares most look-ups in `found`.
  };
  std::vector<Worker> workers_;
};

}  // namespace tfkeep::records

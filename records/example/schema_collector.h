#pragma once

#include <tfkeep/dataset_schema.h>

#include <functional>
#include <unordered_map>

#include "records/example/decoder.h"

namespace tfkeep::records {

/// What tells the entries of a schema apart: the name, whether it is a feature list, and the kind.
using FeatureKey = std::tuple<std::string, bool, FeatureKind>;

/// Gathers a schema from blocks, on several workers at once.
class SchemaCollector {
 public:
  SchemaCollector();

  /// Sees each column that has rows, with the worker's own entry for it, which never moves.
  using Visitor = std::function<void(const FeatureSchema& feature, const Column& column)>;

  void add(const RecordBlock& block, std::size_t worker, const Path& path,
           const Visitor& also = {});
  [[nodiscard]] DatasetSchema schema() const;

 private:
  struct Hash {
    std::size_t operator()(const FeatureKey& key) const {
      return std::hash<std::string>{}(get<0>(key));
    }
  };
  struct alignas(128) Worker {
    SliceDecoder decoder;
    std::uint64_t records = 0;
    std::unordered_map<FeatureKey, FeatureSchema, Hash> found;
    std::vector<FeatureSchema*> of_column;  ///< Spares most look-ups in `found`.
  };
  std::vector<Worker> workers_;
};

}  // namespace tfkeep::records

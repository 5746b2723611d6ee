#pragma once

// What a SavedModel can be called with, as `saved_model_cli show --all` lists it.

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace tfkeep {

struct Signature {
  struct Argument {
    std::string name;
    /// "dense", "sparse", or "composite", as a ragged tensor is.
    std::string layout = "dense";
    /// The graph's own name for a dense one, such as "serving_default_x:0".
    std::string tensor;
    /// As TensorFlow names it. Empty if there is none, as for a composite.
    std::string dtype;
    /// Absent if the rank is unknown. An unknown size is -1.
    std::optional<std::vector<std::int64_t>> shape;
  };

  std::string name;
  std::string method;  ///< Such as "tensorflow/serving/predict".
  /// In order of name.
  std::vector<Argument> inputs;
  std::vector<Argument> outputs;
};

/// One of a SavedModel's graphs, which a loader chooses by its tags.
struct TaggedGraph {
  std::vector<std::string> tags;
  /// In order of name, without those that TensorFlow adds to initialize and train the graph.
  std::vector<Signature> signatures;
  /// Whether it has a saver. TensorFlow 1 writes no checkpoint for a graph without one.
  bool restores_variables = false;
};

/// `path` is a SavedModel's folder, or its file saved_model.pb. The graphs' nodes are not read.
/// Throws Truncated or Corrupt for damage, and Unsupported for a saved_model.pbtxt or if the tags
/// and signatures take more than 4 MiB.
std::vector<TaggedGraph> read_signatures(const std::filesystem::path& path);

}  // namespace tfkeep

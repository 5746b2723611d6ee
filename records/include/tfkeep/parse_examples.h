#pragma once

#include <tfkeep/batch.h>
#include <tfkeep/dataset.h>
#include <tfkeep/tensor.h>

#include <memory>
#include <optional>
#include <span>
#include <vector>

namespace tfkeep {

/// How to parse one feature, with the semantics of tf.io.parse_example. Nothing is converted: a
/// list of another kind is an error, even an empty one.
struct FeatureSpec {
  enum class Length {
    Fixed,     ///< Exactly the shape's size in each record, or in each step: FixedLenFeature.
    Multiple,  ///< A multiple of it; missing is allowed: FixedLenSequenceFeature in an Example.
    Any,       ///< Missing is allowed: VarLenFeature and RaggedFeature.
  };

  std::string name;
  FeatureKind kind = FeatureKind::None;
  Length length = Length::Fixed;
  Shape shape;
  /// For Fixed, what a record without the feature gets; without one that record is an error. For
  /// Multiple, the one value that to_dense() pads with.
  Feature default_value;
  /// In a SequenceExample's feature lists, not its context. It takes no default.
  bool is_feature_list = false;
  /// Whether a record may lack a Fixed feature or feature list. Its row is then missing.
  bool allow_missing = false;
  /// Whether the bytes must be UTF-8, so that Arrow may take them as strings.
  bool is_text = false;
};

using ParseSpec = std::vector<FeatureSpec>;

/// Parses Examples or SequenceExamples into one column for each entry of `spec`, in its order.
/// With an empty spec there is a column for each name and kind found, in byte order. Throws Corrupt
/// for a record that is no Example, and WrongKind for one that contradicts the spec.
Batch parse_examples(std::span<const std::span<const std::byte>> payloads,
                     const ParseSpec& spec = {});

/// A column that was parsed with `spec` as a tensor of shape [rows] + shape, or, where records
/// vary, [rows, longest] + shape with padding. Throws InvalidArgument for a feature list of any
/// length, which has no such shape.
Tensor to_dense(const Column& column, const FeatureSpec& spec);

struct BatchOptions {
  std::size_t batch_size = 1024;
  ParseSpec spec;
};

/// Reads a dataset in order as batches, parsing ahead on all cores.
/// Threads may share it, and each batch goes to one of them. A forked child reads on by itself.
class ExampleReader {
 public:
  explicit ExampleReader(Dataset dataset, const BatchOptions& options = {});
  ExampleReader(ExampleReader&&) noexcept;
  ExampleReader& operator=(ExampleReader&&) noexcept;
  ~ExampleReader();

  /// The next batch, which the caller may keep; nullopt at the end. Only the last is short. Errors
  /// are those of RecordReader and parse_examples(), and come after every batch before them.
  [[nodiscard]] std::optional<Batch> next();

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace tfkeep

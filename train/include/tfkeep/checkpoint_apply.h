#pragma once

#include <tfkeep/device.h>
#include <tfkeep/optimizer_settings.h>
#include <tfkeep/tensor_source.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tfkeep {

/// Whose arithmetic: the same optimizer differs slightly between them.
enum class OptimizerFamily { Keras3, Keras2, Keras2Legacy, TensorFlow1 };

/// "keras3", "keras2", "legacy" or "tf1".
std::string_view family_name(OptimizerFamily family) noexcept;
std::optional<OptimizerFamily> family_named(std::string_view name) noexcept;

/// What Keras's `get_config()` or `keras.optimizers.serialize()` gives, as JSON.
struct OptimizerConfig {
  std::optional<OptimizerKind> kind;
  /// Without a learning rate if that is a schedule.
  OptimizerSettings settings;
  /// Of a dynamic loss scale around the optimizer.
  std::int64_t dynamic_growth_steps = 2000;
  /// The instance's name, which is its class's unless the program chose one.
  std::string name;

  /// Throws InvalidArgument for a setting that tfkeep would not follow, and Unsupported for a class
  /// that it lacks.
  static OptimizerConfig parse(std::string_view json);
};

struct ApplyOptions {
  /// A checkpoint rarely records its optimizer, so this or the config must name it.
  std::optional<OptimizerKind> kind;
  /// These override what is stored, for this step.
  OptimizerSettings settings;
  /// What is stored overrides this, as it does when Keras restores.
  OptimizerConfig config;
  /// Only for a checkpoint without optimizer state; otherwise the state shows the family.
  std::optional<OptimizerFamily> family;
  /// Where there are several optimizers: the path or scope of the one to step.
  std::string optimizer_path;
  Device device;
  /// Patterns for Keras's exclude_from_weight_decay(), which no checkpoint or config records.
  std::vector<std::string> no_decay;
  /// The `name` that the optimizer was given, if any. State under another name than that of a class
  /// that tfkeep has is Unsupported without this, since it may be any class's.
  std::string name;
};

struct Hyperparameter {
  enum class Origin { Stored, Given, Default };
  std::string_view name;
  double value;
  Origin origin;
  bool is_flag = false;
};

struct AppliedStep {
  /// The checkpoint after the step, computed as it is read; pass it to save_tensors().
  std::shared_ptr<const TensorSource> tensors;
  OptimizerKind kind;
  OptimizerFamily family;
  std::vector<Hyperparameter> hyperparameters;
  /// How many steps had been taken, if the checkpoint counts them.
  std::optional<std::int64_t> steps_before;
  std::size_t weight_count = 0;
  std::size_t fresh_slot_count = 0;
  /// What the user should be told.
  std::vector<std::string> notes;
};

/// One optimizer step on a checkpoint of any size, as the class that wrote it would take it.
/// `gradients` are dense, unscaled, and named as TensorCatalog::resolve() takes the weights.
/// Nothing is guessed: a missing learning rate, slots that do not fit the optimizer or cannot be
/// paired for certain, and a gradient without a weight are InvalidArgument or NotFound.
AppliedStep apply_to_checkpoint(const std::shared_ptr<const TensorSource>& checkpoint,
                                const std::shared_ptr<const TensorSource>& gradients,
                                const ApplyOptions& options);

}  // namespace tfkeep

#pragma once

#include <tfkeep/checkpoint.h>
#include <tfkeep/loss_scale.h>
#include <tfkeep/optimizer_settings.h>
#include <tfkeep/update.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace tfkeep {

/// Dense, sparse, or absent.
struct Gradient {
  Gradient(std::nullopt_t /*none*/ = std::nullopt) {}
  Gradient(Tensor dense) : values(std::move(dense)) {}
  /// One row of `rows` for each index. An index may be repeated.
  static Gradient sparse(Tensor rows, Tensor indices);

  std::optional<Tensor> values;
  std::optional<Tensor> indices;
};

/// What an absent gradient means: the variable is left alone, or takes a step with zeros.
enum class UnconnectedGradients { None, Zero };

struct OptimizerOptions {
  /// Takes the place of the setting `loss_scale_factor`.
  std::optional<LossScale> loss_scale;
  /// Takes the steps on a float32 original of each 16-bit weight. By default, if there is a loss
  /// scale. An element of the weight that is restored or assigned replaces its original.
  std::optional<bool> master_weights;
  UnconnectedGradients unconnected = UnconnectedGradients::None;
  /// The learning rate from the number of finished steps, in place of the setting. Under gradient
  /// accumulation it gets the number of calls, as in Keras.
  std::function<double(std::int64_t)> schedule;
  Stream stream;
  /// Sums a sparse gradient by row, and then changes only those rows and their slots. Keras also
  /// decays and moves the other rows, which takes a pass over the whole table. Not with
  /// `gradient_accumulation_steps`.
  bool lazy = false;
  /// To restore a Keras optimizer that was given a `name`: that name. It hides the class.
  std::string name;
};

/// An optimizer with its slots and step count, and Keras 3's arithmetic. It steps weights in place,
/// on whichever device holds them. Slots are float32, or float64 for float64 weights. Weights are
/// known by their address. Bad arguments throw InvalidArgument and change nothing.
///
/// Threads may share it. Neither a signal handler nor a checkpoint that tracks it sees half a step.
class Optimizer {
 public:
  Optimizer(OptimizerKind kind, const OptimizerSettings& settings = {},
            OptimizerOptions options = {});
  Optimizer(Optimizer&&) noexcept;
  Optimizer& operator=(Optimizer&&) noexcept;
  ~Optimizer();

  /// Creates the slots. A second call must have the same weights, and does nothing.
  void build(const std::vector<Tensor>& weights);
  [[nodiscard]] bool built() const;
  /// Before or after that.
  void exclude_from_weight_decay(const Tensor& weight);

  /// A gradient for each of the weights that it was built with, in that order.
  StepResult apply_gradients(const std::vector<Gradient>& gradients);
  /// For some or all of them, in any order. The first call builds it if need be.
  StepResult apply_gradients(const std::vector<Gradient>& gradients,
                             const std::vector<Tensor>& weights);

  /// With `use_ema`: gives the weights the values of their averages, as at the end of training.
  void finalize_variable_values();
  /// Only for these: some of the weights, or tensors that stand for all of them, in their order.
  void finalize_variable_values(const std::vector<Tensor>& targets);

  /// Adds the built optimizer to a checkpoint, as Keras 3 lays one out, so that each can resume the
  /// other's training. Add the weights first: any that are not there are saved only through it.
  /// State of another class, or slots that this one has no place for, fail a restore as mismatched.
  /// Keras has no count of skipped steps, so that is not saved.
  void track(Trackable& checkpoint, const std::string& name = "optimizer") const;

  /// How many steps have been applied. A skipped one does not count.
  [[nodiscard]] std::int64_t iterations() const;
  /// For the next step. Like Keras, it holds the rate as a float32.
  [[nodiscard]] double learning_rate() const;
  void set_learning_rate(double rate);
  /// Replaces OptimizerOptions::schedule; an empty one goes back to the rate that was set.
  void set_schedule(std::function<double(std::int64_t)> schedule);
  /// Null if it has none.
  [[nodiscard]] const LossScale* loss_scale() const noexcept;
  /// With the defaults filled in.
  [[nodiscard]] OptimizerSettings settings() const;
  /// Replaces them for the next steps, apart from the learning rate. Once it is built, they must
  /// need the same slots.
  void set_settings(const OptimizerSettings& settings);
  /// A weight's slots by their short names, such as "m", with "average", "gradient_accumulator" and
  /// "master" if it has them.
  [[nodiscard]] NamedTensors slots(const Tensor& weight) const;
  /// The counter, the rate and the slots, in the order of Keras's `variables`.
  [[nodiscard]] std::vector<Tensor> variables() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

namespace optimizers {

template <OptimizerKind Kind>
struct Of : Optimizer {
  explicit Of(const OptimizerSettings& settings = {}, OptimizerOptions options = {})
      : Optimizer(Kind, settings, std::move(options)) {}
};

using SGD = Of<OptimizerKind::SGD>;
using Adam = Of<OptimizerKind::Adam>;
using AdamW = Of<OptimizerKind::AdamW>;
using Adamax = Of<OptimizerKind::Adamax>;
using Adagrad = Of<OptimizerKind::Adagrad>;
using Adadelta = Of<OptimizerKind::Adadelta>;
using RMSprop = Of<OptimizerKind::RMSprop>;
using Ftrl = Of<OptimizerKind::Ftrl>;

}  // namespace optimizers

/// Trackable::add() for a tensor on any device. One on a GPU gets a copy on the CPU.
Trackable& track_tensor(Trackable& parent, const std::string& name, const Tensor& tensor,
                        std::string own_name = {});

/// `tf.train.ExponentialMovingAverage` over named variables, on any device. It may be shared as an
/// Optimizer may.
class ExponentialMovingAverage {
 public:
  /// Each shadow starts at its variable's value, in float32 if that has 16 bits. With `zero_debias`
  /// it starts at 0, and average() corrects for that.
  ExponentialMovingAverage(NamedTensors variables, double decay, bool zero_debias = false);

  /// With `num_updates` n, the decay is at most (1 + n) / (10 + n).
  void apply(std::optional<std::int64_t> num_updates = {}, const Stream& stream = {});
  /// Throws NotFound.
  [[nodiscard]] Tensor average(std::string_view name) const;

  /// All its state, under TensorFlow's names: "NAME/ExponentialMovingAverage" and so on.
  [[nodiscard]] NamedTensors state() const;
  /// The variables under their shadows' names: restore into these to evaluate with the averages.
  [[nodiscard]] NamedTensors variables_to_restore() const;
  /// Adds state() below `node`.
  void track(Trackable& node) const;

 private:
  std::shared_ptr<Trackable::Guard> gate_;
  NamedTensors variables_;
  NamedTensors shadows_;
  double decay_;
  /// With `zero_debias`: the average of a constant 1, which is what the others are divided by.
  std::optional<Tensor> weight_;
};

}  // namespace tfkeep

#include "train/apply/stepped_tensors.h"

#include <tfkeep/cast.h>

#include <algorithm>

#include "base/tensor/tensor_stream.h"
#include "train/optimizers/training_state.h"

namespace tfkeep::train {
namespace {

// Few enough that all of a step's inputs stay in the core's cache.
constexpr std::size_t elements_at_once = 16384;

/// Takes one weight's step, a range at a time, and gives out one of the states that result.
class SteppedPiece final : public PieceReader {
 public:
  SteppedPiece(const StepPlan& step, const WeightPlan& weight, std::size_t output)
      : step_(step), weight_(weight), output_(output) {
    if (weight.gradient != nullptr) gradient_.emplace(*step.gradients, *weight.gradient);
    for (std::size_t index = 0; index < weight.states.size(); ++index) {
      const TensorInfo* stored = weight.states[index].stored;
      streams_.push_back(stored != nullptr && is_needed(index)
                             ? std::make_unique<TensorStream>(*step.checkpoint, *stored)
                             : nullptr);
    }
    if (const TensorInfo* rounded = weight.states[0].rounded; rounded != nullptr && is_needed(0))
      rounded_weight_.emplace(*step.checkpoint, *rounded);
  }

  ReadAhead will_read(double begin, double end) override {
    const ReadAhead states = will_read_all(streams_, begin, end);
    return gradient_ ? std::max(states, gradient_->will_read(begin, end)) : states;
  }

  void read(std::uint64_t first, const Tensor& target) override {
    const std::size_t total = target.element_count();
    // Each trip to a GPU is slow, so it gets as much as there is.
    const std::size_t step = step_.device.is_cpu() ? std::min(total, elements_at_once) : total;
    const Shape shape{static_cast<std::int64_t>(step)};
    std::vector<Tensor> memory;
    memory.reserve(weight_.states.size() + 1);
    for (std::size_t index = 0; index < weight_.states.size(); ++index) {
      const auto make = is_needed(index) ? Tensor::uninitialized : Tensor::zeros;
      memory.push_back(make(weight_.states[index].info.dtype, shape));
    }
    if (gradient_) memory.push_back(Tensor::uninitialized(weight_.gradient->dtype, shape));
    std::size_t done = 0;
    do {
      const std::size_t count = std::min(step, total - done);
      std::vector<Tensor> values;
      values.reserve(memory.size());
      for (const Tensor& tensor : memory) values.push_back(tensor.flat_range(0, count));
      const bool rounds = target.dtype() != values[output_].dtype();
      if (!rounds) values[output_] = target.flat_range(done, count);
      load(first + done, values);
      take_step(values);
      if (rounds) cast_into(values[output_], target.flat_range(done, count));
      done += count;
    } while (done < total);
  }

 private:
  [[nodiscard]] bool is_needed(std::size_t index) const {
    return index == output_ || !weight_.states[output_].stands_alone;
  }

  void load(std::uint64_t first, const std::vector<Tensor>& values) {
    if (gradient_) gradient_->read(first, values.back());
    for (std::size_t index = 0; index < streams_.size(); ++index) {
      const std::optional<double>& initial = weight_.states[index].initial;
      if (streams_[index]) {
        streams_[index]->read(first, values[index]);
      } else if (is_needed(index)) {
        cast_into(initial ? filled(DType::Float64, values[index].shape(), *initial) : values[0],
                  values[index]);
      }
    }
    if (!rounded_weight_) return;
    // The weight may have been assigned between the last step and the save.
    const Update weight{
        .weights = Tensor::uninitialized(weight_.states[0].rounded->dtype, values[0].shape()),
        .master = values[0]};
    rounded_weight_->read(first, weight.weights);
    refresh_masters({&weight, 1});
  }

  void take_step(const std::vector<Tensor>& values) const {
    std::vector<Tensor> placed;
    placed.reserve(values.size());
    for (const Tensor& tensor : values) placed.push_back(to_device(tensor, step_.device));
    const auto& decay = step_.options.average_decay;
    const std::size_t last = streams_.size() - 1;
    if (gradient_) {
      Update update{.weights = placed[0],
                    .gradient = usable_gradient(placed.back(), placed[0].dtype()),
                    .known_norm = weight_.gradient_norm,
                    .name = weight_.states[0].info.name};
      update.slots.assign(&placed[1], &placed[decay ? last : last + 1]);
      update.decays = weight_.decays;
      if (decay) update.average = placed[last];
      apply_update(step_.rule, update, step_.options);
    } else {
      update_moving_averages({&placed[last], 1}, {placed.data(), 1}, *decay);
    }
    if (output_ == 0 && step_.overwrites_weights) {
      cast_into(to_device(placed[last], Device::cpu()), values[0]);
    } else if (!step_.device.is_cpu()) {
      copy_into(placed[output_], values[output_]);
    }
  }

  const StepPlan& step_;
  const WeightPlan& weight_;
  std::size_t output_;
  std::optional<TensorStream> gradient_;
  std::optional<TensorStream> rounded_weight_;
  std::vector<std::unique_ptr<TensorStream>> streams_;
};

class Zeros final : public PieceReader {
 public:
  void read(std::uint64_t /*first*/, const Tensor& target) override {
    std::ranges::fill(target.mutable_bytes(), std::byte{0});
  }
};

}  // namespace

DerivedTensor zeroed(const TensorInfo& tensor) {
  return {.info = tensor, .compute = [] { return std::make_unique<Zeros>(); }};
}

std::vector<DerivedTensor> stepped_tensors(const std::shared_ptr<const StepPlan>& step) {
  std::vector<DerivedTensor> tensors;
  for (const WeightPlan& weight : step->weights) {
    for (std::size_t output = 0; output < weight.states.size(); ++output) {
      const WeightPlan::State& state = weight.states[output];
      const auto compute = [step, &weight, output] {
        return std::make_unique<SteppedPiece>(*step, weight, output);
      };
      tensors.push_back({.info = state.info, .compute = compute});
      if (state.rounded != nullptr) tensors.push_back({.info = *state.rounded, .compute = compute});
    }
  }
  return tensors;
}

}  // namespace tfkeep::train

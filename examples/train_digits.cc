// train_digits TRAIN.tfrecord TEST.tfrecord FOLDER: trains a network with one hidden layer, and
// keeps its checkpoints and its log in FOLDER. Kill it at any moment and start it again: it ends
// with the same bits. docs/training.md shows how to make the data.

#include <tfkeep/ops.h>
#include <tfkeep/optimizers.h>
#include <tfkeep/parse_examples.h>
#include <tfkeep/tensor_files.h>
#include <tfkeep/training_run.h>

#include <algorithm>
#include <cmath>
#include <iostream>
#include <random>
#include <vector>

namespace {

using tfkeep::Tensor;

constexpr std::int64_t pixel_count = 64;
constexpr std::int64_t hidden_size = 64;
constexpr std::int64_t class_count = 10;
constexpr std::int64_t batch_size = 64;
constexpr std::int64_t total_steps = 1500;

struct Digits {
  Tensor pixels;
  Tensor labels;
};

Digits read_digits(const char* path) {
  const tfkeep::ParseSpec spec{
      {.name = "pixels", .kind = tfkeep::FeatureKind::Float, .shape = {pixel_count}},
      {.name = "label", .kind = tfkeep::FeatureKind::Int64}};
  tfkeep::ExampleReader reader(tfkeep::Dataset(path), {.batch_size = 100'000, .spec = spec});
  const tfkeep::Batch all = reader.next().value();
  return {to_dense(all.columns[0], spec[0]), to_dense(all.columns[1], spec[1])};
}

/// Chosen by the step alone, so that a restarted run needs no state to see the same batches.
Digits batch_for(std::int64_t step, const Digits& digits) {
  std::mt19937_64 random(step);
  std::vector<std::int64_t> rows(batch_size);
  for (std::int64_t& row : rows)
    row = static_cast<std::int64_t>(random() % digits.labels.element_count());
  return {gather(digits.pixels, Tensor::view_of(rows)),
          gather(digits.labels, Tensor::view_of(rows))};
}

struct Dense {
  Dense(std::int64_t inputs, std::int64_t outputs)
      : kernel(Tensor::zeros(tfkeep::DType::Float32, {inputs, outputs})),
        bias(Tensor::zeros(tfkeep::DType::Float32, {outputs})) {
    std::mt19937_64 random(outputs);
    const float limit = std::sqrt(6.0F / static_cast<float>(inputs + outputs));
    for (float& weight : kernel.mutable_values<float>())
      weight = std::uniform_real_distribution(-limit, limit)(random);
  }

  /// Under the names of a Keras 3 layer's attributes.
  void track(tfkeep::Trackable& layer) const {
    layer.add("_kernel", kernel);
    layer.add("bias", bias);
  }

  Tensor operator()(const Tensor& inputs) const {
    Tensor outputs = tensordot(inputs, kernel, 1);
    const auto values = outputs.mutable_values<float>();
    const auto biases = bias.values<float>();
    for (std::size_t i = 0; i < values.size(); ++i) values[i] += biases[i % biases.size()];
    return outputs;
  }

  Tensor kernel;
  Tensor bias;
};

Tensor relu(Tensor values) {
  for (float& value : values.mutable_values<float>()) value = std::max(value, 0.0F);
  return values;
}

/// Returns the mean cross-entropy, and turns `logits` into its gradient.
float cross_entropy(const Tensor& logits, const Tensor& labels) {
  float loss = 0;
  for (std::int64_t example = 0; example < batch_size; ++example) {
    const auto row = logits.mutable_values<float>().subspan(example * class_count, class_count);
    const std::int64_t label = labels.values<std::int64_t>()[example];
    const float highest = std::ranges::max(row);
    float sum = 0;
    for (float& value : row) sum += value = std::exp(value - highest);
    loss -= std::log(row[label] / sum) / batch_size;
    row[label] -= sum;
    for (float& value : row) value /= sum * batch_size;
  }
  return loss;
}

struct Network {
  Dense hidden{pixel_count, hidden_size};
  Dense output{hidden_size, class_count};

  float train(const Digits& batch, tfkeep::Optimizer& optimizer) const {
    const Tensor activations = relu(hidden(batch.pixels));
    const Tensor output_gradient = output(activations);
    const float loss = cross_entropy(output_gradient, batch.labels);

    const Tensor hidden_gradient = tensordot(output_gradient, transpose(output.kernel), 1);
    const auto values = hidden_gradient.mutable_values<float>();
    for (std::size_t i = 0; i < values.size(); ++i)
      values[i] *= activations.values<float>()[i] > 0 ? 1 : 0;

    const Tensor ones = Tensor::copy_of(std::vector<float>(batch_size, 1));
    optimizer.apply_gradients({tensordot(transpose(batch.pixels), hidden_gradient, 1),
                               tensordot(ones, hidden_gradient, 1),
                               tensordot(transpose(activations), output_gradient, 1),
                               tensordot(ones, output_gradient, 1)});
    return loss;
  }
};

double accuracy_of(const Tensor& logits, const Tensor& labels) {
  double right = 0;
  for (std::size_t example = 0; example < labels.element_count(); ++example) {
    const auto row = logits.values<float>().subspan(example * class_count, class_count);
    right += std::ranges::max_element(row) - row.begin() == labels.values<std::int64_t>()[example]
                 ? 1
                 : 0;
  }
  return right / static_cast<double>(labels.element_count());
}

}  // namespace

int main(int count, char** words) try {
  if (count != 4)
    throw std::invalid_argument("usage: train_digits TRAIN.tfrecord TEST.tfrecord FOLDER");
  const Digits training = read_digits(words[1]);
  const Digits held_out = read_digits(words[2]);

  const Network network;
  tfkeep::optimizers::AdamW optimizer({.learning_rate = 0.005, .global_clipnorm = 1});
  optimizer.build(
      {network.hidden.kernel, network.hidden.bias, network.output.kernel, network.output.bias});

  tfkeep::Checkpoint checkpoint;
  network.hidden.track(checkpoint.child("hidden"));
  network.output.track(checkpoint.child("output"));
  optimizer.track(checkpoint);

  const tfkeep::RunConfig config(
      {.model_dir = words[3], .save_summary_steps = 10, .save_checkpoints_steps = 50});
  tfkeep::TrainingRun run(config, checkpoint);
  while (run.next(total_steps)) {
    const float loss = network.train(batch_for(run.step(), training), optimizer);
    if (tfkeep::SummaryWriter* log = run.summaries()) {
      log->add_scalar("loss", loss, run.step());
      log->add_histogram("hidden/kernel", network.hidden.kernel, run.step());
    }
  }

  const Tensor logits = network.output(relu(network.hidden(held_out.pixels)));
  save_tensors(tfkeep::source_of({{"logits", logits}}),
               config.settings().model_dir / "results/held_out.npz", {.replace = true});
  std::cout << "held-out accuracy after " << run.step()
            << " steps: " << accuracy_of(logits, held_out.labels) << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

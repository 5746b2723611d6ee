// Trains a small classifier at three learning rates, and fills every TensorBoard dashboard.
// Usage: log_dashboards [LOGDIR], and then: tensorboard --logdir LOGDIR

#include <tfkeep/summary_writer.h>
#include <tfkeep/trace_export.h>

#include <cmath>
#include <cstdio>
#include <random>
#include <vector>

namespace {

using tfkeep::Shape;
using tfkeep::SummaryWriter;
using tfkeep::Tensor;
using tfkeep::TraceSpan;

constexpr int samples = 200, features = 64, steps = 60;

/// Noisy 8 by 8 pictures, whose left or right half is the brighter.
struct Data {
  Data() {
    std::mt19937 random(1);
    std::uniform_real_distribution<float> noise(0, 0.9F);
    for (int i = 0; i < samples; ++i) {
      labels.push_back(static_cast<float>(i % 2));
      for (int j = 0; j < features; ++j) {
        pixels.push_back(noise(random) + (j % 8 / 4 == i % 2 ? 0.08F : 0));
      }
    }
  }
  std::vector<float> pixels, labels;
};

struct Model {
  /// Returns the loss.
  double forward(const Data& data) {
    const TraceSpan span("forward");
    double loss = 0;
    for (int i = 0; i < samples; ++i) {
      float logit = 0;
      for (int j = 0; j < features; ++j)
        logit += weights[j] * (data.pixels[i * features + j] - 0.5F);
      predictions[i] = 1 / (1 + std::exp(-logit));
      loss -= std::log(data.labels[i] != 0 ? predictions[i] : 1 - predictions[i]) / samples;
    }
    return loss;
  }

  void update(const Data& data, float rate) {
    const TraceSpan span("update");
    for (int i = 0; i < samples; ++i) {
      const float change = rate * (data.labels[i] - predictions[i]) / samples;
      for (int j = 0; j < features; ++j)
        weights[j] += change * (data.pixels[i * features + j] - 0.5F);
    }
  }

  std::vector<float> weights = std::vector<float>(features);
  std::vector<float> predictions = std::vector<float>(samples);
};

void train(SummaryWriter& writer, const Data& data, float rate) {
  Model model;
  for (int step = 0; step < steps; ++step) {
    const TraceSpan span("step");
    const tfkeep::StepScope at_step(step);
    const tfkeep::NameScope in_train("train");
    writer.add_scalar("loss", model.forward(data));
    model.update(data, rate);

    const tfkeep::RecordIf sometimes(step % 10 == 9);
    writer.add_histogram("weights", model.weights);
    writer.add_pr_curve("right half", data.labels, model.predictions);
  }
}

void describe(SummaryWriter& writer, const Data& data) {
  const tfkeep::StepScope at_start(0);
  const Tensor pictures = Tensor::view_of(data.pixels, Shape{samples, 8, 8});
  writer.add_image_grid("pictures", pictures, {}, "NHW", 20);
  writer.add_text("task", "Which **half** of the picture is the brighter?");

  std::vector<std::string> sides;
  sides.reserve(samples);
  for (const float label : data.labels) sides.emplace_back(label != 0 ? "right" : "left");
  writer.add_embedding("pictures", {.vectors = pictures.reshaped({samples, features}),
                                    .labels = {{"side", sides}},
                                    .thumbnails = pictures});

  tfkeep::Graph graph;
  const auto pixels =
      graph.add({.name = "pixels", .op = "Input", .shape = Shape{samples, features}});
  const auto weights = graph.add({.name = "dense/weights", .op = "Variable"});
  const auto logits =
      graph.add({.name = "dense/logits", .op = "MatMul", .inputs = {pixels, weights}});
  graph.add({.name = "predictions", .op = "Sigmoid", .inputs = {logits}});
  writer.add_graph(graph);

  using Lines = tfkeep::ChartCategory::Lines;
  writer.add_custom_scalars({{.title = "Training", .charts = {Lines{"Losses", {"train/.*"}}}}});

  std::vector<float> tone(4000);
  for (std::size_t i = 0; i < tone.size(); ++i)
    tone[i] = std::sin(static_cast<float>(i) * 0.35F) / 2;
  writer.add_audio("tone", Tensor::view_of(tone), 8000);

  const float corners[] = {1, 1, 1, -1, -1, 1, 1, -1, -1, -1, 1, -1};
  const int faces[] = {0, 1, 2, 0, 3, 1, 0, 2, 3, 1, 3, 2};
  const int colors[] = {255, 0, 0, 0, 255, 0, 0, 0, 255, 255, 255, 0};
  writer.add_mesh("tetrahedron", {.vertices = Tensor::view_of(corners, Shape{4, 3}),
                                  .faces = Tensor::view_of(faces, Shape{4, 3}),
                                  .colors = Tensor::view_of(colors, Shape{4, 3})});
}

}  // namespace

int main(int count, char** words) try {
  const std::filesystem::path logdir = count > 1 ? words[1] : "runs";
  const Data data;
  for (const int rate : {1, 3, 10}) {
    SummaryWriter writer(logdir / ("rate-" + std::to_string(rate)));
    writer.add_hparams({{"learning_rate", rate}, {"optimizer", "sgd"}, {"bias", false}});
    if (rate == 1) describe(writer, data);

    if (rate == 1) tfkeep::trace_on();
    train(writer, data, static_cast<float>(rate));
    if (rate == 1) tfkeep::trace_export(writer, "training", steps);
    writer.close();
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}

// update_bench DEVICE rules: a line for each dense rule and size: its name, the elements, its time,
// and that of the streaming limit: a bare loop over the same arrays, or on a GPU a copy of as many
// bytes.
// update_bench DEVICE adam|bfloat16|whole SIZE...: the time of a step over tensors of those sizes,
// then what torch_steps.py also prints of the first step, and for the CPU's whole step a line with
// a bare loop's time.

#include <fmt/core.h>
#include <tfkeep/cast.h>
#include <tfkeep/update.h>

#include <array>
#include <cstdio>

#include "bench/kernels/timing.h"
#include "kernels/tasks.h"

namespace {

using namespace tfkeep;

Tensor pattern(std::int64_t size, std::int64_t period, float offset, DType dtype, Device device) {
  const Tensor tensor = Tensor::uninitialized(DType::Float32, {size});
  std::int64_t phase = 0;
  for (float& value : tensor.mutable_values<float>()) {
    value = static_cast<float>(phase) / 128 + offset;
    phase = phase + 1 == period ? 0 : phase + 1;
  }
  return to_device(dtype == DType::Float32 ? tensor : cast(tensor, dtype), device);
}

/// On a GPU, calls are queued ten at a time, as a training loop would.
template <class Work>
double seconds_on(Device device, const Work& work, double budget) {
  if (device.is_cpu()) return bench::best_seconds(work, budget);
  const auto queue = [&] {
    for (int call = 0; call < 10; ++call) work();
    synchronize(device);
  };
  return bench::best_seconds(queue, budget) / 10;
}

template <std::size_t Written>
#if defined(__x86_64__) && !defined(__clang__)
[[gnu::target_clones("avx512f", "avx2", "default")]]
#endif
void stream(const float* read, std::array<float*, 4> written, std::size_t begin, std::size_t end) {
#pragma omp simd
  for (std::size_t i = begin; i < end; ++i) {
    const float value = read[i];
    written[0][i] += value;
    if constexpr (Written > 1) written[1][i] += value;
    if constexpr (Written > 2) written[2][i] += value;
    if constexpr (Written > 3) written[3][i] += value;
  }
}

double streaming_seconds(const Update& update, double budget) {
  const std::size_t slots = update.slots.size();
  const Device device = update.weights.device();
  if (!device.is_cpu()) {
    const double copy =
        seconds_on(device, [&] { start_copy(update.gradient, update.weights); }, budget);
    return copy / 2 * static_cast<double>(3 + 2 * slots);
  }
  const float* read = update.gradient.values<float>().data();
  std::array<float*, 4> written{update.weights.mutable_values<float>().data()};
  for (std::size_t i = 0; i < slots; ++i)
    written[i + 1] = update.slots[i].mutable_values<float>().data();
  const auto range = [&](std::size_t begin, std::size_t end) {
    if (slots == 0) stream<1>(read, written, begin, end);
    if (slots == 1) stream<2>(read, written, begin, end);
    if (slots == 2) stream<3>(read, written, begin, end);
    if (slots == 3) stream<4>(read, written, begin, end);
  };
  return bench::best_seconds(
      [&] { kernels::run_ranges(update.weights.element_count(), 4 * (2 + slots), range); }, budget);
}

/// The whole step's traffic alone: one pass over the gradients, and then one over everything.
double bare_step_seconds(std::span<const Update> updates) {
  struct Piece {
    const float* read;
    std::array<float*, 4> written;
    std::size_t begin, end;
  };
  const auto floats = [](const Tensor& tensor) { return tensor.mutable_values<float>().data(); };
  constexpr std::size_t length = 256 << 10;
  std::vector<Piece> pieces;
  for (const Update& update : updates) {
    const std::size_t count = update.weights.element_count();
    for (std::size_t begin = 0; begin < count; begin += length) {
      pieces.push_back({floats(update.gradient),
                        {floats(update.weights), floats(update.slots[0]), floats(update.slots[1]),
                         floats(*update.average)},
                        begin,
                        std::min(count, begin + length)});
    }
  }
  const auto for_pieces = [&](auto visit) {
    parallel_for(pieces.size(), thread_count(),
                 [&](std::size_t index, std::size_t) { visit(pieces[index]); });
  };
  return bench::best_seconds(
      [&] {
        for_pieces([](const Piece& piece) {
          for (std::size_t i = piece.begin; i < piece.end; i += 16)
            static_cast<const volatile float*>(piece.read)[i];
        });
        for_pieces([](const Piece& piece) {
          stream<4>(piece.read, piece.written, piece.begin, piece.end);
        });
      },
      0.3);
}

void time_rules(Device device) {
  using namespace rules;
  const std::pair<const char*, Rule> named[] = {
      {"GradientDescent", GradientDescent{}},
      {"ProximalGradientDescent", ProximalGradientDescent{0.01, 0.1, 0.1}},
      {"Momentum", Momentum{}},
      {"KerasMomentum", KerasMomentum{}},
      {"Adagrad", Adagrad{}},
      {"AdagradV2", Adagrad{.epsilon = 1e-7}},
      {"ProximalAdagrad", ProximalAdagrad{0.01, 0.1, 0.1}},
      {"AdagradDA", AdagradDA{0.01, 0.1, 0.1}},
      {"Adadelta", Adadelta{}},
      {"RMSProp", RMSProp{.momentum = 0.9}},
      {"CenteredRMSProp", RMSProp{.momentum = 0.9, .centered = true}},
      {"Adam", Adam{}},
      {"AdamWithAmsgrad", Adam{.amsgrad = true}},
      {"AdaMax", AdaMax{}},
      {"Ftrl", Ftrl{.l1 = 0.1, .l2 = 0.1}},
      {"FtrlV2", Ftrl{.l1 = 0.1, .l2 = 0.1, .l2_shrinkage = 0.1}},
      {"AddSign", AddSign{}},
      {"PowerSign", PowerSign{}}};
  for (const std::int64_t size : {1 << 10, 1 << 20, 32 << 20}) {
    std::vector<Tensor> arrays;
    for (const int period : {251, 241, 239, 233, 229})
      arrays.push_back(pattern(size, period, 0.5F, DType::Float32, device));
    const double budget = size > 1 << 20 ? 0.08 : 0.01;
    for (const auto& [name, rule] : named) {
      const Update update{
          .weights = arrays[0],
          .slots = {arrays.begin() + 2, arrays.begin() + 2 + std::ssize(slot_names(rule))},
          .gradient = arrays[1]};
      const double limit = streaming_seconds(update, budget);
      fmt::print(
          "{} {} {} {}\n", name, size,
          seconds_on(device, [&, &chosen = rule] { apply_update(chosen, update); }, budget), limit);
    }
  }
}

void time_step(Device device, std::string_view kind, std::span<char*> sizes) {
  const DType dtype = kind == "bfloat16" ? DType::BFloat16 : DType::Float32;
  const rules::Adam rule{.learning_rate = 0.125, .beta1_power = 0.9, .beta2_power = 0.999};
  StepOptions options;
  if (kind == "whole")
    options = {
        .loss_scale = 4, .skip_nonfinite = true, .clip_global_norm = 1000, .average_decay = 0.75};
  std::vector<Update> updates;
  for (const char* word : sizes) {
    const std::int64_t size = std::stoll(word);
    updates.push_back({.weights = pattern(size, 251, -1, dtype, device),
                       .slots = {zeros_on(device, dtype, {size}), zeros_on(device, dtype, {size})},
                       .gradient = pattern(size, 241, -0.25F, dtype, device)});
    if (kind == "whole") updates.back().average = zeros_on(device, dtype, {size});
  }
  apply_updates(rule, updates, options);
  std::vector<double> sums(3);
  for (const Update& update : updates) {
    const std::vector<double> squares = squared_norms(
        {{update.weights, update.slots[0], update.average.value_or(update.slots[1])}});
    std::ranges::transform(sums, squares, sums.begin(), std::plus());
  }
  const double seconds = seconds_on(device, [&] { apply_updates(rule, updates, options); }, 0.3);
  fmt::print("{} {} {} {}\n", seconds, sums[0], sums[1], sums[2]);
  if (kind == "whole" && device.is_cpu()) fmt::print("{}\n", bare_step_seconds(updates));
}

}  // namespace

int main(int count, char** words) try {
  if (count < 3)
    throw std::invalid_argument("usage: update_bench DEVICE rules|adam|bfloat16|whole [SIZE...]");
  const Device device = Device::parse(words[1]);
  if (std::string_view(words[2]) == "rules") {
    time_rules(device);
  } else {
    time_step(device, words[2], {words + 3, words + count});
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}

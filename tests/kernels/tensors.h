#pragma once

// Tensors and rules that the kernels' tests share.

#include <gmock/gmock.h>
#include <tfkeep/cast.h>
#include <tfkeep/update.h>

#include <algorithm>
#include <random>
#include <string>
#include <vector>

#include "tests/support/support.h"

namespace tfkeep::test {

inline constexpr DType float_types[] = {DType::Float32, DType::Float64, DType::Float16,
                                        DType::BFloat16};

inline Tensor floats(const std::vector<float>& values, std::optional<Shape> shape = {}) {
  return Tensor::copy_of(values, std::move(shape));
}

inline Tensor integers(const std::vector<std::int64_t>& values, std::optional<Shape> shape = {}) {
  return Tensor::copy_of(values, std::move(shape));
}

inline std::vector<double> numbers_of(const Tensor& tensor) {
  const Tensor wide = cast(to_device(tensor, Device::cpu()), DType::Float64);
  return {wide.values<double>().begin(), wide.values<double>().end()};
}

inline std::string bits_of(const Tensor& tensor) {
  const Tensor near = to_device(tensor, Device::cpu());
  return {reinterpret_cast<const char*>(near.bytes().data()), near.bytes().size()};
}

inline Tensor uniform(std::mt19937_64& random, DType dtype, const Shape& shape, double low = -1,
                      double high = 1) {
  const Tensor wide = Tensor::uninitialized(DType::Float64, shape);
  for (double& value : wide.mutable_values<double>()) {
    value = low + (high - low) * static_cast<double>(random() >> 11) * 0x1p-53;
  }
  return cast(wide, dtype);
}

inline Tensor misaligned(const Tensor& tensor) {
  const auto memory = std::make_shared<std::string>("?" + bits_of(tensor));
  return Tensor::view_on(Device::cpu(), tensor.dtype(), tensor.shape(), memory->data() + 1, memory);
}

/// Every formula, down each of its branches.
inline std::vector<Rule> every_rule() {
  using namespace rules;
  return {GradientDescent{0.1},
          ProximalGradientDescent{0.1, 0.5, 0.2},
          Momentum{},
          KerasMomentum{.nesterov = true},
          Adagrad{0.1, 1e-3, Epsilon::InsideRoot},
          Adagrad{.learning_rate = 0.1, .update_slots = false},
          ProximalAdagrad{0.1, 0.5, 0.2},
          AdagradDA{0.1, 0.1, 0.2, 3},
          Adadelta{0.5},
          RMSProp{0.1},
          RMSProp{.learning_rate = 0.1, .momentum = 0.5, .centered = true},
          Adam{.learning_rate = 0.1, .beta1_power = 0.81, .beta2_power = 0.5, .nesterov = true},
          Adam{.learning_rate = 0.1, .amsgrad = true},
          AdaMax{0.1},
          Ftrl{.learning_rate = 0.1, .l1 = 0.3, .l2 = 0.1, .l2_shrinkage = 0.1},
          Ftrl{.learning_rate = 0.1, .learning_rate_power = -0.7, .keep_nan = true},
          AddSign{},
          PowerSign{}};
}

/// A dense update, with slots that keep every root real.
inline Update random_update(std::mt19937_64& random, const Rule& rule, DType dtype,
                            const Shape& shape) {
  Update update{.weights = uniform(random, dtype, shape),
                .gradient = uniform(random, dtype, shape)};
  for (const std::string_view slot : slot_names(rule)) {
    update.slots.push_back(slot == "mg" ? uniform(random, dtype, shape, -0.2, 0.2)
                                        : uniform(random, dtype, shape, 0.5, 1));
  }
  return update;
}

/// Gives `update` a gradient for `count` random rows, which repeat.
inline void make_sparse(std::mt19937_64& random, Update& update, std::int64_t count) {
  std::vector<std::int64_t> sizes = update.weights.shape().sizes();
  std::vector<std::int64_t> rows(static_cast<std::size_t>(count));
  for (std::int64_t& row : rows) row = static_cast<std::int64_t>(random() >> 1) % sizes[0];
  sizes[0] = count;
  update.indices = integers(rows);
  update.gradient = uniform(random, update.gradient.dtype(), Shape(sizes));
}

/// Dense and sparse updates whose sizes lie around those of a GPU's packets and blocks.
inline std::vector<Update> assorted_updates(std::mt19937_64& random, const Rule& rule,
                                            DType dtype) {
  std::vector<Update> updates;
  for (const std::int64_t size : {1, 0, 4096, 7, 8195})
    updates.push_back(random_update(random, rule, dtype, {size}));
  for (const auto& [width, entries] : {std::pair(1, 30), {5, 0}, {67, 200}}) {
    make_sparse(random, updates.emplace_back(random_update(random, rule, dtype, {100, width})),
                entries);
  }
  return updates;
}

/// `update` with each tensor passed through `change`.
template <class Change>
Update mapped(Update update, Change change) {
  for (Tensor* tensor : {&update.weights, &update.gradient}) *tensor = change(*tensor);
  for (Tensor& slot : update.slots) slot = change(slot);
  for (auto* tensor : {&update.indices, &update.master, &update.average}) {
    if (*tensor) *tensor = change(**tensor);
  }
  return update;
}

inline Update cloned(const Update& update) {
  return mapped(update, [](const Tensor& tensor) { return tensor.clone(); });
}

inline std::vector<Tensor> written_by(const Update& update) {
  std::vector<Tensor> written = update.slots;
  written.push_back(update.weights);
  if (update.master) written.push_back(*update.master);
  if (update.average) written.push_back(*update.average);
  return written;
}

inline bool same_bits(const Update& left, const Update& right) {
  return std::ranges::equal(written_by(left), written_by(right), {}, bits_of, bits_of);
}

inline std::string message_of(const std::function<void()>& action) {
  return error_from(action).what();
}

}  // namespace tfkeep::test

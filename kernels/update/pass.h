#pragma once

// The fused pass over one variable, as every driver runs it.

#include <tfkeep/dtype.h>

#include <cstddef>
#include <cstdint>

#include "kernels/cast/narrow_float.h"
#include "kernels/unaligned.h"
#include "kernels/update/formulas.h"

namespace tfkeep::kernels {

/// Floats at any alignment, on the driver's device. Null if the pass has no use for them.
struct Floats {
  std::byte* data = nullptr;
  DType dtype = DType::Float32;

  [[nodiscard]] TFKEEP_KERNEL_INLINE std::size_t element_size() const {
    return dtype == DType::Float32 ? 4 : dtype == DType::Float64 ? 8 : 2;
  }
};

template <class T>
struct Clip {
  bool on = false;
  T low = 0, high = 0;
};

template <class T>
struct Pass {
  Floats weights;
  Floats rounded_weights;
  Floats gradient;
  /// Laid out like the gradient; see formulas::Gradient.
  Floats gradient_sizes;
  Floats average;
  Floats slots[3];
  /// Whether any field below, `rounded_weights`, `gradient_sizes` or `average` is in use.
  bool has_extras = false;
  /// Whether one of `rounded_weights` that is not the rounding of its weight replaces that.
  bool rounded_weights_count = false;
  T gradient_factor = 1;
  Clip<T> gradient_clip;
  T weight_decay = 0;
  Clip<T> weight_clip;
  formulas::Mean<T> average_mean{};

  /// Calls visit(floats) for each that is in use.
  template <class Visit>
  void for_each_array(Visit visit) const {
    for (const Floats* floats : {&weights, &rounded_weights, &gradient, &gradient_sizes, &average,
                                 &slots[0], &slots[1], &slots[2]}) {
      if (floats->data != nullptr) visit(*floats);
    }
  }
};

/// Loads, updates and stores the Memory::Number at element `at`, whose gradient is at `from`.
template <class Memory, class Formula, class T>
TFKEEP_KERNEL_INLINE void update_at(const Formula& formula, const Pass<T>& pass, std::size_t at,
                                    std::size_t from) {
  using Number = typename Memory::Number;
  using Loaded = typename Memory::Loaded;
  constexpr int slots = Formula::slot_count;
  const bool has_first = slots > 0 && (slots < 3 || pass.slots[0].data != nullptr);
  const bool has_third = slots > 2 && pass.slots[2].data != nullptr;
  const bool has_average = pass.has_extras && pass.average.data != nullptr;
  const bool has_sizes = slots > 0 && pass.has_extras && pass.gradient_sizes.data != nullptr;
  const bool checks_rounded = Memory::mixes_types && pass.has_extras && pass.rounded_weights_count;
  const Loaded loaded_grad = Memory::load(pass.gradient, from);
  const Loaded loaded_sizes = has_sizes ? Memory::load(pass.gradient_sizes, from) : Loaded(0);
  const Loaded loaded_rounded = checks_rounded ? Memory::load(pass.rounded_weights, at) : Loaded(0);
  const Loaded loaded_weight = Memory::load(pass.weights, at);
  const Loaded loaded_first = has_first ? Memory::load(pass.slots[0], at) : Loaded(0);
  const Loaded loaded_second = slots > 1 ? Memory::load(pass.slots[1], at) : Loaded(0);
  const Loaded loaded_third = has_third ? Memory::load(pass.slots[2], at) : Loaded(0);
  const Loaded loaded_average = has_average ? Memory::load(pass.average, at) : Loaded(0);
  Number grad = loaded_grad;
  Number weight = loaded_weight;
  // NOLINTBEGIN(performance-unnecessary-copy-initialization): unchanged only where unused
  Number first = loaded_first;
  Number second = loaded_second;
  Number third = loaded_third;
  // NOLINTEND(performance-unnecessary-copy-initialization)

  if constexpr (Memory::mixes_types) {
    if (checks_rounded) {
      const Number rounded = loaded_rounded;  // NOLINT(performance-unnecessary-copy-initialization)
      weight = select(Memory::rounded_to(pass.rounded_weights.dtype, weight) == rounded, weight,
                      rounded);
    }
  }
  if (pass.has_extras) {
    grad = grad * pass.gradient_factor;
    if (pass.gradient_clip.on) {
      grad = clamped(grad, Number(pass.gradient_clip.low), Number(pass.gradient_clip.high));
    }
    if (pass.weight_decay != 0) weight = weight - weight * pass.weight_decay;
  }

  const formulas::Gradient<Number> gradient{grad, loaded_sizes, has_sizes};
  if constexpr (slots == 0) formula(weight, gradient);
  if constexpr (slots == 1) formula(weight, gradient, first);
  if constexpr (slots == 2) formula(weight, gradient, first, second);
  if constexpr (slots == 3) formula(weight, gradient, first, second, third);

  if (pass.has_extras) {
    if (pass.weight_clip.on) {
      weight = clamped(weight, Number(pass.weight_clip.low), Number(pass.weight_clip.high));
    }
    if (Memory::mixes_types && pass.rounded_weights.data != nullptr) {
      Memory::store(pass.rounded_weights, at, weight);
    }
    if (has_average) {
      Number average = loaded_average;
      pass.average_mean.approach(average, weight);
      Memory::store(pass.average, at, average);
    }
  }
  Memory::store(pass.weights, at, weight);
  if (has_first) Memory::store(pass.slots[0], at, first);
  if (slots > 1) Memory::store(pass.slots[1], at, second);
  if (has_third) Memory::store(pass.slots[2], at, third);
}

TFKEEP_KERNEL_INLINE float widen_as(DType dtype, std::uint32_t code) {
  return dtype == DType::BFloat16 ? widen<bfloat16_format>(code) : widen<float16_format>(code);
}

TFKEEP_KERNEL_INLINE std::uint32_t narrow_as(DType dtype, float value) {
  return dtype == DType::BFloat16 ? narrow<bfloat16_format>(value) : narrow<float16_format>(value);
}

/// Reaches one element at a time. With `Mixed`, an array may also hold either 16-bit type.
template <class T, bool Mixed>
struct ScalarMemory {
  using Number = T;
  using Loaded = T;  ///< What load() gives, which converts to a Number.
  static constexpr std::size_t width = 1;
  static constexpr bool mixes_types = Mixed;

  TFKEEP_KERNEL_INLINE static T load(const Floats& floats, std::size_t at) {
    if constexpr (Mixed) {
      if (floats.dtype != DType::Float32) {
        return widen_as(floats.dtype, element<std::uint16_t>(floats, at)->value);
      }
    }
    return element<T>(floats, at)->value;
  }

  TFKEEP_KERNEL_INLINE static void store(const Floats& floats, std::size_t at, T value) {
    if constexpr (Mixed) {
      if (floats.dtype != DType::Float32) {
        element<std::uint16_t>(floats, at)->value =
            static_cast<std::uint16_t>(narrow_as(floats.dtype, value));
        return;
      }
    }
    element<T>(floats, at)->value = value;
  }

  /// What a store in that 16-bit type would leave of `value`.
  TFKEEP_KERNEL_INLINE static T rounded_to(DType dtype, T value) {
    return widen_as(dtype, narrow_as(dtype, value));
  }

 private:
  template <class Stored>
  TFKEEP_KERNEL_INLINE static auto* element(const Floats& floats, std::size_t at) {
    return reinterpret_cast<Unaligned<Stored>*>(floats.data) + at;
  }
};

}  // namespace tfkeep::kernels

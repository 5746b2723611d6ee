#pragma once

// Each rule's arithmetic, once, for every loop. T is the type to compute in. A formula takes the
// weight, the gradient and `slot_count` slots; one that a setting leaves unused is never stored.

#include <variant>

#include "kernels/update/arithmetic.h"

namespace tfkeep::kernels::formulas {

/// An element's gradient. If a sparse gradient repeats its row, `value` is the sum of the entries,
/// and Keras 3 also squares each entry, or takes its magnitude, before it adds them up.
template <class Number>
struct Gradient {
  Number value;
  /// With `has_sizes`: the sum of the entries' squares, or for AdaMax of their magnitudes.
  Number sizes;
  bool has_sizes;

  TFKEEP_KERNEL_INLINE Number square() const { return has_sizes ? sizes : value * value; }
  TFKEEP_KERNEL_INLINE Number size() const { return has_sizes ? sizes : magnitude(value); }
  TFKEEP_KERNEL_INLINE Gradient times(const Number& factor) const {
    return {factor * value, factor * factor * sizes, has_sizes};
  }
};

/// A running mean. TensorFlow writes it in two ways, which round differently.
template <class T>
struct Mean {
  T keep, take;
  template <class Number>
  TFKEEP_KERNEL_INLINE void approach(Number& mean, const Number& x) const {
    mean = mean + (x - mean) * take;
  }
  template <class Number>
  TFKEEP_KERNEL_INLINE void mix(Number& mean, const Number& x) const {
    mean = mean * keep + x * take;
  }
};

/// A square root with an epsilon on either side of it.
template <class T>
struct Root {
  T inside, outside;
  template <class Number>
  TFKEEP_KERNEL_INLINE Number operator()(const Number& x) const {
    return square_root(x + inside) + outside;
  }
};

template <class T>
struct Descent {
  static constexpr int slot_count = 0;
  T rate;
  template <class Number>
  TFKEEP_KERNEL_INLINE void operator()(Number& weight, const Gradient<Number>& grad) const {
    weight = weight - grad.value * rate;
  }
};

/// The moving average as a rule, whose "gradient" is the value to follow.
template <class T>
struct Follow {
  static constexpr int slot_count = 0;
  Mean<T> mean;
  template <class Number>
  TFKEEP_KERNEL_INLINE void operator()(Number& average, const Gradient<Number>& target) const {
    mean.approach(average, target.value);
  }
};

/// Takes no step, for a pass that only does what comes before and after a rule.
template <class T>
struct Keep {
  static constexpr int slot_count = 0;
  template <class Number>
  TFKEEP_KERNEL_INLINE void operator()(Number& /*weight*/, const Gradient<Number>& /*grad*/) const {
  }
};

/// Adds an entry of a sparse gradient to the two sums of a Gradient.
template <class T>
struct AddEntry {
  static constexpr int slot_count = 1;
  bool squares;
  template <class Number>
  TFKEEP_KERNEL_INLINE void operator()(Number& sum, const Gradient<Number>& entry,
                                       Number& sizes) const {
    sum = sum + entry.value;
    sizes = sizes + (squares ? entry.square() : entry.size());
  }
};

template <class T>
struct ProximalDescent {
  static constexpr int slot_count = 0;
  T rate, l1, l2;
  template <class Number>
  TFKEEP_KERNEL_INLINE void operator()(Number& weight, const Gradient<Number>& grad) const {
    at_rate(Number(rate), weight, grad.value);
  }
  template <class Number>
  TFKEEP_KERNEL_INLINE void at_rate(const Number& step, Number& weight, const Number& grad) const {
    weight = shrunk(weight - grad * step, step * l1) / (step * l2 + T(1));
  }
};

/// Both momentum rules: one scales the velocity as it is used, the other as it is gathered.
template <class T>
struct Momentum {
  static constexpr int slot_count = 1;
  T momentum, gather_rate, use_rate;
  bool nesterov;
  template <class Number>
  TFKEEP_KERNEL_INLINE void operator()(Number& weight, const Gradient<Number>& grad,
                                       Number& velocity) const {
    const Number push = grad.value * gather_rate;
    velocity = velocity * momentum + push;
    if (nesterov) {
      weight = weight + (push * use_rate + velocity * momentum * use_rate);
    } else {
      weight = weight + velocity * use_rate;
    }
  }
};

template <class T>
struct Adagrad {
  static constexpr int slot_count = 1;
  T rate;
  Root<T> root;
  bool update_slots;
  template <class Number>
  TFKEEP_KERNEL_INLINE void operator()(Number& weight, const Gradient<Number>& grad,
                                       Number& squares) const {
    if (update_slots) squares = squares + grad.square();
    weight = weight - grad.value * rate / root(squares);
  }
};

template <class T>
struct ProximalAdagrad {
  static constexpr int slot_count = 1;
  ProximalDescent<T> descent;
  template <class Number>
  TFKEEP_KERNEL_INLINE void operator()(Number& weight, const Gradient<Number>& grad,
                                       Number& squares) const {
    squares = squares + grad.square();
    descent.at_rate(Number(descent.rate) / square_root(squares), weight, grad.value);
  }
};

template <class T>
struct DualAveraging {
  static constexpr int slot_count = 2;
  T rate, threshold, damping;
  template <class Number>
  TFKEEP_KERNEL_INLINE void operator()(Number& weight, const Gradient<Number>& grad, Number& sum,
                                       Number& squares) const {
    sum = sum + grad.value;
    squares = squares + grad.square();
    weight = shrunk(sum, Number(threshold)) * -rate / (square_root(squares) + damping);
  }
};

template <class T>
struct Adadelta {
  static constexpr int slot_count = 2;
  T rate, epsilon;
  Mean<T> mean;
  template <class Number>
  TFKEEP_KERNEL_INLINE void operator()(Number& weight, const Gradient<Number>& grad,
                                       Number& squares, Number& steps) const {
    mean.mix(squares, grad.square());
    const Gradient<Number> step =
        grad.times(square_root(steps + epsilon) / square_root(squares + epsilon));
    weight = weight - step.value * rate;
    mean.mix(steps, step.square());
  }
};

template <class T>
struct RMSProp {
  static constexpr int slot_count = 3;
  T rate, momentum;
  Mean<T> mean;
  Root<T> root;
  bool centered, has_velocity;
  template <class Number>
  TFKEEP_KERNEL_INLINE void operator()(Number& weight, const Gradient<Number>& grad, Number& centre,
                                       Number& squares, Number& velocity) const {
    mean.approach(squares, grad.square());
    Number variance = squares;
    if (centered) {
      mean.approach(centre, grad.value);
      variance = squares - centre * centre;
    }
    const Number step = grad.value * rate / root(variance);
    velocity = has_velocity ? velocity * momentum + step : step;
    weight = weight - velocity;
  }
};

template <class T>
struct Adam {
  static constexpr int slot_count = 3;
  T rate;
  Mean<T> first, second;
  Root<T> root;
  bool nesterov, amsgrad;
  template <class Number>
  TFKEEP_KERNEL_INLINE void operator()(Number& weight, const Gradient<Number>& grad, Number& mean,
                                       Number& squares, Number& peak) const {
    first.approach(mean, grad.value);
    second.approach(squares, grad.square());
    peak = amsgrad ? larger(peak, squares) : squares;
    Number direction = mean;
    if (nesterov) first.mix(direction, grad.value);
    weight = weight - direction * rate / root(peak);
  }
};

template <class T>
struct AdaMax {
  static constexpr int slot_count = 2;
  T rate, peak_decay, epsilon;
  Mean<T> first;
  template <class Number>
  TFKEEP_KERNEL_INLINE void operator()(Number& weight, const Gradient<Number>& grad, Number& mean,
                                       Number& peak) const {
    first.approach(mean, grad.value);
    peak = larger(peak * peak_decay, grad.size());
    weight = weight - mean / (peak + epsilon) * rate;
  }
};

/// `grad_factor` and `power_factor` are 1 and 1/η, or η and 1 if the linear term is stored times η.
template <class T>
struct Ftrl {
  static constexpr int slot_count = 2;
  T exponent, grad_factor, power_factor, threshold, damping, shrinkage;
  bool keep_nan;
  template <class Number>
  TFKEEP_KERNEL_INLINE void operator()(Number& weight, const Gradient<Number>& grad,
                                       Number& squares, Number& linear) const {
    const Number before = power_of(squares);
    squares = squares + grad.square();
    const Number after = power_of(squares);
    const Number pull = shrinkage != 0 ? grad.value + weight * shrinkage : grad.value;
    linear = linear + (pull * grad_factor - (after - before) * power_factor * weight);
    const auto active = Number(threshold) < magnitude(linear);
    // Times 0 gives 0, or passes a NaN on.
    const Number excess =
        select(active, sign_of(linear) * threshold - linear, magnitude(linear) * T(0));
    weight = excess / (after * power_factor + damping);
    if (!keep_nan) weight = select(active, weight, Number(0));
  }
  template <class Number>
  TFKEEP_KERNEL_INLINE Number power_of(const Number& x) const {
    if (exponent == T(0.5)) return square_root(x);
    return exponent == 0 ? Number(1) : raised(x, exponent);
  }
};

/// AddSign and PowerSign: the rate depends only on whether the gradient and its mean agree in sign.
template <class T>
struct Sign {
  static constexpr int slot_count = 1;
  T agreeing_rate, neutral_rate, opposed_rate;
  Mean<T> first;
  template <class Number>
  TFKEEP_KERNEL_INLINE void operator()(Number& weight, const Gradient<Number>& grad,
                                       Number& mean) const {
    first.mix(mean, grad.value);
    const Number agreement = sign_of(grad.value) * mean;
    // What is neither above nor below 0 is 0 or NaN, and the sum passes a NaN on.
    const Number rate =
        select(Number(0) < agreement, Number(agreeing_rate),
               select(agreement < Number(0), Number(opposed_rate), agreement + neutral_rate));
    weight = weight - rate * grad.value;
  }
};

template <class T>
using Formula = std::variant<Descent<T>, Follow<T>, Keep<T>, AddEntry<T>, ProximalDescent<T>,
                             Momentum<T>, Adagrad<T>, ProximalAdagrad<T>, DualAveraging<T>,
                             Adadelta<T>, RMSProp<T>, Adam<T>, AdaMax<T>, Ftrl<T>, Sign<T>>;

}  // namespace tfkeep::kernels::formulas

#include "kernels/update/checks.h"

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "base/text.h"
#include "kernels/ops/refusal.h"
#include "kernels/update/rule_formula.h"

namespace tfkeep::kernels {
namespace {

bool is_rule_type(DType dtype) {
  using enum DType;
  return dtype == Float32 || dtype == Float64 || dtype == Float16 || dtype == BFloat16;
}

class Checker {
 public:
  Checker(std::string_view op, std::span<const Update> updates) : op_(op), updates_(updates) {
    extents_.reserve(7 * updates.size());
  }

  void check(std::size_t index, const Rule& rule, const StepOptions& options) {
    index_ = index;
    const Update& update = updates_[index];
    check_written("the weights", update.weights);
    const auto places = slot_places(rule);
    std::size_t count = 0;
    for (const std::string_view name : places) {
      if (name.empty()) continue;
      if (count < update.slots.size()) check_written(name, update.slots[count]);
      ++count;
    }
    if (count != update.slots.size()) {
      refuse(label(), "the rule takes {}, and got {}", counted(count, "slot"), update.slots.size());
    }
    if (update.master) {
      check_written("the master", *update.master);
      if (update.master->dtype() != DType::Float32 || dtype_size(update.weights.dtype()) != 2) {
        mismatch("the master", *update.master, "a master is float32, for 16-bit weights");
      }
    }
    if (update.average) {
      check_written("the average", *update.average);
      if (!options.average_decay) refuse(label(), "an average needs the option average_decay");
    }
    check_gradient(update);
  }

  /// Overlapping writes would make the result depend on the threads' timing.
  void check_overlaps() {
    std::sort(extents_.begin(), extents_.end(),
              [](const Extent& left, const Extent& right) { return left.begin < right.begin; });
    const Extent* furthest = nullptr;
    const Extent* furthest_written = nullptr;
    for (const Extent& extent : extents_) {
      const Extent* other = extent.written ? furthest : furthest_written;
      if (other != nullptr && other->end > extent.begin) {
        refuse(label_of(op_, updates_, extent.update), "{} and {}{} share memory", extent.role,
               other->role,
               other->update == extent.update ? "" : label_of("", updates_, other->update));
      }
      if (furthest == nullptr || extent.end > furthest->end) furthest = &extent;
      if (extent.written) furthest_written = &extent;
    }
  }

 private:
  struct Extent {
    std::uintptr_t begin, end;
    std::string_view role;
    std::size_t update;
    bool written;
  };

  [[nodiscard]] std::string label() const { return label_of(op_, updates_, index_); }

  [[noreturn]] void mismatch(std::string_view role, const Tensor& tensor,
                             std::string_view need) const {
    refuse(label(), "got {} for {} and {} for the weights; {}", describe(tensor), role,
           describe(updates_[index_].weights), need);
  }

  void check_floats(std::string_view role, const Tensor& tensor) const {
    if (!is_rule_type(tensor.dtype())) require_rule_type(label(), tensor);
    if ((tensor.dtype() == DType::Float64) !=
        (updates_[index_].weights.dtype() == DType::Float64)) {
      mismatch(role, tensor, "float64 goes only with float64");
    }
    if (tensor.device() != updates_[0].weights.device()) {
      refuse(label(), "got {} for {}, in a step on {}", describe(tensor), role,
             updates_[0].weights.device().to_string());
    }
  }

  void note_extent(std::string_view role, const Tensor& tensor, bool written) {
    const auto begin = reinterpret_cast<std::uintptr_t>(tensor.address());
    const std::size_t size = tensor.byte_count();
    if (size > 0) extents_.push_back({begin, begin + size, role, index_, written});
  }

  void check_written(std::string_view role, const Tensor& tensor) {
    check_floats(role, tensor);
    if (tensor.shape() != updates_[index_].weights.shape()) {
      mismatch(role, tensor, "the shapes must be equal");
    }
    if (!tensor.writable()) refuse(label(), "got a read-only view for {}", role);
    note_extent(role, tensor, true);
  }

  void check_gradient(const Update& update) {
    const Tensor& gradient = update.gradient;
    const std::vector<std::int64_t>& sizes = update.weights.shape().sizes();
    const std::vector<std::int64_t>& given = gradient.shape().sizes();
    check_floats("the gradient", gradient);
    if (!update.indices) {
      if (given != sizes) mismatch("the gradient", gradient, "the shapes must be equal");
      // Each element is read before it is written, so weights may be their own gradient.
      if (gradient.address() == update.weights.address() &&
          gradient.dtype() == update.weights.dtype())
        return;
    } else {
      const Tensor& indices = *update.indices;
      if (indices.shape().rank() != 1 || sizes.empty()) {
        mismatch("the indices", indices, "indices are a vector of rows of the weights");
      }
      if (given.size() != sizes.size() || given[0] != indices.shape()[0] ||
          !std::equal(sizes.begin() + 1, sizes.end(), given.begin() + 1)) {
        mismatch("the gradient", gradient,
                 fmt::format("it needs one row for each of the indices {}",
                             indices.shape().to_string()));
      }
      if (indices.device() == gradient.device()) note_extent("the indices", indices, false);
    }
    note_extent("the gradient", gradient, false);
  }

  std::string_view op_;
  std::span<const Update> updates_;
  std::size_t index_ = 0;
  std::vector<Extent> extents_;
};

}  // namespace

std::string label_of(std::string_view op, std::span<const Update> updates, std::size_t index) {
  if (!updates[index].name.empty()) return fmt::format("{} of {}", op, quote(updates[index].name));
  return updates.size() == 1 ? std::string(op) : fmt::format("{} of variable {}", op, index);
}

void require_rule_type(std::string_view op, const Tensor& tensor) {
  if (!is_rule_type(tensor.dtype())) {
    refuse(op, "got {}, and takes only float32, float64, float16 and bfloat16", describe(tensor));
  }
}

void check_options(std::string_view op, const StepOptions& options) {
  const auto positive = [&](std::string_view name, std::optional<double> value) {
    if (value && !(*value > 0 && std::isfinite(*value))) {
      refuse(op, "{} must be positive and finite, not {}", name, *value);
    }
  };
  const auto ordered = [&](std::string_view name, const std::optional<Bounds>& bounds) {
    if (bounds && !(bounds->low <= bounds->high)) {
      refuse(op, "no number lies within {}, from {} to {}", name, bounds->low, bounds->high);
    }
  };
  positive("loss_scale", options.loss_scale);
  positive("clip_norm", options.clip_norm);
  positive("clip_global_norm", options.clip_global_norm);
  ordered("clip_value", options.clip_value);
  ordered("clip_weights", options.clip_weights);
  if (options.clip_norm && options.clip_global_norm) {
    refuse(op, "clip_norm and clip_global_norm exclude each other");
  }
  if (!std::isfinite(options.weight_decay)) refuse(op, "weight_decay is {}", options.weight_decay);
  if (const double decay = options.average_decay.value_or(0); !(decay >= 0 && decay <= 1)) {
    refuse(op, "the average's decay must be from 0 to 1, not {}", decay);
  }
}

void check_updates(std::string_view op, const Rule& rule, std::span<const Update> updates,
                   const StepOptions& options) {
  Checker checker(op, updates);
  for (std::size_t index = 0; index < updates.size(); ++index) checker.check(index, rule, options);
  checker.check_overlaps();
}

}  // namespace tfkeep::kernels

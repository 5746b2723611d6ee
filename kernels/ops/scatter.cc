#include <tfkeep/ops.h>

#include <tfkeep/trace.h>

#include "kernels/cast/blocks.h"
#include "kernels/ops/elements.h"
#include "kernels/ops/indices.h"
#include "kernels/ops/operands.h"
#include "kernels/results.h"
#include "kernels/tasks.h"

namespace tfkeep {
using namespace kernels;

namespace {

/// A checked scatter: entry e of the updates goes to slice slices[e] of the result.
class Scatter {
 public:
  Scatter(std::string_view op, const Tensor& tensor, const Tensor& indices, const Tensor& updates)
      : updates_(updates) {
    const Shape& shape = tensor.shape();
    std::vector<std::int64_t> expected = indices.shape().sizes();
    if (expected.size() < 2 || expected.back() < 1 || expected.back() > std::ssize(shape.sizes())) {
      refuse(op,
             "got the indices {} for {}; they need two axes or more, the last of a size from 1 to "
             "the tensor's rank",
             indices.shape().to_string(), describe(tensor));
    }
    const std::int64_t depth = expected.back();
    expected.pop_back();
    expected.insert(expected.end(), shape.sizes().begin() + depth, shape.sizes().end());
    if (updates.shape().sizes() != expected || updates.dtype() != tensor.dtype()) {
      refuse(op, "got the updates {} for {} and the indices {}; they must be {} {}",
             describe(updates), describe(tensor), indices.shape().to_string(),
             dtype_name(tensor.dtype()), list_text(expected));
    }
    locate(op, wide_indices(op, indices), shape, static_cast<std::size_t>(depth));
    width_ = size_between(shape, static_cast<std::size_t>(depth), shape.rank());
    result_ = copy_as_result(tensor);
  }

  [[nodiscard]] const Tensor& result() const { return result_; }

  /// Calls merge(slice, update, count) for each entry, with `parts` Elements to an element. Each
  /// thread owns a range of the result, so the entries of a slice keep their order.
  template <class Element, class Merge>
  void run(std::size_t parts, Merge merge) const {
    if (updates_.element_count() == 0) return;
    const std::span<const std::int64_t> slices = slices_.values<std::int64_t>();
    const std::size_t width = width_ * parts;
    const auto* from = elements_of<Element>(updates_);
    auto* to = elements_of<Element>(result_);
    const std::size_t bytes = slices.size() * (2 * width * sizeof(Element) + 32);
    const std::size_t shares = workers_for(bytes);
    const std::size_t share_size = result_.element_count() / width_ / shares + 1;
    run_tasks(shares, bytes, [=](std::size_t share) {
      std::size_t batch[2048];
      for (std::size_t entry = 0; entry < slices.size();) {
        std::size_t size = 0;
        for (; entry < slices.size() && size < std::size(batch); ++entry) {
          batch[size] = entry;
          size += static_cast<std::size_t>(slices[entry]) - share * share_size < share_size ? 1 : 0;
        }
        const auto slice_of = [&](std::size_t i) {
          return to + static_cast<std::size_t>(slices[batch[i]]) * width;
        };
        for (std::size_t i = 0; i < size; ++i) {
          if (i + 48 < size) __builtin_prefetch(slice_of(i + 48));
          merge(slice_of(i), from + batch[i] * width, width);
        }
      }
    });
  }

 private:
  void locate(std::string_view op, const Tensor& indices, const Shape& shape, std::size_t depth) {
    const std::span<const std::int64_t> coordinates = indices.values<std::int64_t>();
    slices_ = indices;
    if (depth == 1) return require_in_range(op, coordinates, shape, 0);
    slices_ = new_result(DType::Int64, {static_cast<std::int64_t>(coordinates.size() / depth)});
    const auto slices = slices_.mutable_values<std::int64_t>();
    for (std::size_t entry = 0; entry < slices.size(); ++entry) {
      std::uint64_t slice = 0;
      for (std::size_t axis = 0; axis < depth; ++axis) {
        const auto index = static_cast<std::uint64_t>(coordinates[entry * depth + axis]);
        const auto size = static_cast<std::uint64_t>(shape[axis]);
        if (index >= size) {
          refuse(op, "indices[{}] = {} is outside the shape {}", entry,
                 list_text(coordinates.subspan(entry * depth, depth)), shape.to_string());
        }
        slice = slice * size + index;
      }
      slices[entry] = static_cast<std::int64_t>(slice);
    }
  }

  const Tensor& updates_;
  Tensor slices_;
  std::size_t width_ = 0;
  Tensor result_;
};

enum class Merge { Add, Subtract, Least, Greatest };

template <Merge How, class Codec, class Stored = typename Codec::Stored>
[[gnu::always_inline]] inline Stored merged(Stored old, Stored update) {
  const auto left = Codec::decode(old);
  const auto right = Codec::decode(update);
  if constexpr (How == Merge::Least) return right < left ? update : old;
  if constexpr (How == Merge::Greatest) return right > left ? update : old;
  return Codec::encode(How == Merge::Add ? left + right : left - right);
}

/// Signed integers wrap as the unsigned ones of their size do.
template <class Codec>
struct Wrapping : std::type_identity<Codec> {};
template <class Integer>
struct Wrapping<IntegerCodec<Integer>>
    : std::type_identity<IntegerCodec<std::make_unsigned_t<Integer>>> {};

template <Merge How, class Codec>
void merge_all(const Scatter& scatter) {
  using Element = Unaligned<typename Codec::Stored>;
  scatter.run<Element>(parts_of(scatter.result().dtype()),
                       [](Element* to, const Element* from, std::size_t count) {
                         if (count == 1) {
                           to->value = merged<How, Codec>(to->value, from->value);
                           return;
                         }
#pragma omp simd
                         for (std::size_t i = 0; i < count; ++i)
                           to[i].value = merged<How, Codec>(to[i].value, from[i].value);
                       });
}

template <Merge How>
Tensor scatter_merging(std::string_view op, const Tensor& tensor, const Tensor& indices,
                       const Tensor& updates) {
  const TraceSpan span("tfkeep tensor_scatter_nd");
  constexpr bool sums = How == Merge::Add || How == Merge::Subtract;
  require_operands(op, tensor, updates, sums ? Complex::Taken : Complex::Refused);
  const Scatter scatter(op, tensor, indices, updates);
  with_codec(tensor.dtype(), [&]<class Codec>(Codec) {
    if constexpr (is_operand_codec<Codec>()) {
      merge_all<How, std::conditional_t<sums, typename Wrapping<Codec>::type, Codec>>(scatter);
    }
  });
  return scatter.result();
}

}  // namespace

Tensor tensor_scatter_nd_update(const Tensor& tensor, const Tensor& indices,
                                const Tensor& updates) {
  const TraceSpan span("tfkeep tensor_scatter_nd");
  const Scatter scatter("tensor_scatter_nd_update", tensor, indices, updates);
  with_element(tensor.dtype(), [&]<class Element>(const Element&) {
    scatter.run<Element>(
        1, [](Element* to, const Element* from, std::size_t count) { copy_run(from, count, to); });
  });
  return scatter.result();
}

Tensor tensor_scatter_nd_add(const Tensor& tensor, const Tensor& indices, const Tensor& updates) {
  return scatter_merging<Merge::Add>("tensor_scatter_nd_add", tensor, indices, updates);
}

Tensor tensor_scatter_nd_sub(const Tensor& tensor, const Tensor& indices, const Tensor& updates) {
  return scatter_merging<Merge::Subtract>("tensor_scatter_nd_sub", tensor, indices, updates);
}

Tensor tensor_scatter_nd_min(const Tensor& tensor, const Tensor& indices, const Tensor& updates) {
  return scatter_merging<Merge::Least>("tensor_scatter_nd_min", tensor, indices, updates);
}

Tensor tensor_scatter_nd_max(const Tensor& tensor, const Tensor& indices, const Tensor& updates) {
  return scatter_merging<Merge::Greatest>("tensor_scatter_nd_max", tensor, indices, updates);
}

}  // namespace tfkeep

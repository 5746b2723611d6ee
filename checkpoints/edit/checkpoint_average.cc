#include <fmt/core.h>
#include <tfkeep/checkpoint_edit.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "base/buffer.h"
#include "base/require.h"
#include "base/tensor/tensor_stream.h"
#include "base/text.h"
#include "checkpoints/catalog/framework_names.h"
#include "checkpoints/open/checkpoint_order.h"
#include "checkpoints/open/computed_source.h"
#include "kernels/cast/blocks.h"
#include "kernels/statistics/reductions.h"

namespace tfkeep {
using namespace checkpoints;

namespace {

using Sources = std::vector<std::shared_ptr<const TensorSource>>;

bool is_float(DType dtype) {
  return dtype_kind(dtype) == DTypeKind::Float || dtype_kind(dtype) == DTypeKind::Complex;
}

/// The namesake of a tensor of `owner`. Checkpoints of one model have it in the same place.
const TensorInfo* namesake_in(const TensorSource& source, const TensorSource& owner,
                              const TensorInfo& tensor) {
  const auto index = static_cast<std::size_t>(&tensor - owner.tensors().data());
  const std::vector<TensorInfo>& all = source.tensors();
  return index < all.size() && all[index].name == tensor.name ? &all[index]
                                                              : source.find(tensor.name);
}

template <class Float>
void add_weighted(std::span<double> sums, const Tensor& values, double weight) {
  Float scratch[kernels::block_elements];
  for (std::size_t first = 0; first < sums.size(); first += kernels::block_elements) {
    const std::size_t count = std::min(kernels::block_elements, sums.size() - first);
    kernels::add_scaled(
        &sums[first], std::span(kernels::numbers_at(values, first, count, scratch), count), weight);
  }
}

class MeanPiece final : public PieceReader {
 public:
  MeanPiece(const Sources& sources, const std::vector<double>& weights, const TensorSource& owner,
            const TensorInfo& tensor)
      : weights_(weights) {
    for (const auto& source : sources)
      streams_.push_back(
          std::make_unique<TensorStream>(*source, *namesake_in(*source, owner, tensor)));
  }

  ReadAhead will_read(double begin, double end) override {
    return will_read_all(streams_, begin, end);
  }

  void read(std::uint64_t first, const Tensor& target) override {
    const DType dtype = target.dtype();
    const Buffer memory(target.element_count() * kernels::parts_of(dtype) * sizeof(double));
    const std::span sums(reinterpret_cast<double*>(memory.data()), memory.size() / sizeof(double));
    std::ranges::fill(sums, -0.0);  // The sum of no numbers; it keeps the sign of a zero.
    const auto accumulate = kernels::fits_float(dtype) ? add_weighted<float> : add_weighted<double>;
    for (std::size_t input = 0; input < streams_.size(); ++input) {
      // Zero times infinity would be NaN.
      if (weights_[input] == 0) continue;
      streams_[input]->read(first, target);
      accumulate(sums, target, weights_[input]);
    }
    kernels::divide(sums, std::accumulate(weights_.begin(), weights_.end(), 0.0));
    kernels::store_numbers(sums.data(), sums.size(), dtype, target.mutable_bytes().data());
  }

 private:
  const std::vector<double>& weights_;
  std::vector<std::unique_ptr<TensorStream>> streams_;
};

[[noreturn]] void refuse_to_average(const TensorSource& source, const TensorInfo& tensor,
                                    const std::string& fault, const char* remedy) {
  throw Error(ErrorCode::InvalidArgument, Location{source.origin().path},
              fmt::format("cannot average tensor {}: {}", quote(tensor.name), fault), remedy);
}

void require_in_all(const Sources& sources, const TensorSource& owner, const TensorInfo& weight) {
  for (const auto& source : sources) {
    const TensorInfo* other = namesake_in(*source, owner, weight);
    if (other != nullptr && other->dtype == weight.dtype && other->shape == weight.shape) continue;
    refuse_to_average(
        *source, weight,
        fmt::format("it is {} here, but {} {} in another",
                    other == nullptr
                        ? "missing"
                        : fmt::format("{} {}", other->stored_dtype(), other->shape.to_string()),
                    weight.stored_dtype(), weight.shape.to_string()),
        "`tfkeep ckpt diff` lists all that differs; --exclude leaves it as the newest has it");
  }
}

/// For each tensor of `newest`, whether it gets the mean.
std::vector<bool> choose_averaged(const Sources& sources, const TensorSource& newest,
                                  const NameFilter& filter) {
  // A source with the same names as the newest has the same roles, so it needs no catalog.
  std::vector<TensorCatalog> catalogs;
  catalogs.emplace_back(newest);
  for (const auto& source : sources) {
    if (!std::ranges::equal(source->tensors(), newest.tensors(), {}, &TensorInfo::name,
                            &TensorInfo::name))
      catalogs.emplace_back(*source);
  }
  const auto included = keys_matching(filter.include, catalogs);
  const auto excluded = keys_matching(filter.exclude, catalogs);
  std::vector<bool> is_averaged;
  for (const TensorCatalog& catalog : catalogs) {
    for (const TensorCatalog::Entry& entry : catalog.entries()) {
      const TensorInfo& tensor = *entry.tensor;
      const bool is_chosen = entry.role == Role::Weight && !excluded.contains(tensor.name) &&
                             (included.empty() || included.contains(tensor.name));
      if (is_chosen && entry.is_quantized) {
        refuse_to_average(newest, tensor, "it is a quantized weight, or the scale of one",
                          "average before quantizing, or take both from the newest (--exclude)");
      }
      if (is_chosen) require_in_all(sources, catalog.source(), tensor);
      if (&catalog == catalogs.data()) is_averaged.push_back(is_chosen && is_float(tensor.dtype));
    }
  }
  return is_averaged;
}

class MeanSource final : public ComputedSource {
 public:
  MeanSource(Sources sources, std::vector<double> weights, const NameFilter& filter)
      : sources_(std::move(sources)), weights_(std::move(weights)) {
    const auto [newest, doubt] = newest_of(sources_);
    newest_ = newest;
    for (const auto& source : sources_) require_layers_in_place(*newest_, *source);
    is_averaged_ = choose_averaged(sources_, *newest_, filter);
    if (doubt && std::ranges::count(is_averaged_, false) != 0) throw Error(*doubt);
    Origin origin = newest_->origin();
    origin.has_checksums = std::ranges::any_of(
        sources_, [](const auto& source) { return source->origin().has_checksums; });
    set_contents(std::move(origin), newest_->tensors());
  }

  [[nodiscard]] std::vector<Input> inputs() const override {
    std::vector<Input> all;
    for (const auto& source : sources_) all.push_back({source.get(), sources_.size() > 1});
    return all;
  }

  void check_piece(const TensorInfo& tensor, std::size_t) const override {
    const TensorStream checked(*newest_, newest_->tensors()[index_of(tensor)]);
  }

  [[nodiscard]] std::unique_ptr<PieceReader> open_piece(const TensorInfo& tensor,
                                                        std::size_t) const override {
    if (is_averaged_[index_of(tensor)])
      return std::make_unique<MeanPiece>(sources_, weights_, *this, tensor);
    return std::make_unique<TensorStream>(*newest_, newest_->tensors()[index_of(tensor)]);
  }

 private:
  Sources sources_;
  std::vector<double> weights_;
  const TensorSource* newest_;
  std::vector<bool> is_averaged_;
};

}  // namespace

std::shared_ptr<const TensorSource> average_checkpoints(Sources sources,
                                                        std::vector<double> weights,
                                                        const NameFilter& filter) {
  if (sources.empty()) refuse("there are no checkpoints to average");
  if (weights.empty()) weights.assign(sources.size(), 1);
  if (weights.size() != sources.size()) {
    refuse(fmt::format("{} for {}", counted(weights.size(), "weight"),
                       counted(sources.size(), "checkpoint")),
           "give one for each");
  }
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  if (!std::isfinite(total) || total <= 0 || std::ranges::min(weights) < 0)
    refuse("the weights must be finite, not negative, and not all 0");
  // With a sum below 1 nothing overflows, and scaling by a power of two is exact.
  for (double& weight : weights) weight = std::ldexp(weight, -std::ilogb(total) - 1);
  return std::make_shared<MeanSource>(std::move(sources), std::move(weights), filter);
}

}  // namespace tfkeep

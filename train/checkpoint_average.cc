#include <fmt/core.h>
#include <tfkeep/checkpoint_edit.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "base/buffer.h"
#include "base/tensor_stream.h"
#include "base/text.h"
#include "kernels/blocks.h"
#include "kernels/reductions.h"
#include "train/computed_source.h"

namespace tfkeep {
namespace {

using Sources = std::vector<std::shared_ptr<const TensorSource>>;

bool is_averaged(DType dtype) {
  return dtype_kind(dtype) == DTypeKind::Float || dtype_kind(dtype) == DTypeKind::Complex;
}

template <class Float>
void accumulate(std::span<double> sums, const Tensor& values, double weight) {
  Float scratch[block_elements];
  for (std::size_t first = 0; first < sums.size(); first += block_elements) {
    const std::size_t count = std::min(block_elements, sums.size() - first);
    add_scaled(&sums[first], std::span(numbers_at(values, first, count, scratch), count), weight);
  }
}

class MeanPiece final : public PieceReader {
 public:
  MeanPiece(const Sources& sources, const std::vector<double>& weights, std::size_t tensor)
      : weights_(weights) {
    for (const auto& source : sources)
      streams_.push_back(std::make_unique<TensorStream>(*source, source->tensors()[tensor]));
  }

  void read(std::uint64_t first, const Tensor& target) override {
    const DType dtype = target.dtype();
    const Buffer memory(target.element_count() * parts_of(dtype) * sizeof(double));
    const std::span sums(reinterpret_cast<double*>(memory.data()), memory.size() / sizeof(double));
    std::ranges::fill(sums, -0.0);  // The sum of no numbers; it keeps the sign of a zero.
    for (std::size_t input = 0; input < streams_.size(); ++input) {
      // Zero times infinity would be NaN.
      if (weights_[input] == 0) continue;
      streams_[input]->read(first, target);
      (fits_float(dtype) ? accumulate<float> : accumulate<double>)(sums, target, weights_[input]);
    }
    divide(sums, std::accumulate(weights_.begin(), weights_.end(), 0.0));
    store_numbers(sums.data(), sums.size(), dtype, target.mutable_bytes().data());
  }

 private:
  const std::vector<double>& weights_;
  std::vector<std::unique_ptr<TensorStream>> streams_;
};

void require_alike(const TensorSource& first, const TensorSource& other) {
  const auto refuse = [&](const TensorInfo& tensor, const std::string& fault) {
    throw Error(ErrorCode::InvalidArgument, Location{other.origin().path},
                fmt::format("cannot average tensor {}: {}", quote(tensor.name), fault),
                "`tfkeep ckpt diff` lists all that differs");
  };
  for (const TensorInfo& tensor : first.tensors()) {
    const TensorInfo* twin = other.find(tensor.name);
    if (twin == nullptr)
      return refuse(tensor, "it is missing here, but is in " + first.origin().path.native());
    if (twin->dtype == tensor.dtype && twin->shape == tensor.shape) continue;
    refuse(tensor, fmt::format("it is {} {} here, but {} {} in {}", dtype_name(twin->dtype),
                               twin->shape.to_string(), dtype_name(tensor.dtype),
                               tensor.shape.to_string(), first.origin().path.native()));
  }
  for (const TensorInfo& tensor : other.tensors()) {
    if (first.find(tensor.name) == nullptr)
      refuse(tensor, "it is here, but not in " + first.origin().path.native());
  }
}

class MeanSource final : public ComputedSource {
 public:
  MeanSource(Sources sources, std::vector<double> weights)
      : sources_(std::move(sources)), weights_(std::move(weights)) {
    std::optional<std::int64_t> highest;
    for (const auto& source : sources_) {
      require_alike(*sources_.front(), *source);
      const auto step = TensorCatalog(*source, std::nullopt).step();
      if (step < highest) continue;
      highest = step;
      newest_ = source.get();
    }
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
    if (is_averaged(tensor.dtype))
      return std::make_unique<MeanPiece>(sources_, weights_, index_of(tensor));
    return std::make_unique<TensorStream>(*newest_, newest_->tensors()[index_of(tensor)]);
  }

 private:
  Sources sources_;
  std::vector<double> weights_;
  const TensorSource* newest_ = nullptr;
};

}  // namespace

std::shared_ptr<const TensorSource> average_checkpoints(Sources sources,
                                                        std::vector<double> weights) {
  if (sources.empty())
    throw Error(ErrorCode::InvalidArgument, "there are no checkpoints to average");
  if (weights.empty()) weights.assign(sources.size(), 1);
  if (weights.size() != sources.size()) {
    throw Error(ErrorCode::InvalidArgument,
                fmt::format("{} for {}", counted(weights.size(), "weight"),
                            counted(sources.size(), "checkpoint")),
                "give one for each");
  }
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  if (!std::isfinite(total) || total <= 0 || std::ranges::min(weights) < 0) {
    throw Error(ErrorCode::InvalidArgument,
                "the weights must be finite, not negative, and not all 0");
  }
  // With a sum below 1 nothing overflows, and scaling by a power of two is exact.
  for (double& weight : weights) weight = std::ldexp(weight, -std::ilogb(total) - 1);
  return std::make_shared<MeanSource>(std::move(sources), std::move(weights));
}

}  // namespace tfkeep

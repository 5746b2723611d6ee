// The summaries that count: histograms and precision-recall curves.

#include <fmt/core.h>
#include <tfkeep/cast.h>

#include <protozero/pbf_writer.hpp>

#include "events/write/summary_state.h"

namespace tfkeep {
using namespace events;

namespace {

constexpr field::Number pr_threshold_count = 2;
constexpr std::int64_t pr_rows = 6;

/// Rows of left edge, right edge and count.
Tensor histogram_tensor(const Histogram& histogram) {
  const std::size_t count = histogram.counts.size();
  Tensor tensor = Tensor::uninitialized(DType::Float64, {static_cast<std::int64_t>(count), 3});
  const std::span<double> rows = tensor.mutable_values<double>();
  for (std::size_t i = 0; i < count; ++i) {
    rows[3 * i] = histogram.edges[i];
    rows[3 * i + 1] = histogram.edges[i + 1];
    rows[3 * i + 2] = histogram.counts[i];
  }
  return tensor;
}

/// Asks the RecordIf condition once, before the counting that it exists to spare.
template <class Count>
std::uint64_t add_counted(SummaryWriter& writer, std::string_view tag, const Moment& at,
                          Count count) {
  const auto stamp = stamp_if_recording(at);
  if (!stamp) return 0;
  const Histogram histogram = count();
  const RecordIf decided(true);
  writer.add_histogram(tag, histogram, at);
  return histogram.left_out;
}

/// The curve for the weights of the positive and of the negative labels in each threshold's bucket.
Tensor pr_curve_tensor(std::vector<double> positives, std::vector<double> negatives) {
  const std::size_t count = positives.size();
  for (std::size_t i = count - 1; i-- > 0;) {
    positives[i] += positives[i + 1];
    negatives[i] += negatives[i + 1];
  }
  Tensor curve = Tensor::uninitialized(DType::Float32, {pr_rows, static_cast<std::int64_t>(count)});
  for (std::size_t i = 0; i < count; ++i) {
    constexpr double least_total = 1e-7;
    const double column[] = {positives[i],
                             negatives[i],
                             negatives[0] - negatives[i],
                             positives[0] - positives[i],
                             positives[i] / std::max(least_total, positives[i] + negatives[i]),
                             positives[i] / std::max(least_total, positives[0])};
    for (std::size_t row = 0; row < std::size(column); ++row) {
      curve.mutable_values<float>()[row * count + i] = static_cast<float>(column[row]);
    }
  }
  return curve;
}

}  // namespace

Tensor events::real_numbers_as(DType dtype, const Tensor& tensor, std::string_view tag) {
  const DTypeKind kind = dtype_kind(tensor.dtype());
  if (kind == DTypeKind::Strings || kind == DTypeKind::Complex) {
    refuse_summary(tag, fmt::format("real numbers are needed, not {}", dtype_name(tensor.dtype())));
  }
  return tensor.dtype() == dtype ? tensor : cast(tensor, dtype);
}

std::uint64_t SummaryWriter::add_histogram(std::string_view tag, std::span<const float> values,
                                           const Moment& at, const Buckets& buckets) {
  return add_counted(*this, tag, at, [&] { return buckets.count(values); });
}

std::uint64_t SummaryWriter::add_histogram(std::string_view tag, std::span<const double> values,
                                           const Moment& at, const Buckets& buckets) {
  return add_counted(*this, tag, at, [&] { return buckets.count(values); });
}

std::uint64_t SummaryWriter::add_histogram(std::string_view tag, const Tensor& values,
                                           const Moment& at, const Buckets& buckets) {
  return add_counted(*this, tag, at, [&] {
    if (values.dtype() == DType::Float32 || dtype_size(values.dtype()) <= 2) {
      return buckets.count(real_numbers_as(DType::Float32, values, tag).values<float>());
    }
    return buckets.count(real_numbers_as(DType::Float64, values, tag).values<double>());
  });
}

void SummaryWriter::add_histogram(std::string_view tag, const Histogram& histogram,
                                  const Moment& at) {
  const auto stamp = stamp_if_recording(at);
  if (!stamp) return;
  if (histogram.edges.size() != histogram.counts.size() + 1) {
    refuse_summary(tag, "a histogram needs one more edge than counts");
  }
  state_->add_tensor(*stamp, scoped(tag), histogram_tensor(histogram), plugin::histograms);
}

std::uint64_t SummaryWriter::add_pr_curve(std::string_view tag, std::span<const float> labels,
                                          std::span<const float> predictions, const Moment& at,
                                          std::size_t thresholds, std::span<const float> weights) {
  if (!stamp_if_recording(at)) return 0;
  if (labels.size() != predictions.size() ||
      (!weights.empty() && weights.size() != labels.size())) {
    refuse_summary(tag, fmt::format("{} labels, {} predictions and {} weights do not pair up",
                                    labels.size(), predictions.size(), weights.size()));
  }
  if (thresholds < 2 || thresholds > 1'000'000) {
    refuse_summary(tag, "a curve has from 2 to 1,000,000 thresholds");
  }
  std::vector<double> by_label[2] = {std::vector<double>(thresholds),
                                     std::vector<double>(thresholds)};
  std::uint64_t left_out = 0;
  for (std::size_t i = 0; i < labels.size(); ++i) {
    if (predictions[i] >= 0 && predictions[i] <= 1) {
      const auto bucket =
          static_cast<std::size_t>(predictions[i] * static_cast<float>(thresholds - 1));
      by_label[labels[i] != 0][bucket] += weights.empty() ? 1 : weights[i];
    } else {
      ++left_out;
    }
  }
  const RecordIf decided(true);
  add_pr_curve(tag, pr_curve_tensor(std::move(by_label[1]), std::move(by_label[0])), at);
  return left_out;
}

void SummaryWriter::add_pr_curve(std::string_view tag, const Tensor& curve, const Moment& at) {
  const auto stamp = stamp_if_recording(at);
  if (!stamp) return;
  const Shape& shape = curve.shape();
  if (shape.rank() != 2 || shape[0] != pr_rows || shape[1] < 2) {
    refuse_summary(tag, "a curve has shape [6, thresholds], not " + shape.to_string());
  }
  std::string content;
  protozero::pbf_writer(content).add_int64(pr_threshold_count, shape[1]);
  state_->add_tensor(*stamp, scoped(tag), real_numbers_as(DType::Float32, curve, tag),
                     plugin::pr_curves, content);
}

}  // namespace tfkeep

#include "checkpoints/edit/derived_source.h"

#include <fmt/core.h>
#include <tfkeep/cast.h>
#include <tfkeep/statistics.h>

#include <algorithm>
#include <set>
#include <utility>

#include "base/tensor/tensor_stream.h"
#include "base/text.h"
#include "checkpoints/open/computed_source.h"
#include "formats/arrays/strided.h"

namespace tfkeep::checkpoints {
namespace {

class CastPiece final : public PieceReader {
 public:
  CastPiece(const TensorSource& source, const DerivedTensor& tensor,
            std::unique_ptr<PieceReader> stored)
      : source_(source), tensor_(tensor), stored_(std::move(stored)) {}

  ReadAhead will_read(double begin, double end) override { return stored_->will_read(begin, end); }

  void read(std::uint64_t first, const Tensor& target) override {
    const Tensor values = Tensor::uninitialized(tensor_.from->dtype, target.shape());
    stored_->read(first, values);
    cast_into(values, target);
    if (tensor_.exact) {
      if (change_between(values, target).unequal == 0) return;
      refuse_value(ErrorCode::Corrupt, "no longer holds values of",
                   "the file was edited since tfkeep wrote it: remove its __metadata__ to read the "
                   "values as they are");
    }
    if (dtype_kind(values.dtype()) != DTypeKind::Float) return;
    if (const auto position = first_overflow(values, target.dtype())) {
      const double value =
          cast(values.flat_range(*position, 1), DType::Float64).values<double>()[0];
      refuse_value(ErrorCode::InvalidArgument,
                   fmt::format("holds {:g}, which is beyond the range of", value),
                   "cast to a type with a wider range, such as bfloat16");
    }
  }

  void verify() override { stored_->verify(); }

 private:
  [[noreturn]] void refuse_value(ErrorCode code, const std::string& fault,
                                 const char* remedy) const {
    // A value that damage made up should be reported as damage.
    source_.read_in_chunks(tensor_.from->name, [](std::uint64_t, const Tensor&) {});
    throw Error(code, Location{source_.origin().path},
                fmt::format("tensor {} {} {}", quote(tensor_.from->name), fault,
                            dtype_name(tensor_.info.dtype)),
                remedy);
  }

  const TensorSource& source_;
  const DerivedTensor& tensor_;
  std::unique_ptr<PieceReader> stored_;
};

bool keeps_values(const DerivedTensor& derived, DType dtype) {
  const DType stored = derived.from->dtype;
  // Each float of 32 bits or more holds every narrower one.
  return stored == dtype || derived.exact ||
         dtype_size(dtype) >= std::max<std::size_t>(dtype_size(stored) + 1, sizeof(float));
}

class DerivedSource final : public ComputedSource {
 public:
  DerivedSource(std::shared_ptr<const TensorSource> source, std::vector<DerivedTensor> derived,
                Origin origin)
      : source_(std::move(source)), derived_(std::move(derived)) {
    const auto name_of = [](const DerivedTensor& tensor) -> const std::string& {
      return tensor.info.name;
    };
    std::ranges::sort(derived_, {}, name_of);
    if (const auto clash = std::ranges::adjacent_find(derived_, {}, name_of);
        clash != derived_.end()) {
      throw Error(ErrorCode::InvalidArgument, Location{source_->origin().path},
                  "two tensors would be named " + quote(clash->info.name),
                  "rename or exclude one of them");
    }
    std::vector<TensorInfo> tensors;
    tensors.reserve(derived_.size());
    for (DerivedTensor& tensor : derived_) tensors.push_back(std::move(tensor.info));
    set_contents(std::move(origin), std::move(tensors));
  }

  /// A tensor that is computed under its old name, as by an optimizer's step, is its next version.
  [[nodiscard]] std::vector<Input> inputs() const override {
    std::set<const TensorInfo*> kept;
    std::set<const TensorSource*> others;
    for (const TensorInfo& tensor : tensors()) {
      const DerivedTensor& derived = derived_[index_of(tensor)];
      if (derived.other) {
        others.insert(derived.other.get());
      } else if (derived.compute) {
        kept.insert(source_->find(tensor.name));
      } else if (keeps_values(derived, tensor.dtype)) {
        kept.insert(derived.from);
      }
    }
    kept.erase(nullptr);
    std::vector<Input> all{{source_.get(), kept.size() < source_->tensors().size()}};
    for (const TensorSource* other : others) all.push_back({other, true});
    return all;
  }

  [[nodiscard]] std::vector<Slice> pieces(const TensorInfo& tensor) const override {
    const DerivedTensor& derived = derived_[index_of(tensor)];
    return derived.compute || !derived.axes.empty() ? TensorSource::pieces(tensor)
                                                    : owner_of(derived).pieces(*derived.from);
  }

  [[nodiscard]] std::vector<Slice> partitions(const TensorInfo& tensor) const override {
    const DerivedTensor& derived = derived_[index_of(tensor)];
    const TensorInfo* original =
        derived.compute || derived.other ? source_->find(tensor.name) : derived.from;
    return original != nullptr && original->shape == tensor.shape && derived.axes.empty()
               ? source_->partitions(*original)
               : pieces(tensor);
  }

  void check_piece(const TensorInfo& tensor, std::size_t piece) const override {
    const DerivedTensor& derived = derived_[index_of(tensor)];
    if (!derived.axes.empty()) {
      const TensorStream checked(owner_of(derived), *derived.from);
    } else if (!derived.compute) {
      owner_of(derived).check_piece(*derived.from, piece);
    }
  }

  [[nodiscard]] std::unique_ptr<PieceReader> open_piece(const TensorInfo& tensor,
                                                        std::size_t piece) const override {
    const DerivedTensor& derived = derived_[index_of(tensor)];
    if (derived.compute) return derived.compute();
    const TensorSource& owner = owner_of(derived);
    const TensorInfo& from = *derived.from;
    const auto open_whole = [&owner, &from] { return std::make_unique<TensorStream>(owner, from); };
    auto stored = derived.axes.empty()
                      ? owner.open_piece(from, piece)
                      : formats::transposed_piece(open_whole, from.dtype, from.shape, derived.axes);
    if (from.dtype == tensor.dtype) return stored;
    return std::make_unique<CastPiece>(owner, derived, std::move(stored));
  }

  void verify_unreadable(const TensorInfo& tensor) const override {
    const DerivedTensor& derived = derived_[index_of(tensor)];
    owner_of(derived).verify_unreadable(*derived.from);
  }

 private:
  [[nodiscard]] const TensorSource& owner_of(const DerivedTensor& derived) const {
    return derived.other ? *derived.other : *source_;
  }

  std::shared_ptr<const TensorSource> source_;
  std::vector<DerivedTensor> derived_;
};

}  // namespace

DerivedTensor DerivedTensor::of_constant(std::string name, const Tensor& value) {
  return {.info = TensorInfo::of(std::move(name), value),
          .compute = [value] { return piece_in_memory(value); }};
}

std::shared_ptr<const TensorSource> derive(std::shared_ptr<const TensorSource> source,
                                           std::vector<DerivedTensor> tensors, Metadata metadata) {
  TensorSource::Origin origin = source->origin();
  origin.metadata = std::move(metadata);
  return derive_with_origin(std::move(source), std::move(tensors), std::move(origin));
}

std::shared_ptr<const TensorSource> derive_with_origin(std::shared_ptr<const TensorSource> source,
                                                       std::vector<DerivedTensor> tensors,
                                                       TensorSource::Origin origin) {
  return std::make_shared<DerivedSource>(std::move(source), std::move(tensors), std::move(origin));
}

}  // namespace tfkeep::checkpoints

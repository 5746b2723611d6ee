#include <tfkeep/bundle_writer.h>

#include <tfkeep/trace.h>

#include <algorithm>
#include <deque>
#include <map>
#include <utility>

#include "base/require.h"
#include "base/tensor/shard_plan.h"
#include "base/tensor/slicing.h"
#include "base/tensor/tensor_scan.h"
#include "base/text.h"
#include "storage/unfinished_output.h"
#include "tensor_bundle/bundle/bundle_commit.h"
#include "tensor_bundle/bundle/string_coding.h"

namespace tfkeep {
using namespace tensor_bundle;

namespace {

// A copy of this much is still in the cache when it is checksummed.
constexpr std::size_t checksum_step = std::size_t{64} << 10;

bool tensorflow_joins_slices_of(DType dtype) {
  using enum DType;
  constexpr DType joined[] = {Float32, Float64, BFloat16, Complex64, Complex128, Bool,   Int8,
                              Int16,   Int32,   Int64,    UInt8,     QInt8,      QUInt8, QInt32};
  return std::ranges::find(joined, dtype) != std::end(joined);
}

std::vector<TensorGroup> shards_for(std::span<const TensorInfo> tensors,
                                    const SaveOptions& options) {
  if (!options.shard_of) return split_evenly(group_of(tensors), options.shard_count);
  std::map<std::size_t, TensorGroup> numbered;
  for (const TensorInfo& tensor : tensors) numbered[options.shard_of(tensor)].push_back(&tensor);
  std::vector<TensorGroup> groups;
  groups.reserve(numbered.size());
  for (auto& [number, group] : numbered) groups.push_back(std::move(group));
  return groups;
}

class Bundle {
 public:
  /// `shard_count` is how many the caller will start, if it knows.
  Bundle(Path prefix, BundleOptions options, std::optional<std::size_t> shard_count = {})
      : prefix_(std::move(prefix)),
        options_(std::move(options)),
        shards_(begin_bundle(prefix_, options_,
                             options_.max_shard_size == 0 ? shard_count : std::nullopt)) {
    shards_->start_shard();
  }

  void add(const std::string& name, const Variable& variable) {
    for (const Variable::Part& part : variable.parts()) {
      begin_tensor({name, variable.dtype(), variable.shape()}, {part.slice()});
      put(part.tensor);
    }
  }

  void add(const TensorSource& source, const TensorGroup& tensors, const Progress& progress) {
    TensorScan scan = TensorScan::of(source, tensors);
    scan.progress = progress;
    scan.merge = [&](ScanChunk& chunk) {
      const TensorInfo& tensor = *tensors[chunk.item];
      const Tensor& values = chunk.values[0];
      if (chunk.first == 0) {
        begin_tensor(tensor, tensorflow_joins_slices_of(tensor.dtype)
                                 ? row_parts(tensor.shape, source.partitions(tensor))
                                 : std::vector{Slice::all_of(tensor.shape)});
      }
      if (!values.holds_strings() || (chunk.first == 0 && chunk.last)) return put(values);
      if (!chunk.last) return;
      put_strings(tensor.dtype, [&](const auto& take) {  // Read again, rather than held.
        source.read_in_chunks(tensor.name, [&](std::uint64_t, const Tensor& part) { take(part); });
      });
    };
    scan.run();
  }

  void start_shard() { wants_new_shard_ = !index_.tensors.empty(); }

  void commit() { commit_bundle(*shards_, std::move(index_), prefix_, options_); }

 private:
  /// Plans the stored pieces of `slices`, whose elements put() then takes in order.
  void begin_tensor(TensorInfo tensor, std::vector<Slice> slices) {
    if (tensor.name.empty() || tensor.name.front() == '\0') {
      throw Error(ErrorCode::InvalidArgument, Location{prefix_},
                  "a tensor cannot be named " + quote(tensor.name));
    }
    const std::size_t width = dtype_size(tensor.dtype);
    for (Slice& slice : slices) {
      if (options_.max_shard_size == 0 || !tensorflow_joins_slices_of(tensor.dtype)) {
        pieces_.push_back(std::move(slice));
        continue;
      }
      for (Slice& cut : cut_in_order(slice.shape, options_.max_shard_size / width)) {
        for (std::size_t axis = 0; axis < cut.start.size(); ++axis)
          cut.start[axis] += slice.start[axis];
        pieces_.push_back(std::move(cut));
      }
    }
    index_.tensors.push_back(std::move(tensor));
    index_.placements.emplace_back();
  }

  void begin_piece(std::uint64_t size, std::size_t alignment) {
    // Aligned elements can be mapped; TensorFlow accepts the gaps.
    constexpr std::byte zeros[16] = {};
    const std::uint64_t used = shards_->shard().size();
    const std::size_t gap = (alignment - used % alignment) % alignment;
    const bool full =
        options_.max_shard_size != 0 && used > 0 && used + gap + size > options_.max_shard_size;
    if (std::exchange(wants_new_shard_, false) || full) {
      shards_->start_shard();
    } else {
      shards_->shard().append(Bytes(zeros, gap));
    }
    offset_ = shards_->shard().size();
  }

  void end_piece(formats::MaskedCrc crc) {
    const Extent extent{static_cast<std::uint32_t>(shards_->count() - 1), crc, offset_,
                        shards_->shard().size() - offset_};
    if (pieces_.front().shape == index_.tensors.back().shape) {
      index_.placements.back().whole = extent;
    } else {
      index_.placements.back().slices.push_back({std::move(pieces_.front()), extent});
    }
    pieces_.pop_front();
  }

  void put_elements(Bytes bytes) {
    const std::size_t width = dtype_size(index_.tensors.back().dtype);
    do {
      if (unwritten_ == 0) {
        unwritten_ = pieces_.front().shape.element_count() * width;
        begin_piece(unwritten_, width);
      }
      const Bytes step = bytes.first(std::min({bytes.size(), unwritten_, checksum_step}));
      // Of the copy, so that the file verifies even if another thread is changing the tensor.
      shards_->shard().append(step, [this](Bytes copy) { crc_ = formats::crc32c(copy, crc_); });
      bytes = bytes.subspan(step.size());
      unwritten_ -= step.size();
      if (unwritten_ == 0) end_piece(formats::mask(std::exchange(crc_, 0)));
    } while (!bytes.empty());
  }

  /// Numbers may come in several calls, but strings only all at once.
  void put(const Tensor& values) {
    if (!values.holds_strings()) return put_elements(values.bytes());
    put_strings(values.dtype(), [&](const auto& take) { take(values); });
  }

  void put_strings(DType dtype, const StringParts& parts) {
    std::uint64_t size = 0;
    if (options_.max_shard_size != 0)
      encode_strings(dtype, parts, [&](Bytes bytes) { size += bytes.size(); });
    begin_piece(size, 1);
    end_piece(encode_strings(dtype, parts, [&](Bytes bytes) { shards_->shard().append(bytes); }));
  }

  Path prefix_;
  BundleOptions options_;
  std::unique_ptr<storage::IndexedShards> shards_;
  BundleIndex index_;
  bool wants_new_shard_ = false;

  // The tensor being written: its remaining pieces, and the state of the first of them.
  std::deque<Slice> pieces_;
  std::uint64_t offset_ = 0;
  std::size_t unwritten_ = 0;
  std::uint32_t crc_ = 0;
};

}  // namespace

struct BundleWriter::State : storage::UnfinishedOutput<Bundle> {
  using UnfinishedOutput::UnfinishedOutput;
};

BundleWriter::BundleWriter(const Path& prefix, BundleOptions options)
    : state_(std::make_unique<State>("the bundle writer", prefix, std::move(options))) {}

BundleWriter::BundleWriter(BundleWriter&&) noexcept = default;
BundleWriter& BundleWriter::operator=(BundleWriter&&) noexcept = default;
BundleWriter::~BundleWriter() = default;

BundleWriter::State& BundleWriter::state() {
  if (!state_) refuse("the bundle writer has been moved from");
  return *state_;
}

void BundleWriter::add(const std::string& name, const Variable& variable) {
  state().add([&](Bundle& bundle) { bundle.add(name, variable); });
}

void BundleWriter::add(const TensorSource& source, const TensorGroup& tensors,
                       const Progress& progress) {
  state().add([&](Bundle& bundle) { bundle.add(source, tensors, progress); });
}

void BundleWriter::start_shard() {
  state().add([](Bundle& bundle) { bundle.start_shard(); });
}

void BundleWriter::commit() {
  state().finish([](Bundle& bundle) { bundle.commit(); });
}

void save_checkpoint(const Path& prefix, const NamedVariables& variables,
                     const SaveOptions& options) {
  const TraceSpan span("tfkeep save_checkpoint");
  std::vector<TensorInfo> tensors;
  std::vector<const Variable*> values;
  tensors.reserve(variables.size());
  for (const auto& [name, variable] : variables) {
    tensors.push_back({name, variable.dtype(), variable.shape()});
    for (const Variable::Part& part : variable.parts())
      tensors.back().bytes += TensorInfo::of({}, part.tensor).bytes;
    values.push_back(&variable);
  }
  const std::vector<TensorGroup> shards = shards_for(tensors, options);
  Bundle writer(storage::anchored(prefix), options.bundle, shards.size());
  for (const TensorGroup& shard : shards) {
    writer.start_shard();
    for (const TensorInfo* tensor : shard)
      writer.add(tensor->name, *values[tensor - tensors.data()]);
  }
  writer.commit();
}

void save_checkpoint(const Path& prefix, const TensorSource& source, const SaveOptions& options) {
  const TraceSpan span("tfkeep save_checkpoint");
  BundleOptions bundle = options.bundle;
  bundle.metadata.insert(source.origin().metadata.begin(), source.origin().metadata.end());
  const std::vector<TensorGroup> shards = shards_for(source.tensors(), options);
  Bundle writer(storage::anchored(prefix), std::move(bundle), shards.size());
  for_each_group(shards, options.progress, [&](const TensorGroup& shard, const Progress& progress) {
    writer.start_shard();
    writer.add(source, shard, progress);
  });
  writer.commit();
}

}  // namespace tfkeep

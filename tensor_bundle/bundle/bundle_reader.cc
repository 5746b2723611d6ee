#include <fmt/core.h>

#include <utility>

#include "base/tensor/tensor_scan.h"
#include "base/text.h"
#include "formats/arrays/file_piece.h"
#include "formats/arrays/shard_files.h"
#include "tensor_bundle/bundle/bundle_index.h"
#include "tensor_bundle/bundle/checkpoint_files.h"
#include "tensor_bundle/bundle/readers.h"
#include "tensor_bundle/bundle/string_coding.h"

namespace tfkeep::tensor_bundle {
namespace {

void check_crc(const File& file, const TensorInfo& tensor, const Extent& extent,
               std::optional<formats::MaskedCrc> computed) {
  if (computed == extent.crc) return;
  throw Error(
      ErrorCode::Corrupt, Location{file.path(), extent.offset},
      computed ? fmt::format("tensor {} fails its checksum {}", quote(tensor.name),
                             formats::describe_mismatch(extent.crc, *computed))
               : fmt::format("the elements of tensor {} fail their checksum", quote(tensor.name)),
      formats::checkpoint_remedy);
}

class BundleReader final : public TensorSource {
 public:
  BundleReader(const Path& prefix, std::vector<std::string> notes) {
    BundleIndex index = BundleIndex::read(index_path(prefix));
    const std::size_t count = index.header.shard_count;
    shards_ = formats::ShardFiles(
        count, [prefix, count](std::size_t shard) { return data_path(prefix, shard, count); });
    big_endian_ = index.header.big_endian;
    placements_ = std::move(index.placements);
    set_contents({.path = prefix,
                  .format = "bundle",
                  .metadata = std::move(index.header.metadata),
                  .notes = std::move(notes)},
                 std::move(index.tensors));
  }

  [[nodiscard]] Tensor map(std::string_view name) const override {
    const TensorInfo& tensor = info(name);
    const Placement& placement = placements_[index_of(tensor)];
    const std::size_t width = dtype_size(tensor.dtype);
    if (width == 0 || big_endian_ || !placement.slices.empty() ||
        placement.whole.offset % width != 0)
      return read(name);
    const std::vector<const TensorInfo*> one{&tensor};
    TensorScan::of(*this, one).run();
    const auto pages =
        shards_.open(placement.whole.shard)->map(placement.whole.offset, tensor.bytes);
    return Tensor::view_of_bytes(tensor.dtype, tensor.shape, Bytes(pages.get(), tensor.bytes),
                                 pages);
  }

  [[nodiscard]] std::vector<Slice> pieces(const TensorInfo& tensor) const override {
    const auto& stored = placements_[index_of(tensor)].slices;
    if (stored.empty()) return TensorSource::pieces(tensor);
    std::vector<Slice> slices;
    slices.reserve(stored.size());
    for (const auto& piece : stored) slices.push_back(piece.slice);
    return slices;
  }

  void check_piece(const TensorInfo& tensor, std::size_t piece) const override {
    const Extent& extent = extent_of(tensor, piece);
    shards_.require(extent.shard, extent.offset + extent.size, tensor.name);
  }

  [[nodiscard]] std::unique_ptr<PieceReader> open_piece(const TensorInfo& tensor,
                                                        std::size_t piece) const override {
    const Extent& extent = extent_of(tensor, piece);
    if (dtype_size(tensor.dtype) == 0)
      return open_strings(shards_.open(extent.shard), tensor, piece);
    return formats::piece_in_file(range_of(tensor, extent));
  }

  void verify_unreadable(const TensorInfo& tensor) const override {
    for (std::size_t piece = pieces(tensor).size(); piece-- > 0;) {
      check_piece(tensor, piece);
      formats::verify_checksum(range_of(tensor, extent_of(tensor, piece)));
    }
  }

 private:
  [[nodiscard]] formats::StoredRange range_of(const TensorInfo& tensor,
                                              const Extent& extent) const {
    const std::shared_ptr<const File> file = shards_.open(extent.shard);
    const auto check = [&tensor, &extent, &file = *file](std::uint32_t crc) {
      check_crc(file, tensor, extent, formats::mask(crc));
    };
    return {file, extent.offset, extent.size, big_endian_,
            formats::RangeChecksum{formats::crc32c, formats::crc32c_join, 0, check}};
  }

  [[nodiscard]] const Extent& extent_of(const TensorInfo& tensor, std::size_t piece) const {
    const Placement& placement = placements_[index_of(tensor)];
    return placement.slices.empty() ? placement.whole : placement.slices[piece].extent;
  }

  [[nodiscard]] std::unique_ptr<PieceReader> open_strings(const std::shared_ptr<const File>& file,
                                                          const TensorInfo& tensor,
                                                          std::size_t piece) const {
    if (big_endian_ && tensor.dtype == DType::Variant) {
      throw Error(
          ErrorCode::Unsupported, Location{origin().path},
          fmt::format(
              "tensor {} is a variant from a big-endian machine, whose bytes cannot be converted",
              quote(tensor.name)));
    }
    check_piece(tensor, piece);
    const Extent& extent = extent_of(tensor, piece);
    const auto& slices = placements_[index_of(tensor)].slices;
    const Shape& shape = slices.empty() ? tensor.shape : slices[piece].slice.shape;
    return stored_strings(tensor.dtype, shape.element_count(),
                          {file, extent.offset, extent.size, big_endian_},
                          [file, &tensor, &extent](std::optional<formats::MaskedCrc> computed) {
                            check_crc(*file, tensor, extent, computed);
                          });
  }

  std::vector<Placement> placements_;
  formats::ShardFiles shards_;
  bool big_endian_ = false;
};

}  // namespace

std::unique_ptr<TensorSource> open_bundle(const Path& prefix,
                                          const std::vector<std::string>& notes) {
  return formats::open_one_version(
      prefix, [&] { return version_of(prefix); },
      [&] { return std::make_unique<BundleReader>(prefix, notes); });
}

}  // namespace tfkeep::tensor_bundle

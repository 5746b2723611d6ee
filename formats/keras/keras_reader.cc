#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/tensor/tensor_stream.h"
#include "base/text.h"
#include "formats/arrays/metadata_json.h"
#include "formats/arrays/strided.h"
#include "formats/keras/hdf5_module.h"
#include "formats/keras/keras_files.h"
#include "storage/scratch_file.h"

namespace tfkeep::formats {
namespace {

class KerasFile final : public TensorSource {
 public:
  explicit KerasFile(const Path& path) : path_(path) {
    std::shared_ptr<const File> file = storage::open_input(path);
    const bool is_archive = starts_like_zip(head_of(*file, {.size = file->size().value_or(0)}, 4));
    weights_ = is_archive ? open_archive(file) : StoredRange{file, 0, file->size().value_or(0)};
    Hdf5Contents contents;
    try {
      with_hdf5([&](Hdf5Module& hdf5) { contents = hdf5.list(weights_, path_); });
    } catch (const Error& error) {
      if (error.code() == ErrorCode::Corrupt) verify_checksum(weights_);  // It tells more.
      throw;
    }
    Origin origin{.path = path,
                  .format = is_archive ? "Keras" : "HDF5",
                  .has_checksums = is_archive,
                  .metadata = parse_metadata(contents.metadata).value_or(Metadata{}),
                  .other_values = std::move(contents.other_values),
                  .layer_names = std::move(contents.layer_names)};
    datasets_ = std::move(contents.datasets);
    std::ranges::sort(datasets_, {}, &Hdf5Dataset::name);
    std::vector<TensorInfo> tensors;
    tensors.reserve(datasets_.size());
    for (const Hdf5Dataset& dataset : datasets_) tensors.push_back(describe(dataset));
    set_contents(std::move(origin), std::move(tensors));
  }

  [[nodiscard]] std::unique_ptr<PieceReader> open_piece(const TensorInfo& tensor,
                                                        std::size_t) const override {
    const Hdf5Dataset& dataset = datasets_[index_of(tensor)];
    if (!dataset.offset && dataset.shape.element_count() != 0)
      return piece_on_demand([this, &dataset] { return decoded(dataset); });
    StoredRange range = weights_;
    range.offset += dataset.offset.value_or(0);
    range.size = tensor.bytes;
    range.big_endian = dataset.big_endian;
    return piece_in_file(std::move(range));
  }

  void verify_unreadable(const TensorInfo&) const override { verify_checksum(weights_); }

 private:
  /// Keras cannot load the model if any member fails its checksum.
  static StoredRange open_archive(const std::shared_ptr<const File>& file) {
    std::vector<ZipMember> others = list_zip(*file);
    const ZipMember weights = weights_member_of(others, file->path());
    StoredRange range = sharing_checksum(open_member(file, weights, {}));
    std::erase_if(others, [&](const ZipMember& one) { return one.offset == weights.offset; });
    range.verify_whole =
        [file, others = std::make_shared<std::vector<ZipMember>>(std::move(others)),
         verify_weights = range.verify_whole, once = std::make_shared<CheckedOnce>()] {
          verify_weights();
          once->run([&] {
            for (const ZipMember& other : *others) verify_checksum(open_member(file, other, {}));
          });
        };
    return range;
  }

  [[nodiscard]] TensorInfo describe(const Hdf5Dataset& dataset) const {
    const auto listed = [&](const std::string& form) {
      return TensorInfo::listed_only(dataset.name, dataset.shape, dataset.stored_size,
                                     foreign_dtype(path_, dataset.name, form));
    };
    if (!dataset.foreign_form.empty()) return listed(dataset.foreign_form);
    const std::uint64_t count = dataset.shape.element_count();
    const std::uint64_t width = std::max<std::size_t>(dtype_size(dataset.dtype), 1);
    // Elements that were never written take no room.
    if (!dataset.offset &&
        count > (weights_.size * best_deflate_ratio + most_repeated_bytes) / width)
      return listed("unwritten");
    if (dataset.dtype == DType::String)
      return {dataset.name, dataset.dtype, dataset.shape, count == 0 ? 0 : dataset.stored_size};
    if (dataset.offset && (*dataset.offset > weights_.size || dataset.stored_size % width != 0 ||
                           dataset.stored_size / width != count ||
                           dataset.stored_size > weights_.size - *dataset.offset)) {
      throw Error(ErrorCode::Corrupt, Location{path_},
                  "tensor " + quote(dataset.name) + " does not fit its place in the file",
                  "copy the file again");
    }
    return TensorInfo::numeric(dataset.name, dataset.dtype, dataset.shape);
  }

  [[nodiscard]] std::unique_ptr<PieceReader> decoded(const Hdf5Dataset& dataset) const {
    verify_checksum(weights_);
    if (dataset.dtype == DType::String) {
      std::vector<std::string> strings;
      with_hdf5([&](Hdf5Module& hdf5) { strings = hdf5.read_strings(weights_, path_, dataset); });
      return piece_in_memory(Tensor::of_strings(std::move(strings), dataset.shape));
    }
    storage::ScratchFile scratch;
    with_hdf5([&](Hdf5Module& hdf5) {
      hdf5.decode(weights_, path_, dataset, [&](Bytes bytes) {
        throw_if_interrupted();
        scratch.writer->write(bytes);
      });
    });
    const std::uint64_t size = scratch.reader->size().value_or(0);
    return piece_in_file({std::move(scratch.reader), 0, size, dataset.big_endian});
  }

  Path path_;
  StoredRange weights_;
  std::vector<Hdf5Dataset> datasets_;
};

}  // namespace

std::optional<std::string_view> keras_layer_of(std::string_view name) {
  const std::size_t number = name.find_last_not_of("0123456789") + 1;
  if (number == name.size()) return std::nullopt;
  name = name.substr(0, number);
  if (name == "vars/") return "";
  constexpr std::string_view ending = "/vars/";
  if (!name.ends_with(ending)) return std::nullopt;
  return name.substr(0, name.size() - ending.size());
}

const ZipMember& weights_member_of(const std::vector<ZipMember>& members, const Path& archive) {
  for (const ZipMember& member : members) {
    if (Path(member.name).filename() == keras_weights_member) return member;
  }
  throw_damaged(archive, 0, fmt::format("the archive has no {}", keras_weights_member));
}

std::unique_ptr<TensorSource> open_keras_file(const Path& path) {
  return std::make_unique<KerasFile>(path);
}

}  // namespace tfkeep::formats

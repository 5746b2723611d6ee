#include "formats/torch/torch_file.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <utility>

#include "base/text.h"
#include "formats/compression/zip.h"
#include "formats/torch/torch_contents.h"

namespace tfkeep::formats {
namespace {

/// Flips the sign of each real or imaginary part.
class SignedPiece final : public PieceReader {
 public:
  SignedPiece(std::unique_ptr<PieceReader> stored, bool flips_real, bool flips_imaginary)
      : stored_(std::move(stored)), flips_{flips_real, flips_imaginary} {}

  void read(std::uint64_t first, const Tensor& target) override {
    stored_->read(first, target);
    const std::size_t parts = dtype_kind(target.dtype()) == DTypeKind::Complex ? 2 : 1;
    const std::size_t width = dtype_size(target.dtype()) / parts;
    const MutableBytes bytes = target.mutable_bytes();
    for (std::size_t part = 0; part < target.element_count() * parts; ++part) {
      if (flips_[part % parts]) bytes[(part + 1) * width - 1] ^= std::byte{0x80};
    }
  }
  void verify() override { stored_->verify(); }

 private:
  std::unique_ptr<PieceReader> stored_;
  bool flips_[2];
};

class TorchFile final : public TensorSource {
 public:
  explicit TorchFile(const Path& path) : file_(storage::open_input(path)) {
    Origin origin{.path = path, .format = "PyTorch"};
    try {
      std::string head(sizeof(std::uint32_t), '\0');
      file_->read_exactly(0, std::as_writable_bytes(std::span(head)));
      TorchContents contents = contents_of(starts_like_zip(head) ? open_zip() : open_legacy());
      tensors_ = std::move(contents.tensors);
      origin.other_values = std::move(contents.other_values);
      origin.step = contents.step;
      origin.epoch = contents.epoch;
    } catch (const Error& fault) {
      if (!fault.path().empty() || fault.code() == ErrorCode::Interrupted) throw;
      throw fault.at(Location{path});
    }
    origin.has_checksums = has_checksums_;
    std::vector<TensorInfo> infos;
    infos.reserve(tensors_.size());
    for (TorchContents::Named& named : tensors_) {
      const auto describe_as_named = [&](const auto& tensor) {
        return describe(std::move(named.name), tensor);
      };
      infos.push_back(std::visit(describe_as_named, named.tensor));
      infos.back().role = named.role;
    }
    set_contents(std::move(origin), std::move(infos));
  }

  [[nodiscard]] std::unique_ptr<PieceReader> open_piece(const TensorInfo& info,
                                                        std::size_t) const override {
    const PickledTensor& tensor = tensors_[index_of(info)].tensor;
    if (const auto* array = std::get_if<InlineArray>(&tensor))
      return inline_elements(*array, pickle_);
    const auto& [key, dtype, view, is_negated, is_conjugated] = std::get<StorageView>(tensor);
    const Storage& storage = storages_.at(key);
    const bool is_whole =
        storage.member.size == info.bytes && covers(view, info.shape.element_count());
    auto stored =
        view_in_file(is_whole ? open_storage(storage) : shared_storage(storage), dtype, view);
    if (!is_negated && !is_conjugated) return stored;
    return std::make_unique<SignedPiece>(std::move(stored), is_negated,
                                         is_negated != is_conjugated);
  }

  void verify_unreadable(const TensorInfo& info) const override {
    const auto* const tensor = std::get_if<ForeignTensor>(&tensors_[index_of(info)].tensor);
    if (tensor == nullptr) return;
    for (const std::string& key : tensor->keys) verify_checksum(shared_storage(storages_.at(key)));
  }

 private:
  struct Storage {
    ZipMember member;  ///< In the older layout, only its place.
    mutable CheckedOnce opening;
    mutable StoredRange shared;
  };

  /// FOLDER/data.pkl, and FOLDER/data/KEY for each storage.
  Pickle open_zip() {
    std::vector<ZipMember> members = list_zip(*file_);
    has_checksums_ =
        std::ranges::any_of(members, [](const ZipMember& one) { return one.crc != 0; });
    const std::string folder =
        members.empty() ? "" : members[0].name.substr(0, members[0].name.find('/') + 1);
    for (ZipMember& member : members) {
      if (!member.name.starts_with(folder)) continue;
      const std::string name = member.name.substr(folder.size());
      if (name == "data.pkl") {
        pickle_ = open_storage({member});
      } else if (name == "byteorder") {
        verify_checksum(open_storage({member}));
        is_big_endian_ = head_of(*file_, member, 4) == "big";
      } else if (name.starts_with("constants/") && member.size != 0) {
        throw Error(ErrorCode::Unsupported,
                    "this TorchScript program is frozen, so its tensors have no names",
                    "save the state_dict() of the model that it was made from");
      } else if (constexpr std::string_view data = "data/"; name.starts_with(data)) {
        storages_[name.substr(data.size())].member = std::move(member);
      }
    }
    if (!pickle_.file) {
      throw Error(ErrorCode::WrongKind, "this ZIP archive is not laid out as PyTorch's are",
                  "unpack it");
    }
    pickle_.big_endian = false;
    verify_checksum(pickle_);
    pickle_.checksum.reset();
    return parse_pickle(pickle_, 0, file_->path());
  }

  /// Three pickles of facts, the object, a list of keys, and each key's count and elements.
  Pickle open_legacy() {
    const std::uint64_t size = file_->size().value_or(0);
    pickle_ = {file_, 0, size};
    std::uint64_t at = 0;
    for (int facts = 0; facts < 3; ++facts) at = parse_pickle(pickle_, at, file_->path()).end;
    Pickle pickle = parse_pickle(pickle_, at, file_->path());
    std::map<std::string, std::size_t, std::less<>> widths;
    for (const PickleValue id : pickle.persistent_ids) {
      if (const auto storage = storage_id(pickle, id))
        widths.emplace(storage->key, storage->element_size);
    }
    const Pickle keys = parse_pickle(pickle_, pickle.end, file_->path());
    at = keys.end;
    for (const PickleValue key : keys.items(keys.root)) {
      const auto width = widths.find(keys.text(key));
      if (width == widths.end()) throw_damaged(file_->path(), at, "no tensor has this storage");
      std::byte field[sizeof(std::uint64_t)];
      file_->read_exactly(at, field);
      at += sizeof field;
      const auto count = load<std::uint64_t>(field);
      if (count > (size - at) / width->second) {
        throw_damaged(file_->path(), size, "the file ends inside its tensors",
                      ErrorCode::Truncated);
      }
      const std::uint64_t bytes = count * width->second;
      storages_[width->first].member = {.offset = at, .stored_size = bytes, .size = bytes};
      at += bytes;
    }
    if (at != size) throw_damaged(file_->path(), at, "bytes follow the last tensor");
    return pickle;
  }

  [[nodiscard]] StoredRange open_storage(const Storage& storage) const {
    StoredRange range = open_member(file_, storage.member, {});
    if (!has_checksums_) range.checksum.reset();
    range.big_endian = is_big_endian_;
    return range;
  }

  /// For the views of a part of it, which inflate and verify it once between them.
  [[nodiscard]] StoredRange shared_storage(const Storage& storage) const {
    storage.opening.run([&] { storage.shared = sharing_checksum(open_storage(storage)); });
    return storage.shared;
  }

  [[nodiscard]] std::uint64_t storage_size(const std::string& key, std::string_view tensor) const {
    const auto found = storages_.find(key);
    if (found != storages_.end()) return found->second.member.size;
    throw Error(ErrorCode::Corrupt, Location{file_->path()},
                fmt::format("the storage {} of tensor {} is missing", quote(key), quote(tensor)),
                "copy the file again");
  }

  [[nodiscard]] TensorInfo describe(std::string name, const StorageView& tensor) const {
    const std::uint64_t stored = storage_size(tensor.key, name);
    const std::optional<std::uint64_t> extent = tensor.view.extent();
    if (!extent || *extent > stored / dtype_size(tensor.dtype)) {
      throw Error(ErrorCode::Corrupt, Location{file_->path()},
                  "tensor " + quote(name) + " reaches beyond its storage", "copy the file again");
    }
    TensorInfo info = TensorInfo::numeric(std::move(name), tensor.dtype, tensor.view.shape);
    if (info.bytes <= stored + most_repeated_bytes) return info;
    return describe(std::move(info.name), ForeignTensor{"expanded", info.shape, {tensor.key}});
  }

  [[nodiscard]] static TensorInfo describe(std::string name, const InlineArray& array) {
    return TensorInfo::numeric(std::move(name), array.header.dtype, array.header.shape);
  }

  [[nodiscard]] TensorInfo describe(std::string name, const ForeignTensor& tensor) const {
    std::uint64_t bytes = 0;
    for (const std::string& key : tensor.keys) bytes += storage_size(key, name);
    TensorInfo::Unreadable why = foreign_dtype(file_->path(), name, tensor.form);
    return TensorInfo::listed_only(std::move(name), tensor.shape, bytes, std::move(why));
  }

  std::shared_ptr<const File> file_;
  StoredRange pickle_;
  bool has_checksums_ = false;
  bool is_big_endian_ = false;
  std::map<std::string, Storage> storages_;
  std::vector<TorchContents::Named> tensors_;  ///< Their names have moved to the TensorInfos.
};

}  // namespace

std::unique_ptr<TensorSource> open_torch_file(const Path& path) {
  return std::make_unique<TorchFile>(path);
}

}  // namespace tfkeep::formats

#include "formats/arrays/npz.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "base/tensor/tensor_scan.h"
#include "base/text.h"
#include "formats/arrays/metadata_json.h"
#include "formats/arrays/npy.h"
#include "formats/compression/zip.h"

namespace tfkeep::formats {
namespace {

constexpr std::string_view npy_suffix = ".npy";
constexpr std::uint64_t largest_deflated_metadata = std::uint64_t{32} << 20;

class NumpyReader final : public TensorSource {
 public:
  explicit NumpyReader(const Path& path) : file_(storage::open_input(path)) {
    std::string head(8, '\0');
    const std::uint64_t size = file_->size().value_or(0);
    head.resize(size == 0 ? 0 : file_->read_at(0, std::as_writable_bytes(std::span(head))));
    archive_ = starts_like_zip(head);
    Origin origin{.path = path, .format = archive_ ? "npz" : "npy", .has_checksums = archive_};
    const auto members =
        archive_
            ? list_zip(*file_)
            : std::vector<ZipMember>{{.name = path.filename(), .stored_size = size, .size = size}};
    for (const ZipMember& member : members) {
      if (member.name.ends_with('/') && member.size == 0) continue;
      Array array = describe(member);
      if (array.name != metadata_key || !take_metadata(array, origin.metadata))
        arrays_.push_back(std::move(array));
    }
    std::ranges::sort(arrays_, {}, &Array::name);
    std::vector<TensorInfo> tensors;
    tensors.reserve(arrays_.size());
    for (const auto& [name, member, header] : arrays_) {
      tensors.push_back(header.unreadable
                            ? TensorInfo::listed_only(name, header.shape,
                                                      member.size - header.bytes.size(),
                                                      *header.unreadable)
                            : TensorInfo{name, header.dtype, header.shape, header.data_size()});
    }
    // A file without one whole header of an array is damaged, or of another kind.
    if (!arrays_.empty() &&
        std::ranges::all_of(arrays_, [](const Array& array) { return array.header.bytes.empty(); }))
      tensors.front().require_readable();
    set_contents(std::move(origin), std::move(tensors));
  }

  [[nodiscard]] std::unique_ptr<PieceReader> open_piece(const TensorInfo& tensor,
                                                        std::size_t) const override {
    return elements_of(arrays_[index_of(tensor)]);
  }

  void verify_unreadable(const TensorInfo& tensor) const override {
    const Array& array = arrays_[index_of(tensor)];
    if (archive_) verify_checksum(open_member(file_, array.member, array.header.bytes));
  }

 private:
  struct Array {
    std::string name;
    ZipMember member;
    NpyHeader header;
  };

  [[nodiscard]] Array describe(const ZipMember& member) const {
    std::string name = member.name;
    if (name.ends_with(npy_suffix)) name.resize(name.size() - npy_suffix.size());
    NpyHeader header;
    try {
      header = NpyHeader::read([&](std::size_t count) { return head_of(*file_, member, count); },
                               member.size);
    } catch (const Error& fault) {
      if (fault.code() == ErrorCode::Io || fault.code() == ErrorCode::Interrupted) throw;
      header.unreadable = {"unknown", fault};
    }
    if (header.unreadable) header.unreadable->error = located(member, header.unreadable->error);
    return {name, member, std::move(header)};
  }

  [[nodiscard]] Error located(const ZipMember& member, const Error& fault) const {
    if (!fault.path().empty()) return fault;
    ErrorCode code = fault.code() == ErrorCode::InvalidArgument ? ErrorCode::Corrupt : fault.code();
    // NumPy lets an archive hold other files too.
    if (archive_ && !member.name.ends_with(npy_suffix) && code == ErrorCode::WrongKind)
      code = ErrorCode::Unsupported;
    return {
        code, Location{file_->path(), member.offset},
        archive_ ? fmt::format("member {}: {}", quote(member.name), fault.cause()) : fault.cause(),
        fault.remedy()};
  }

  [[nodiscard]] std::unique_ptr<PieceReader> elements_of(const Array& array) const {
    const NpyHeader& header = array.header;
    return npy_elements(header, archive_
                                    ? open_member(file_, array.member, header.bytes)
                                    : StoredRange{file_, header.bytes.size(), header.data_size()});
  }

  bool take_metadata(const Array& array, Metadata& metadata) const {
    if (array.header.dtype != DType::String || array.header.shape.rank() != 0) return false;
    // tfkeep stores its own uncompressed; a few bytes must not make opening a file take gigabytes.
    if (array.member.deflated && array.member.size > largest_deflated_metadata) return false;
    const Tensor json = Tensor::of_strings({""});
    const auto elements = elements_of(array);
    elements->read(0, json);
    elements->verify();
    auto parsed = parse_metadata(json.strings()[0]);
    if (parsed) metadata = std::move(*parsed);
    return parsed.has_value();
  }

  std::shared_ptr<const File> file_;
  bool archive_ = false;
  std::vector<Array> arrays_;
};

void begin_array(ZipWriter& zip, std::string_view name, std::string_view descr, const Shape& shape,
                 std::uint64_t size) {
  const std::string header = npy_header(descr, shape);
  zip.begin_member(fmt::format("{}{}", name, npy_suffix), header.size() + size);
  zip.append(bytes_of(header));
}

}  // namespace

std::unique_ptr<TensorSource> open_numpy(const Path& path) {
  return std::make_unique<NumpyReader>(path);
}

void write_npz(const TensorSource& source, const Path& path, bool replace,
               const Progress& progress) {
  for (const TensorInfo& tensor : source.tensors()) require_text_name(tensor, path);
  storage::OutputFile output(path, storage::replace_if(replace));
  ZipWriter zip(output);
  TensorScan scan = TensorScan::of_all(source);
  scan.progress = progress;
  scan.merge = [&](ScanChunk& chunk) {
    const TensorInfo& tensor = source.tensors()[chunk.item];
    if (chunk.first == 0)
      begin_array(zip, tensor.name, npy_descr(tensor.dtype).value(), tensor.shape, tensor.bytes);
    zip.append(chunk.values[0].bytes());
  };
  scan.run();
  if (is_worth_keeping(source.origin().metadata)) {
    const std::string text = metadata_text(source.origin().metadata);
    begin_array(zip, metadata_key, fmt::format("|S{}", text.size()), {}, text.size());
    zip.append(bytes_of(text));
  }
  zip.finish();
  output.commit();
}

}  // namespace tfkeep::formats

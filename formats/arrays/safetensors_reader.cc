#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "formats/arrays/file_piece.h"
#include "formats/arrays/json_document.h"
#include "formats/arrays/safetensors.h"
#include "formats/arrays/shard_files.h"
#include "storage/store.h"

namespace tfkeep::formats {
namespace {

using Json = nlohmann::json;

constexpr std::size_t length_size = 8;

constexpr std::pair<DType, std::string_view> dtype_names[] = {
    {DType::Bool, "BOOL"},
    {DType::UInt8, "U8"},
    {DType::UInt16, "U16"},
    {DType::UInt32, "U32"},
    {DType::UInt64, "U64"},
    {DType::Int8, "I8"},
    {DType::Int16, "I16"},
    {DType::Int32, "I32"},
    {DType::Int64, "I64"},
    {DType::Float16, "F16"},
    {DType::BFloat16, "BF16"},
    {DType::Float32, "F32"},
    {DType::Float64, "F64"},
    {DType::Complex64, "C64"},
    {DType::Float8E5M2, "F8_E5M2"},
    {DType::Float8E4M3FN, "F8_E4M3"},
    {DType::Float8E5M2FNUZ, "F8_E5M2FNUZ"},
    {DType::Float8E4M3FNUZ, "F8_E4M3FNUZ"}};

struct Stored {
  TensorInfo tensor;
  std::size_t shard;
  std::uint64_t offset;
};

std::string read_header(const File& file) {
  std::byte length[length_size];
  file.read_exactly(0, length);
  const auto size = load<std::uint64_t>(length);
  if (size > largest_safetensors_header)
    throw_damaged(file.path(), 0,
                  fmt::format("the header claims {} bytes, more than the format allows", size));
  const std::uint64_t file_size = file.size().value_or(0);
  if (length_size + size > file_size)
    throw_damaged(file.path(), file_size, "the file ends inside its header", ErrorCode::Truncated);
  std::string header(size, '\0');
  file.read_exactly(length_size, std::as_writable_bytes(std::span(header)));
  return header;
}

std::optional<std::vector<std::int64_t>> whole_numbers(const Json& entry, const char* key) {
  if (!entry.contains(key) || !entry[key].is_array()) return std::nullopt;
  std::vector<std::int64_t> numbers;
  for (const Json& number : entry[key]) {
    if (!number.is_number_unsigned() || number.get<std::int64_t>() < 0) return std::nullopt;
    numbers.push_back(number.get<std::int64_t>());
  }
  return numbers;
}

Stored parse_entry(const Path& path, const std::string& name, const Json& entry) {
  const auto sizes = whole_numbers(entry, "shape");
  const auto offsets = whole_numbers(entry, "data_offsets");
  const auto fail = [&](const std::string& cause) {
    throw_damaged(path, length_size, fmt::format("tensor {}: {}", quote(name), cause));
  };
  if (!sizes || !offsets || offsets->size() != 2 || !entry.contains("dtype") ||
      !entry["dtype"].is_string())
    fail("its entry is malformed");
  const auto& type = entry["dtype"].get_ref<const std::string&>();
  const auto* known =
      std::ranges::find(dtype_names, type, &std::pair<DType, std::string_view>::second);
  Stored stored{.offset = static_cast<std::uint64_t>(offsets->front())};
  const auto bytes = static_cast<std::uint64_t>(offsets->back() - offsets->front());
  try {
    stored.tensor =
        known != std::end(dtype_names)
            ? TensorInfo::numeric(name, known->first, Shape(*sizes))
            : TensorInfo::listed_only(name, Shape(*sizes), bytes, foreign_dtype(path, name, type));
  } catch (const Error& fault) {
    fail(fault.cause());
  }
  if (offsets->back() < offsets->front() || stored.tensor.bytes != bytes)
    fail("its offsets do not fit its dtype and shape");
  return stored;
}

/// The format has no checksums, so that the tensors fill the file exactly is the only check.
std::vector<Stored> list_file(const File& file, std::size_t shard, Metadata& metadata) {
  const std::string text = read_header(file);
  const Json header = parse_json_object(text, file.path(), length_size);
  std::vector<Stored> entries;
  for (const auto& [name, entry] : header.items()) {
    if (name != metadata_key) {
      entries.push_back(parse_entry(file.path(), name, entry));
      continue;
    }
    if (entry.is_null()) continue;
    for (const auto& [key, value] : entry.items()) {
      if (!entry.is_object() || !value.is_string())
        throw_damaged(file.path(), length_size, "the metadata is not all text");
      metadata.emplace(key, value.get<std::string>());
    }
  }
  std::ranges::sort(
      entries, {}, [](const Stored& entry) { return std::pair(entry.offset, entry.tensor.bytes); });
  const std::uint64_t start = length_size + text.size();
  const std::uint64_t size = file.size().value_or(0);
  std::uint64_t end = start;
  for (Stored& entry : entries) {
    entry.shard = shard;
    entry.offset += start;
    if (entry.offset != end)
      throw_damaged(file.path(), end,
                    "tensor " + quote(entry.tensor.name) + " overlaps another, or follows a gap");
    end += entry.tensor.bytes;
    if (end > size)
      throw_damaged(file.path(), size,
                    fmt::format("the file ends here, but tensor {} reaches to byte {}",
                                quote(entry.tensor.name), end),
                    ErrorCode::Truncated);
  }
  if (end != size) throw_damaged(file.path(), end, "bytes follow the last tensor");
  return entries;
}

class SafetensorsReader final : public TensorSource {
 public:
  SafetensorsReader(const Path& path, const std::vector<std::string>& names)
      : shards_(names.size(), [folder = path.parent_path(), names](std::size_t shard) {
          return folder / names[shard];
        }) {
    Origin origin{.path = path, .format = "safetensors", .has_checksums = false};
    std::vector<Stored> entries;
    const auto expected = [&](std::size_t shard) {
      return storage::ExpectedFile{path.parent_path() / names[shard]};
    };
    for (std::size_t shard = 0; shard < names.size(); ++shard) {
      storage::will_read(shard, names.size(), expected, /*bytes_each=*/1);
      std::ranges::move(list_file(*shards_.open(shard), shard, origin.metadata),
                        std::back_inserter(entries));
    }
    std::ranges::sort(entries, {},
                      [](const Stored& entry) -> const std::string& { return entry.tensor.name; });
    std::vector<TensorInfo> tensors;
    for (Stored& entry : entries) {
      tensors.push_back(std::move(entry.tensor));
      places_.emplace_back(entry.shard, entry.offset);
    }
    set_contents(std::move(origin), std::move(tensors));
  }

  [[nodiscard]] std::unique_ptr<PieceReader> open_piece(const TensorInfo& tensor,
                                                        std::size_t) const override {
    const auto [shard, offset] = places_[index_of(tensor)];
    return piece_in_file({shards_.open(shard), offset, tensor.bytes});
  }

 private:
  ShardFiles shards_;
  std::vector<std::pair<std::size_t, std::uint64_t>> places_;
};

}  // namespace

std::optional<std::string_view> safetensors_dtype_name(DType dtype) {
  const auto* known =
      std::ranges::find(dtype_names, dtype, &std::pair<DType, std::string_view>::first);
  if (known == std::end(dtype_names)) return std::nullopt;
  return known->second;
}

std::unique_ptr<TensorSource> open_safetensors(const Path& path,
                                               const std::vector<std::string>& names) {
  return std::make_unique<SafetensorsReader>(path, names);
}

}  // namespace tfkeep::formats

#include "tensor_bundle/bundle/bundle_index.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <unordered_map>

#include "base/require.h"
#include "base/tensor/slicing.h"
#include "base/text.h"
#include "formats/sorted_table/sorted_table.h"
#include "tensor_bundle/bundle/entry_fields.h"

namespace tfkeep::tensor_bundle {
namespace {

template <class Message>
void parse(Message& message, std::string_view bytes) {
  if (!message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) {
    throw Error(ErrorCode::Corrupt, "its entry cannot be parsed");
  }
}

BundleHeader header_of(const formats::SortedTableReader& table, const Path& path) {
  proto::BundleHeader message;
  table.find("", [&](std::string_view, std::string_view value) {
    message.ParseFromArray(value.data(), static_cast<int>(value.size()));
  });
  const auto count = static_cast<std::size_t>(message.shard_count());
  const bool is_known_order = message.byte_order() == 0 || message.byte_order() == 1;
  if (count == 0 || count > most_bundle_shards + 1 || !is_known_order) {
    throw Error(ErrorCode::WrongKind, Location{path}, "this table has no bundle header",
                "if it is a V1 checkpoint, give it a name that does not end in .index");
  }
  try {
    check_version(message.version());
  } catch (const Error& fault) {
    throw blame_entry(fault, path, "");
  }
  BundleHeader header{count, message.byte_order() == 1};
  for (const auto& item : message.metadata()) header.metadata[item.key()] = item.value();
  return header;
}

class IndexParser {
 public:
  IndexParser(BundleIndex& index, const Path& path) : index_(index), path_(path) {}

  // Slices sort before the tensors that list them.
  void take(std::string_view key, std::string_view value) {
    if (key.starts_with('\0')) {
      slice_entries_.emplace(key, value);
      return;
    }
    parse(entry_, value);
    TensorInfo tensor = tensor_in_entry(path_, key, entry_.dtype(), entry_.shape());
    Placement placement;
    if (entry_.slices().empty()) placement.whole = extent_of(entry_, tensor, tensor.shape);
    tensor.bytes = placement.whole.size;
    for (const proto::TensorSlice& listed : entry_.slices()) {
      placement.slices.push_back(stored_slice(tensor, listed));
      tensor.bytes += placement.slices.back().extent.size;
    }
    if (dtype_size(tensor.dtype) != 0)
      tensor.bytes = tensor.shape.element_count() * dtype_size(tensor.dtype);
    index_.tensors.push_back(std::move(tensor));
    index_.placements.push_back(std::move(placement));
  }

 private:
  [[nodiscard]] Extent extent_of(const proto::BundleEntry& entry, const TensorInfo& tensor,
                                 const Shape& shape) const {
    const Extent extent{
        static_cast<std::uint32_t>(entry.shard()), formats::MaskedCrc{entry.masked_crc()},
        static_cast<std::uint64_t>(entry.offset()), static_cast<std::uint64_t>(entry.size())};
    if (extent.shard >= index_.header.shard_count || entry.offset() < 0 || entry.size() < 0) {
      throw Error(ErrorCode::Corrupt,
                  fmt::format("its place (shard {} of {}, byte {}) is impossible", entry.shard(),
                              index_.header.shard_count, entry.offset()));
    }
    if (tensor.unreadable) return extent;
    const std::size_t width = dtype_size(tensor.dtype);
    // Each string takes a byte or more for its length.
    const bool fits = width != 0 ? extent.size == shape.element_count() * width
                                 : extent.size >= shape.element_count();
    if (!fits) {
      throw Error(ErrorCode::Corrupt, fmt::format("{} bytes cannot hold {} {}", extent.size,
                                                  dtype_name(tensor.dtype), shape.to_string()));
    }
    return extent;
  }

  [[nodiscard]] Placement::StoredSlice stored_slice(const TensorInfo& tensor,
                                                    const proto::TensorSlice& listed) {
    Slice slice = slice_in_entry(listed, tensor.shape);
    const auto found = slice_entries_.extract(slice_key(tensor.name, listed));
    if (found.empty())
      throw Error(ErrorCode::Corrupt,
                  "the slice " + slice.to_string() + " has no entry of its own");
    proto::BundleEntry entry;
    parse(entry, found.mapped());
    if (entry.dtype() != entry_.dtype() || shape_in_entry(entry.shape()) != slice.shape) {
      throw Error(ErrorCode::Corrupt,
                  "the slice " + slice.to_string() + " is stored with another dtype or shape");
    }
    const Extent extent = extent_of(entry, tensor, slice.shape);
    return {std::move(slice), extent};
  }

  BundleIndex& index_;
  const Path& path_;
  proto::BundleEntry entry_;
  std::unordered_map<std::string, std::string> slice_entries_;
};

/// A small index could otherwise have a data file read, or held, any number of times over.
void limit_shared_bytes(const BundleIndex& index, const Path& path) {
  constexpr int most_uses = 16;
  std::vector<double> shard_sizes(index.header.shard_count);
  double claimed = 0;
  const auto add = [&](const Extent& extent) {
    claimed += static_cast<double>(extent.size);
    double& size = shard_sizes[extent.shard];
    size = std::max(size, static_cast<double>(extent.offset + extent.size));
  };
  for (const Placement& placement : index.placements) {
    add(placement.whole);
    for (const auto& stored : placement.slices) add(stored.extent);
  }
  if (claimed <= most_uses * std::reduce(shard_sizes.begin(), shard_sizes.end())) return;
  throw Error(
      ErrorCode::Unsupported, Location{path},
      fmt::format("its tensors share the same bytes past the limit of {} times over", most_uses));
}

void put_entry(proto::BundleEntry& entry, DType dtype, const Shape& shape, const Extent& extent) {
  entry.Clear();
  entry.set_dtype(static_cast<std::int32_t>(dtype));
  put_shape(shape, *entry.mutable_shape());
  entry.set_shard(static_cast<std::int32_t>(extent.shard));
  entry.set_offset(static_cast<std::int64_t>(extent.offset));
  entry.set_size(static_cast<std::int64_t>(extent.size));
  entry.set_masked_crc(static_cast<std::uint32_t>(extent.crc));
}

std::string serialize_header(const BundleHeader& header) {
  proto::BundleHeader message;
  message.set_shard_count(static_cast<std::int32_t>(header.shard_count));
  message.set_byte_order(header.big_endian ? 1 : 0);
  message.mutable_version()->set_producer(1);
  for (const auto& [key, value] : header.metadata) {
    auto& item = *message.add_metadata();
    item.set_key(key);
    item.set_value(value);
  }
  return message.SerializeAsString();
}

[[noreturn]] void refuse_to_save(const TensorInfo& tensor, const std::string& fault) {
  refuse(fmt::format("cannot save tensor {}: {}", quote(tensor.name), fault));
}

}  // namespace

BundleHeader BundleIndex::read_header(const Path& path) {
  return header_of(formats::SortedTableReader(path), path);
}

BundleIndex BundleIndex::read(const Path& path) {
  const formats::SortedTableReader table(path);
  BundleIndex index{header_of(table, path)};
  IndexParser parser(index, path);
  table.for_each([&](std::string_view key, std::string_view value) {
    try {
      if (!key.empty()) parser.take(key, value);
    } catch (const Error& fault) {
      throw blame_entry(fault, path, key);
    }
  });
  limit_shared_bytes(index, path);
  return index;
}

void BundleIndex::sort_and_join(bool partial) {
  std::vector<std::size_t> order(tensors.size());
  std::iota(order.begin(), order.end(), 0);
  const auto name_of = [&](std::size_t index) -> const std::string& { return tensors[index].name; };
  if (!std::ranges::is_sorted(order, {}, name_of)) std::ranges::stable_sort(order, {}, name_of);

  BundleIndex joined{std::move(header)};
  joined.tensors.reserve(order.size());
  joined.placements.reserve(order.size());
  for (const std::size_t index : order) {
    if (joined.tensors.empty() || joined.tensors.back().name != tensors[index].name) {
      joined.tensors.push_back(std::move(tensors[index]));
      joined.placements.push_back(std::move(placements[index]));
      continue;
    }
    const TensorInfo& tensor = joined.tensors.back();
    auto& slices = joined.placements.back().slices;
    const auto& more = placements[index].slices;
    if (slices.empty() || more.empty()) refuse_to_save(tensor, "the name is used twice");
    if (tensor.dtype != tensors[index].dtype || tensor.shape != tensors[index].shape) {
      refuse_to_save(tensor, "its parts disagree on its dtype or shape");
    }
    slices.insert(slices.end(), more.begin(), more.end());
  }
  *this = std::move(joined);

  for (std::size_t index = 0; index < tensors.size() && !partial; ++index) {
    std::vector<Slice> slices;
    for (const auto& stored : placements[index].slices) slices.push_back(stored.slice);
    if (slices.empty()) continue;
    if (const auto fault = fault_in_cover(Slice::all_of(tensors[index].shape), slices))
      refuse_to_save(tensors[index], *fault);
  }
}

std::string BundleIndex::serialize() const {
  formats::SortedTableWriter table;
  table.add("", serialize_header(header));

  proto::BundleEntry entry;
  std::map<std::string, std::string> slice_entries;
  for (std::size_t index = 0; index < tensors.size(); ++index) {
    for (const auto& [slice, extent] : placements[index].slices) {
      proto::TensorSlice listed;
      put_slice(slice, listed);
      put_entry(entry, tensors[index].dtype, slice.shape, extent);
      const std::string key = slice_key(tensors[index].name, listed);
      if (!slice_entries.emplace(key, entry.SerializeAsString()).second)
        refuse_to_save(tensors[index], "the slice " + slice.to_string() + " is given twice");
    }
  }
  for (const auto& [key, value] : slice_entries) table.add(key, value);

  std::string value;
  for (std::size_t index = 0; index < tensors.size(); ++index) {
    put_entry(entry, tensors[index].dtype, tensors[index].shape, placements[index].whole);
    for (const auto& stored : placements[index].slices)
      put_slice(stored.slice, *entry.add_slices());
    entry.SerializeToString(&value);
    table.add(tensors[index].name, value);
  }
  return table.finish();
}

}  // namespace tfkeep::tensor_bundle

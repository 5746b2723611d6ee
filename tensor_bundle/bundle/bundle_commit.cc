#include "tensor_bundle/bundle/bundle_commit.h"

#include <fmt/core.h>
#include <tfkeep/trace.h>

#include <algorithm>
#include <utility>

#include "base/threads/look.h"
#include "formats/arrays/shard_files.h"
#include "formats/file_formats.h"
#include "formats/sorted_table/sorted_table.h"
#include "storage/output_file.h"
#include "tensor_bundle/bundle/checkpoint_files.h"
#include "tensor_bundle/bundle/saved_model.h"

namespace tfkeep {
using namespace tensor_bundle;

namespace {

void refuse_to_replace(const Path& prefix) {
  if (storage::is_file(prefix) || storage::is_file(index_path(prefix)) ||
      !data_files_of(prefix).empty())
    throw storage::refusal_to_replace(prefix);
}

bool index_uses_count(const Path& prefix, std::size_t count) {
  try {
    return storage::is_file(index_path(prefix)) &&
           BundleIndex::read_header(index_path(prefix)).shard_count == count;
  } catch (const Error& error) {
    if (is_system_failure(error)) throw;
    return false;  // An index that cannot be read protects no data.
  }
}

}  // namespace

void tensor_bundle::check_bundle_destination(const Path& prefix, bool replace) {
  const Path name = prefix.filename();
  if (name.empty() || name == "." || name == ".." || prefix == "-" || storage::is_folder(prefix)) {
    throw Error(ErrorCode::InvalidArgument, Location{prefix},
                "a checkpoint is several files, named by a prefix",
                "give a prefix such as folder/model");
  }
  formats::require_name_fits(
      prefix, formats::FormatKind::Unknown,
      "leave the suffix out for a TensorFlow checkpoint; save_tensors() and the "
      "command also write .safetensors, .npz and Keras files");
  if (!replace) refuse_to_replace(prefix);
}

std::unique_ptr<storage::IndexedShards> tensor_bundle::begin_bundle(
    const Path& prefix, const BundleOptions& options, std::optional<std::size_t> shard_count) {
  const Look look;
  storage::clear_killed_writes(storage::folder_of(prefix));
  check_bundle_destination(prefix, options.replace);
  const auto names_for = [name = prefix.filename()](std::size_t count) {
    std::vector<std::string> names;
    while (names.size() < count) names.push_back(data_path(name, names.size(), count));
    return names;
  };
  return std::make_unique<storage::IndexedShards>(
      prefix, index_path(prefix), storage::IndexedShards::Naming{names_for, shard_count});
}

void tensor_bundle::commit_bundle(storage::IndexedShards& shards, BundleIndex index,
                                  const Path& prefix, const BundleOptions& options) {
  const TraceSpan span("tfkeep commit_bundle");
  const std::size_t count = shards.count();
  if (count > most_bundle_shards) {
    throw Error(ErrorCode::Unsupported, Location{prefix},
                fmt::format("a bundle can have {} data files, not {}", most_bundle_shards, count),
                "ask for larger shards");
  }
  for (const auto& [key, value] : options.metadata) index.header.metadata[key] = value;
  index.sort_and_join(options.partial);
  require_saved_model_still_loads(prefix, index.tensors);
  const auto content_for = [&](std::size_t claimed) {
    index.header.shard_count = claimed;
    return index.serialize();
  };
  shards.commit({index_path(prefix), content_for, [&] { return index_uses_count(prefix, count); }},
                [&] {
                  if (!options.replace)
                    refuse_to_replace(prefix);  // Another writer may have been quicker.
                  const std::vector<std::string> data = data_files_of(prefix);
                  std::vector<Path> old(data.begin(), data.end());
                  // A V1 checkpoint lies at its prefix itself. Another bundle's index is a sorted
                  // table too.
                  if (prefix.extension() != ".index" && storage::is_file(prefix) &&
                      formats::is_sorted_table(prefix))
                    old.push_back(prefix.filename());
                  return old;
                });
}

Path part_prefix(const Path& prefix, std::size_t index, std::size_t count) {
  return parts_folder(prefix) / ("part" + shard_suffix(index, count));
}

void merge_bundles(std::span<const Path> parts, const Path& prefix, const BundleOptions& options) {
  if (parts.empty())
    throw Error(ErrorCode::InvalidArgument, Location{prefix}, "there are no bundles to merge");
  const NewLook look;
  const auto shards = begin_bundle(prefix, options, std::nullopt);
  BundleIndex merged;
  for (const Path& part : parts) {
    if (storage::status_of(index_path(part)).id == storage::status_of(index_path(prefix)).id &&
        storage::is_file(index_path(part))) {
      throw Error(ErrorCode::InvalidArgument, Location{part},
                  "a bundle cannot be merged into itself");
    }
    BundleIndex index = BundleIndex::read(index_path(part));
    if (&part != parts.data() && index.header.big_endian != merged.header.big_endian) {
      throw Error(ErrorCode::InvalidArgument, Location{part},
                  "its byte order differs from that of the other parts");
    }
    merged.header.big_endian = index.header.big_endian;
    merged.header.metadata.merge(index.header.metadata);

    const std::size_t count = index.header.shard_count;
    const formats::ShardFiles files(
        count, [&](std::size_t shard) { return data_path(part, shard, count); });
    for (std::size_t tensor = 0; tensor < index.tensors.size(); ++tensor) {
      const auto renumber = [&](Extent& extent) {
        files.require(extent.shard, extent.offset + extent.size, index.tensors[tensor].name);
        extent.shard += static_cast<std::uint32_t>(shards->count());
      };
      index.tensors[tensor].require_readable();
      Placement& placement = index.placements[tensor];
      if (placement.slices.empty()) renumber(placement.whole);
      for (auto& stored : placement.slices) renumber(stored.extent);
      merged.tensors.push_back(std::move(index.tensors[tensor]));
      merged.placements.push_back(std::move(placement));
    }
    for (std::size_t shard = 0; shard < count; ++shard)
      shards->adopt_shard(data_path(part, shard, count));
  }
  commit_bundle(*shards, std::move(merged), prefix, options);
  remove_checkpoints(parts);
  storage::store_of(prefix).discard_folder(parts_folder(prefix), storage::Store::Contents::Spare);
}

}  // namespace tfkeep

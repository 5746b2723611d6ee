
#include <algorithm>

#include "base/tensor/tensor_scan.h"
#include "formats/arrays/metadata_json.h"
#include "formats/arrays/safetensors.h"
#include "storage/indexed_shards.h"
#include "storage/output_file.h"
#include "storage/shard_names.h"

namespace tfkeep::formats {
namespace {

using storage::ShardName;

std::string header_for(const TensorGroup& tensors, const Metadata& metadata, const Path& path) {
  std::string header(8, '\0');
  JsonWriter json(header);
  json.begin_object();
  write_metadata(json.key(metadata_key), metadata);
  std::uint64_t offset = 0;
  for (const TensorInfo* tensor : tensors) {
    require_text_name(*tensor, path);
    json.key(tensor->name)
        .begin_object()
        .field("dtype", safetensors_dtype_name(tensor->dtype).value());
    json.key("shape").array(tensor->shape.sizes());
    json.key("data_offsets")
        .begin_array()
        .value(offset)
        .value(offset + tensor->bytes)
        .end_array()
        .end_object();
    offset += tensor->bytes;
  }
  json.end_object();
  header.append((8 - header.size() % 8) % 8, ' ');  // Aligns the tensors.
  if (header.size() - 8 > largest_safetensors_header) {
    throw Error(
        ErrorCode::Unsupported, Location{path},
        "the names and string tensors overflow the 100 MB that a safetensors header may have",
        "leave the largest string tensors out (--exclude), or write more shards");
  }
  store<std::uint64_t>(header.data(), header.size() - 8);
  return header;
}

void write_shard(const TensorSource& source, const TensorGroup& tensors, const Metadata& metadata,
                 const Path& path, const Progress& progress,
                 const std::function<void(Bytes)>& append) {
  append(bytes_of(header_for(tensors, metadata, path)));
  TensorScan scan = TensorScan::of(source, tensors);
  scan.progress = progress;
  scan.merge = [&](ScanChunk& chunk) { append(chunk.values[0].bytes()); };
  scan.run();
}

std::vector<std::string> names_of_shards(const Path& path, std::size_t count, std::size_t claimed) {
  std::vector<std::string> names;
  while (names.size() < count)
    names.push_back(
        ShardName{path.stem(), names.size() + 1, claimed, path.extension()}.to_string());
  return names;
}

std::string index_text(const std::vector<TensorGroup>& groups,
                       const std::vector<std::string>& names) {
  std::uint64_t total = 0;
  for (const TensorGroup& group : groups) total += total_bytes(group);
  std::string text;
  JsonWriter json(text);
  json.begin_object().key("metadata").begin_object().field("total_size", total).end_object();
  json.key("weight_map").begin_object();
  for (std::size_t shard = 0; shard < groups.size(); ++shard) {
    for (const TensorInfo* tensor : groups[shard]) json.field(tensor->name, names[shard]);
  }
  json.end_object().end_object().end_line();
  return text;
}

/// The files in the folder that are named as shards of `path`.
std::vector<Path> shards_on_disk(const Path& path) {
  if (!storage::is_folder(storage::folder_of(path))) return {};
  std::vector<std::string> names = storage::names_in(storage::folder_of(path));
  std::erase_if(names, [&](const std::string& name) {
    const std::optional<ShardName> shard = ShardName::parse_exact(name);
    return !shard || shard->stem != path.stem() || shard->suffix != path.extension();
  });
  return {names.begin(), names.end()};
}

bool index_uses(const Path& index, const std::string& shard) {
  try {
    const std::vector<std::string> used = safetensors_shards_in(index);
    return std::ranges::find(used, shard) != used.end();
  } catch (const Error& error) {
    if (error.code() == ErrorCode::Io || error.code() == ErrorCode::Interrupted) throw;
    return false;  // An index that cannot be read protects no data.
  }
}

}  // namespace

void write_safetensors(const TensorSource& source, std::vector<TensorGroup> groups,
                       const Path& path, bool replace, const Progress& progress) {
  const Path index = path.native() + std::string(safetensors_index_suffix);
  const auto check_replacement = [&] {
    if (!replace &&
        (storage::is_file(path) || storage::is_file(index) || !shards_on_disk(path).empty()))
      throw storage::refusal_to_replace(path);
  };
  // Wide types first, which leaves every tensor aligned.
  for (TensorGroup& group : groups)
    std::ranges::stable_sort(group, std::greater{},
                             [](const TensorInfo* tensor) { return dtype_size(tensor->dtype); });
  Metadata metadata = source.origin().metadata;
  metadata.insert(default_safetensors_format);
  // A writer who may not list a bucket can still put one file there.
  const bool is_blind = groups.size() == 1 &&
                        storage::is_listing_denied(storage::folder_of(path)) &&
                        !storage::is_file(index);
  if (is_blind || storage::is_stream(path) || storage::is_folder(path)) {
    storage::OutputFile output(path, storage::replace_if(replace));
    if (groups.size() > 1)
      throw Error(ErrorCode::InvalidArgument, Location{path}, "a stream cannot take several files");
    write_shard(source, groups[0], metadata, path, progress,
                [&](Bytes bytes) { output.append(bytes); });
    return output.commit();
  }
  storage::clear_killed_writes(storage::folder_of(path));
  check_replacement();

  storage::IndexedShards::Naming naming;
  if (groups.size() != 1)
    naming = {[&](std::size_t claimed) { return names_of_shards(path, groups.size(), claimed); },
              groups.size()};
  storage::IndexedShards shards(path, storage::is_file(path) ? path : index, naming);
  for_each_group(groups, progress, [&](const TensorGroup& group, const Progress& within) {
    shards.start_shard();
    write_shard(source, group, metadata, path, within,
                [&](Bytes bytes) { shards.shard().append(bytes); });
    // Loaders look for short entries such as "format" in every shard; once is enough for the rest.
    std::erase_if(metadata, [](const auto& entry) { return entry.second.size() > 1024; });
  });

  if (groups.size() == 1) {
    return shards.commit_alone(storage::replace_if(replace), [&] {
      check_replacement();
      std::vector<Path> old = shards_on_disk(path);
      if (storage::is_file(index)) old.insert(old.begin(), index.filename());
      return old;
    });
  }
  const auto content_for = [&](std::size_t claimed) {
    return index_text(groups, naming.names_for(claimed));
  };
  const auto old_one_uses_count = [&] {
    return index_uses(index, naming.names_for(groups.size())[0]);
  };
  shards.commit({index, content_for, old_one_uses_count}, [&] {
    check_replacement();
    std::vector<Path> old = shards_on_disk(path);
    if (storage::is_file(path)) old.push_back(path.filename());
    return old;
  });
}

}  // namespace tfkeep::formats

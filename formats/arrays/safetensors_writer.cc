#include <algorithm>

#include "base/tensor/tensor_scan.h"
#include "formats/arrays/metadata_json.h"
#include "formats/arrays/safetensors.h"
#include "formats/arrays/shard_index.h"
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

void write_shard(const TensorSource& source, const std::vector<TensorGroup>& groups,
                 const TensorGroup& group, const Path& path, const Progress& progress,
                 storage::OutputFile& file) {
  // Wide types first, which leaves every tensor aligned.
  TensorGroup tensors = group;
  std::ranges::stable_sort(tensors, std::greater{},
                           [](const TensorInfo* tensor) { return dtype_size(tensor->dtype); });
  // Loaders look for short entries such as "format" in every shard; once is enough for the rest.
  Metadata metadata;
  for (const auto& entry : source.origin().metadata) {
    if (&group == groups.data() || entry.second.size() <= 1024) metadata.insert(entry);
  }
  metadata.insert(default_safetensors_format);
  file.append(header_for(tensors, metadata, path));
  TensorScan scan = TensorScan::of(source, tensors);
  scan.progress = progress;
  scan.merge = [&](ScanChunk& chunk) { file.append(chunk.values[0].bytes()); };
  scan.run();
}

std::vector<std::string> names_of_shards(const Path& path, std::size_t count, std::size_t claimed) {
  std::vector<std::string> names;
  while (names.size() < count)
    names.push_back(
        ShardName{path.stem(), names.size() + 1, claimed, path.extension()}.to_string());
  return names;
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
    const std::vector<std::string> used = shards_in_index(index);
    return std::ranges::find(used, shard) != used.end();
  } catch (const Error& error) {
    if (error.code() == ErrorCode::Io || error.code() == ErrorCode::Interrupted) throw;
    return false;  // An index that cannot be read protects no data.
  }
}

}  // namespace

void add_safetensors(const TensorSource& source, const std::vector<TensorGroup>& groups,
                     const Path& path, const storage::AddFile& add, const Progress& progress) {
  const std::vector<std::string> names = groups.size() == 1
                                             ? std::vector{path.filename().native()}
                                             : names_of_shards(path, groups.size(), groups.size());
  for_each_group(groups, progress, [&](const TensorGroup& group, const Progress& within) {
    storage::OutputFile file = add(names[static_cast<std::size_t>(&group - groups.data())]);
    write_shard(source, groups, group, path, within, file);
    file.finish();
  });
  if (groups.size() == 1) return;
  storage::OutputFile index = add(path.filename().native() + std::string(safetensors_index_suffix));
  index.append(index_text(groups, names, std::identity()));
  index.finish();
}

void write_safetensors(const TensorSource& source, const std::vector<TensorGroup>& groups,
                       const Path& path, bool replace, const Progress& progress) {
  const Path index = path.native() + std::string(safetensors_index_suffix);
  const auto check_replacement = [&] {
    if (!replace &&
        (storage::is_file(path) || storage::is_file(index) || !shards_on_disk(path).empty()))
      throw storage::refusal_to_replace(path);
  };
  // A writer who may not list a bucket can still put one file there.
  const bool is_blind = groups.size() == 1 &&
                        storage::is_listing_denied(storage::folder_of(path)) &&
                        !storage::is_file(index);
  if (is_blind || storage::is_stream(path) || storage::is_folder(path)) {
    storage::OutputFile output(path, storage::replace_if(replace));
    if (groups.size() > 1)
      throw Error(ErrorCode::InvalidArgument, Location{path}, "a stream cannot take several files");
    write_shard(source, groups, groups[0], path, progress, output);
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
    write_shard(source, groups, group, path, within, shards.shard());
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
    return index_text(groups, naming.names_for(claimed), std::identity());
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

#include "formats/keras/keras_output.h"

#include <fmt/core.h>

#include <algorithm>

#include "formats/arrays/metadata_json.h"
#include "formats/arrays/shard_index.h"
#include "formats/compression/zip.h"
#include "storage/output_folder.h"

namespace tfkeep::formats {
namespace {

std::string keras_stem(const Path& path) {
  return path.filename().stem().stem();  // Without ".weights.h5" or ".weights.json".
}

bool is_one_keras_file(const std::vector<TensorGroup>& groups, const Path& path) {
  return groups.size() == 1 && path.native().ends_with(keras_weights_suffix);
}

std::vector<std::string> keras_shard_names(const Path& path, std::size_t count) {
  std::vector<std::string> names;
  while (names.size() < count)
    names.push_back(
        fmt::format("{}_{:05}{}", keras_stem(path), names.size(), keras_weights_suffix));
  return names;
}

void write_keras_shard(const TensorSource& source, const TensorGroup& group,
                       storage::OutputFile& file, const Progress& progress) {
  KerasWeights(source, group, file.target()).write(progress, [&](Bytes bytes) {
    file.append(bytes);
  });
}

/// The old set's files, its index first. Throws if another file is in the way.
std::vector<Path> replaced_keras_set(const Path& index, std::size_t count, bool replace) {
  std::vector<Path> old;
  if (storage::is_file(index)) {
    if (!replace) throw storage::refusal_to_replace(index);
    old.push_back(index.filename());
    for (const std::string& name : shards_in_index(index)) {
      // An index that was renamed still lists the shards of its original.
      if (name.starts_with(keras_stem(index) + '_') && storage::is_file(index.parent_path() / name))
        old.emplace_back(name);
    }
  }
  // A run's own checkpoints may be numbered just as shards are, and Keras prefers one file to a
  // set.
  std::vector<std::string> taken = keras_shard_names(index, count);
  taken.push_back(keras_stem(index) + std::string(keras_weights_suffix));
  for (const std::string& name : taken) {
    if (!storage::is_file(index.parent_path() / name) || std::ranges::count(old, Path(name)) != 0)
      continue;
    throw Error(ErrorCode::AlreadyExists, Location{index.parent_path() / name},
                "this file would be mistaken for a part of " + index.filename().native(),
                "choose another name, or remove it");
  }
  return old;
}

void require_dtypes_of_its_version(const TensorSource& source,
                                   const std::vector<KerasModelPart>& parts, const Path& output) {
  constexpr std::uint64_t largest_metadata = 1 << 20;
  const auto metadata = std::ranges::find(parts, "metadata.json", &KerasModelPart::name);
  if (metadata == parts.end() || metadata->content.size > largest_metadata ||
      std::ranges::count(source.tensors(), DType::BFloat16, &TensorInfo::dtype) == 0)
    return;
  std::string text;
  copy_range(metadata->content, [&](Bytes bytes) { text += text_of(bytes); });
  if (!parse_metadata(text).value_or(Metadata{})["keras_version"].starts_with("2.")) return;
  throw Error(ErrorCode::InvalidArgument, Location{output},
              "this is a model of Keras 2, which cannot load bfloat16", "cast it to float16");
}

}  // namespace

Path keras_index_for(const Path& path) {
  return path.parent_path() / (keras_stem(path) + std::string(keras_index_suffix));
}

void add_keras_weights(const TensorSource& source, const std::vector<TensorGroup>& groups,
                       const Path& path, const storage::AddFile& add, const Progress& progress) {
  const bool is_alone = is_one_keras_file(groups, path);
  const std::vector<std::string> names =
      is_alone ? std::vector{path.filename().native()} : keras_shard_names(path, groups.size());
  for_each_group(groups, progress, [&](const TensorGroup& group, const Progress& within) {
    storage::OutputFile file = add(names[static_cast<std::size_t>(&group - groups.data())]);
    write_keras_shard(source, group, file, within);
    file.finish();
  });
  if (is_alone) return;
  storage::OutputFile index = add(keras_index_for(path).filename());
  index.append(index_text(groups, names, [](const std::string& tensor) {
    return Path('/' + tensor).parent_path().native();
  }));
  index.finish();
}

void write_keras_weights(const TensorSource& source, const std::vector<TensorGroup>& groups,
                         const Path& path, bool replace, const Progress& progress) {
  if (is_one_keras_file(groups, path)) {
    storage::OutputFile file(path, storage::replace_if(replace));
    write_keras_shard(source, groups[0], file, progress);
    return file.commit();
  }
  const Path index = keras_index_for(path);
  storage::clear_killed_writes(storage::folder_of(index));
  if (const Path folder = storage::folder_of(index); storage::is_folder(folder)) {
    storage::store_of(folder).look_between_commits(
        folder, [&] { replaced_keras_set(index, groups.size(), replace); });
  }
  const auto output = storage::begin_output(
      {.form = storage::Destination::Form::Files, .path = index, .predecessor = index});
  storage::Plan plan{.existing = storage::replace_if(replace)};
  const auto add = [&](const Path& name) {
    storage::OutputFile file(*output, index.parent_path() / name);
    plan.files.push_back({file.number(), name});
    return file;
  };
  add_keras_weights(source, groups, index, add, progress);
  // Keras fixes the first shard's name, so the new set cannot stand beside the old.
  output->commit([&] {
    plan.replaced = replaced_keras_set(index, groups.size(), replace);
    return plan;
  });
}

std::vector<KerasModelPart> keras_model_parts(const TensorSource& source, const Path& output) {
  const Path& input = source.origin().path;
  std::vector<KerasModelPart> parts;
  if (source.origin().format == "Keras") {
    const std::shared_ptr<const File> file = storage::open_input(input);
    const std::vector<ZipMember> members = list_zip(*file);
    const std::string& weights = weights_member_of(members, input).name;
    // Whoever zips an unpacked model again often puts its folder in too.
    const std::string folder = weights.substr(0, weights.rfind('/') + 1);
    for (const ZipMember& member : members) {
      if (member.name != weights && member.name.starts_with(folder) && !member.name.ends_with('/'))
        parts.push_back({member.name.substr(folder.size()), open_member(file, member, {})});
    }
  } else if (source.origin().format == "HDF5" && keras_stem(input) == "model") {
    const Path folder = storage::folder_of(input);
    const auto add = [&](const Path& name) {
      std::shared_ptr<const File> file = storage::open_file(folder / name);
      parts.push_back({name, {file, 0, file->size().value_or(0)}});
    };
    for (const char* name : {"metadata.json", "config.json"}) {
      if (storage::is_file(folder / name)) add(name);
    }
    if (storage::is_folder(folder / "assets")) storage::for_each_file(folder, "assets", add);
  }
  require_dtypes_of_its_version(source, parts, output);
  if (std::ranges::count(parts, "config.json", &KerasModelPart::name) != 0) return parts;
  throw Error(ErrorCode::InvalidArgument, Location{output},
              "a .keras file holds the model's architecture, and the input has none",
              "write NAME.weights.h5, or put these weights into the model with "
              "`tfkeep ckpt convert MODEL.keras --set-from INPUT`");
}

void write_keras_archive(const TensorSource& source, const Path& path, bool replace,
                         const Progress& progress) {
  const std::vector<KerasModelPart> parts = keras_model_parts(source, path);
  storage::OutputFile output(path, storage::replace_if(replace));
  const KerasWeights weights(source, group_of(source.tensors()), path);
  ZipWriter zip(output);
  const auto append = [&](Bytes bytes) { zip.append(bytes); };
  for (const auto& [name, content] : parts) {
    zip.begin_member(name, content.size);
    copy_range(content, append);
  }
  zip.begin_member(keras_weights_member, weights.size());
  weights.write(progress, append);
  zip.finish();
  output.commit();
}

}  // namespace tfkeep::formats

#include "formats/resolver/tensor_sets.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "formats/arrays/npz.h"
#include "formats/arrays/safetensors.h"
#include "formats/arrays/shard_index.h"
#include "formats/keras/keras_files.h"
#include "formats/resolver/entries.h"
#include "formats/resolver/model_folder.h"
#include "formats/torch/torch_file.h"
#include "storage/shard_names.h"

namespace tfkeep::formats {
namespace {

struct TensorFormat {
  FormatKind kind;
  std::unique_ptr<TensorSource> (*open)(const Path& file);
};

constexpr TensorFormat tensor_formats[] = {
    {FormatKind::Safetensors,
     [](const Path& file) { return open_safetensors(file, {file.filename()}); }},
    {FormatKind::Npy, open_numpy},
    {FormatKind::Npz, open_numpy},
    {FormatKind::Torch, open_torch_file},
    {FormatKind::Hdf5, open_keras_file},
    {FormatKind::Keras, open_keras_file}};

/// The kind of checkpoint that a file in a folder is taken for, and otherwise Unknown. Its name
/// decides, so that a damaged one is reported, except for the suffixes that anything may have.
FormatKind checkpoint_kind(const Path& file) {
  if (file.extension() == ".gz") return FormatKind::Unknown;
  const FileFormat* format = format_named(file);
  if (const Path suffix = file.extension();
      (suffix == ".bin" || suffix == ".ckpt" || suffix == ".tar") && storage::is_file(file)) {
    format = &format_of(storage::open_file(file));
    if (format->kind == FormatKind::Empty && !written_weights_name(file).empty())
      return FormatKind::Torch;
    if (format->kind != FormatKind::Torch) return FormatKind::Unknown;
  }
  const bool is_checkpoint =
      format != nullptr && (format->is_checkpoint() || format->kind == FormatKind::Npz);
  return is_checkpoint ? format->kind : FormatKind::Unknown;
}

/// Whether the name of an index, or of a file that it lists, is in a format that has one.
bool names_sharded_format(std::string_view name) {
  constexpr std::string_view parts[] = {"safetensors", ".bin", ".pt", ".weights.h5"};
  return std::ranges::any_of(parts, [&](auto part) { return name.find(part) != name.npos; });
}

/// The shards that `file` lists; none if it is some other index.
std::vector<std::string> shards_listed_in(const Path& file) {
  const std::string name = file.filename();
  if (is_hidden(name) || !is_index_name(name) || !storage::is_file(file)) return {};
  if (names_sharded_format(name)) return shards_in_index(file);
  try {
    std::vector<std::string> shards = shards_in_index(file);
    if (std::ranges::any_of(shards, names_sharded_format)) return shards;
  } catch (const Error& error) {
    // Keras writes the index last, and never without this shard.
    const Path first = file.native().substr(0, file.native().rfind(keras_index_suffix)) + "_00000" +
                       std::string(keras_weights_suffix);
    if (error.code() == ErrorCode::Io || error.code() == ErrorCode::Interrupted ||
        storage::is_file(first))
      throw;
  }
  return {};
}

/// The names in the folder of `file`. If that cannot be listed, its own and its usual indexes'.
std::vector<std::string> names_beside(const Path& file) {
  if (auto names = storage::names_if_listable(storage::folder_of(file))) return std::move(*names);
  if (!storage::is_file(file)) return {};
  const std::string name = file.filename();
  std::set<std::string> names{name};
  if (name.ends_with(".safetensors")) names.insert("model.safetensors.index.json");
  if (name.ends_with(".safetensors") || name.ends_with(".bin"))
    names.insert(storage::without_shard_numbers(name) + ".index.json");
  if (name.ends_with(keras_weights_suffix) && name.find('_') != std::string::npos)
    names.insert(name.substr(0, name.rfind('_')) + std::string(keras_index_suffix));
  return {names.begin(), names.end()};
}

/// As names_beside(), but where that cannot list, asks for each shard of the file's set.
std::vector<std::string> shards_beside(const Path& file) {
  if (auto names = storage::names_if_listable(storage::folder_of(file))) return std::move(*names);
  const std::optional<storage::ShardName> own = storage::ShardName::parse(file.filename().native());
  std::vector<std::string> names;
  // Some sets count from 1.
  for (std::uint64_t index = 0; own && index <= own->count; ++index) {
    std::string name = storage::with_shard_index(file.filename(), index);
    if (storage::is_file(file.parent_path() / name)) {
      names.push_back(std::move(name));
    } else if (index > own->index) {
      break;
    }
  }
  return names;
}

bool share_a_tensor(const Path& one, const Path& other) {
  try {
    const FormatKind named = checkpoint_kind(one);
    const FormatKind kind = named != FormatKind::Unknown ? named : FormatKind::Safetensors;
    const auto ours = open_tensor_file(one, kind);
    const auto theirs = open_tensor_file(other, kind);
    return std::ranges::any_of(ours->tensors(), [&](const TensorInfo& tensor) {
      return theirs->find(tensor.name) != nullptr;
    });
  } catch (const Error& error) {  // Opening the set reports the damage.
    if (error.code() == ErrorCode::Io || error.code() == ErrorCode::Interrupted) throw;
    return false;
  }
}

}  // namespace

bool is_tensor_file(FormatKind kind) {
  return std::ranges::count(tensor_formats, kind, &TensorFormat::kind) != 0;
}

std::unique_ptr<TensorSource> open_tensor_file(const Path& file, FormatKind kind) {
  return std::ranges::find(tensor_formats, kind, &TensorFormat::kind)->open(file);
}

std::optional<storage::ShardName> tensor_shard(const Path& file) {
  const std::string name = file.filename();
  std::optional<storage::ShardName> own = storage::ShardName::parse(name);
  if (!own || !storage::is_file(file)) return own;
  const bool is_spelled_so =
      name.find("-of-") != std::string::npos || name.find("_of_0") != std::string::npos;
  // Shards of npz that have the same arrays hold the rows of a dataset, and PyTorch's may be ranks.
  if (is_spelled_so && file.extension() == ".safetensors") return own;
  for (const std::string& other : shards_beside(file)) {
    const std::optional<storage::ShardName> shard = storage::ShardName::parse(other);
    if (other == name || !shard || shard->set_name() != own->set_name()) continue;
    return share_a_tensor(file, file.parent_path() / other) ? std::nullopt : own;
  }
  return own;
}

bool is_index_name(std::string_view name) {
  return name.ends_with(keras_index_suffix) ||
         (name.ends_with(".json") && name.find("index") != std::string_view::npos);
}

std::optional<Path> index_listing(const Path& file) {
  std::optional<Path> found;
  std::vector<std::string> found_shards;
  for (const std::string& name : names_beside(file)) {
    if (!is_index_name(name)) continue;
    const Path index = file.parent_path() / name;
    std::vector<std::string> shards;
    try {
      shards = shards_listed_in(index);
    } catch (const Error& error) {
      // The damage of another format's index is no concern of this file.
      const bool may_list_it = name.ends_with(keras_index_suffix)
                                   ? file.extension() == ".h5"
                                   : name.find(file.extension()) != std::string::npos;
      if (may_list_it || error.code() == ErrorCode::Io || error.code() == ErrorCode::Interrupted)
        throw;
    }
    if (shards.size() < 2 || shards == found_shards ||
        !std::ranges::binary_search(shards, file.filename().native())) {
      continue;
    }
    if (found) {
      throw Error(
          ErrorCode::InvalidArgument, Location{file},
          "both " + quote(found->filename().native()) + " and " + quote(name) + " list this shard",
          "name one of them");
    }
    found = index;
    found_shards = std::move(shards);
  }
  return found;
}

std::vector<Path> shards_named_like(const Path& file) {
  const std::optional<storage::ShardName> own = tensor_shard(file);
  if (!own && storage::is_file(file)) return {file};
  const std::string set = own ? own->set_name() : file.filename().native();
  std::vector<Path> shards;
  for (const std::string& name : shards_beside(file)) {
    const std::optional<storage::ShardName> shard = storage::ShardName::parse(name);
    if (shard && shard->set_name() == set && (!own || shard->count == own->count))
      shards.push_back(file.parent_path() / name);
  }
  return shards;
}

std::vector<Path> array_checkpoints_in(const Path& folder) {
  const std::vector<std::string> names = storage::names_in(folder);
  std::set<Path> checkpoints;
  std::set<std::string> indexed;
  std::set<std::string> indexed_sets;  // An index also overrules the shards of an earlier save.
  for (const std::string& name : names) {
    if (!is_index_name(name)) continue;
    try {
      const std::vector<std::string> shards = shards_listed_in(folder / name);
      // A download of the safetensors and all JSON files brings PyTorch's index without its shards.
      const auto is_here = [&](const std::string& shard) {
        return storage::is_file(folder / shard);
      };
      if (shards.empty() ||
          (name.find(".bin.") != std::string::npos && std::ranges::none_of(shards, is_here)))
        continue;
      for (const std::string& shard : shards) {
        indexed.insert(shard);
        if (const auto parts = storage::ShardName::parse(shard))
          indexed_sets.insert(parts->set_name());
      }
    } catch (const Error& error) {  // Opening this checkpoint reports the damage.
      if (error.code() == ErrorCode::Io || error.code() == ErrorCode::Interrupted) throw;
      indexed_sets.insert(name.substr(0, name.rfind(".index")));
    }
    checkpoints.insert(folder / name);
  }
  std::set<std::pair<std::string, std::uint64_t>> sets;
  for (const std::string& name : names) {
    if (is_hidden(name) || indexed.contains(name) ||
        checkpoint_kind(folder / name) == FormatKind::Unknown)
      continue;
    const std::optional<storage::ShardName> shard = tensor_shard(folder / name);
    if (!shard || (!indexed_sets.contains(shard->set_name()) &&
                   sets.emplace(shard->set_name(), shard->count).second)) {
      checkpoints.insert(folder / name);
    }
  }
  drop_side_files(names, checkpoints);
  return {checkpoints.begin(), checkpoints.end()};
}

}  // namespace tfkeep::formats

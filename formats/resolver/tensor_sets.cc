#include "formats/resolver/tensor_sets.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "formats/arrays/npz.h"
#include "formats/arrays/safetensors.h"
#include "formats/file_formats.h"
#include "formats/resolver/entries.h"
#include "storage/shard_names.h"

namespace tfkeep::formats {
namespace {

bool names_safetensors(std::string_view name) {
  return name.find("safetensors") != std::string_view::npos;
}

/// The safetensors shards that `file` lists; none if it is some other index, such as PyTorch's.
std::vector<std::string> shards_listed_in(const Path& file) {
  const std::string name = file.filename();
  if (is_hidden(name) || !is_index_name(name) || !storage::is_file(file)) return {};
  if (names_safetensors(name)) return safetensors_shards_in(file);
  try {
    std::vector<std::string> shards = safetensors_shards_in(file);
    if (std::ranges::any_of(shards, names_safetensors)) return shards;
  } catch (const Error& error) {
    if (error.code() == ErrorCode::Io || error.code() == ErrorCode::Interrupted) throw;
  }
  return {};
}

/// The names in the folder of `file`. If that cannot be listed, its own and its usual indexes'.
std::vector<std::string> names_beside(const Path& file) {
  if (auto names = storage::names_if_listable(storage::folder_of(file))) return std::move(*names);
  if (!storage::is_file(file)) return {};
  const std::string name = file.filename();
  std::set<std::string> names{name};
  if (name.ends_with(".safetensors"))
    names.insert(
        {storage::without_shard_numbers(name) + ".index.json", "model.safetensors.index.json"});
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

bool is_npz(const Path& file) { return file.extension() == ".npz"; }

bool share_a_tensor(const Path& one, const Path& other) {
  try {
    const auto ours = is_npz(one) ? open_numpy(one) : open_safetensors({one});
    const auto theirs = is_npz(one) ? open_numpy(other) : open_safetensors({other});
    return std::ranges::any_of(ours->tensors(), [&](const TensorInfo& tensor) {
      return theirs->find(tensor.name) != nullptr;
    });
  } catch (const Error& error) {  // Opening the set reports the damage.
    if (error.code() == ErrorCode::Io || error.code() == ErrorCode::Interrupted) throw;
    return false;
  }
}

}  // namespace

std::optional<storage::ShardName> tensor_shard(const Path& file) {
  const std::string name = file.filename();
  std::optional<storage::ShardName> own = storage::ShardName::parse(name);
  if (!own || !storage::is_file(file)) return own;
  const bool is_spelled_so =
      name.find("-of-") != std::string::npos || name.find("_of_0") != std::string::npos;
  // Shards of npz that have the same arrays hold the rows of a dataset.
  if (is_spelled_so && !is_npz(file)) return own;
  for (const std::string& other : shards_beside(file)) {
    const std::optional<storage::ShardName> shard = storage::ShardName::parse(other);
    if (other == name || !shard || shard->set_name() != own->set_name()) continue;
    return share_a_tensor(file, file.parent_path() / other) ? std::nullopt : own;
  }
  return own;
}

bool is_index_name(std::string_view name) {
  return name.ends_with(".json") && name.find("index") != std::string_view::npos;
}

std::optional<Path> index_listing(const Path& file) {
  std::optional<Path> found;
  std::vector<std::string> found_shards;
  for (const std::string& name : names_beside(file)) {
    if (!is_index_name(name)) continue;
    const Path index = file.parent_path() / name;
    std::vector<std::string> shards = shards_listed_in(index);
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
      if (shards.empty()) continue;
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
    const FileFormat* const format = format_named(name);
    if (format == nullptr || is_hidden(name) || indexed.contains(name) || name.ends_with(".gz"))
      continue;
    if (format->kind != FormatKind::Safetensors && format->kind != FormatKind::Npz) continue;
    const std::optional<storage::ShardName> shard = tensor_shard(folder / name);
    if (!shard || (!indexed_sets.contains(shard->set_name()) &&
                   sets.emplace(shard->set_name(), shard->count).second)) {
      checkpoints.insert(folder / name);
    }
  }
  return {checkpoints.begin(), checkpoints.end()};
}

}  // namespace tfkeep::formats

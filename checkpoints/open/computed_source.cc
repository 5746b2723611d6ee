#include "checkpoints/open/computed_source.h"

#include <algorithm>

#include "formats/arrays/safetensors.h"
#include "formats/arrays/shard_index.h"
#include "formats/resolver/tensor_sets.h"
#include "storage/own_input.h"
#include "tensor_bundle/bundle/checkpoint_files.h"

namespace tfkeep::checkpoints {
namespace {

bool is_stored_at(const TensorSource& stored, const Path& output) {
  const Path& path = stored.origin().path;
  if (stored.origin().format == "bundle")
    return storage::is_same_file(tensor_bundle::index_path(path),
                                 tensor_bundle::index_path(output));
  return storage::is_same_file(path, output) ||
         storage::is_same_file(path,
                               output.native() + std::string(formats::safetensors_index_suffix));
}

/// Whether `output` is one file of a larger checkpoint, which is broken by replacing it.
bool is_a_shard_of(const TensorSource& stored, const Path& output) {
  const Path& path = stored.origin().path;
  if (!storage::is_file(output)) return false;
  std::vector<Path> shards;
  if (stored.origin().format == "V1") shards = tensor_bundle::v1_files(path);
  if (formats::is_index_name(path.filename().native()) && storage::is_file(path)) {
    for (const std::string& name : formats::shards_in_index(path))
      shards.push_back(path.parent_path() / name);
  } else if (stored.origin().format != "bundle" && stored.origin().format != "V1" &&
             !path.empty()) {
    shards = formats::shards_named_like(path);
  }
  return shards.size() > 1 && std::ranges::any_of(shards, [&](const Path& shard) {
           return storage::is_same_file(shard, output);
         });
}

void check_inputs(const TensorSource& source, const Path& output, bool loses_values) {
  if (const auto* const computed = dynamic_cast<const ComputedSource*>(&source)) {
    for (const ComputedSource::Input& input : computed->inputs())
      check_inputs(*input.source, output, loses_values || input.loses_values);
  } else if (is_a_shard_of(source, output)) {
    throw storage::refusal_to_lose_input(output, "the checkpoint that it is a shard of");
  } else if (loses_values && is_stored_at(source, output)) {
    throw storage::refusal_to_lose_input(source.origin().path,
                                         "the tensors that are dropped, rounded or averaged");
  }
}

}  // namespace

void require_no_input_lost(const TensorSource& source, const Path& output) {
  check_inputs(source, output, false);
}

}  // namespace tfkeep::checkpoints

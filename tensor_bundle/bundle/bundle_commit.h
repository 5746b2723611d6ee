#pragma once

#include <tfkeep/bundle_writer.h>

#include <memory>

#include "storage/indexed_shards.h"
#include "tensor_bundle/bundle/bundle_index.h"

namespace tfkeep::tensor_bundle {

/// Prepares to write a bundle: clears killed saves, and checks the prefix.
std::unique_ptr<storage::IndexedShards> begin_bundle(const Path& prefix,
                                                     const BundleOptions& options,
                                                     std::optional<std::size_t> shard_count);

/// Commits the shards with `index`, and then removes the old checkpoint's data.
void commit_bundle(storage::IndexedShards& shards, BundleIndex index, const Path& prefix,
                   const BundleOptions& options);

/// Throws if `prefix` cannot be one, or a bundle is there that may not be replaced.
void check_bundle_destination(const Path& prefix, bool replace);

}  // namespace tfkeep::tensor_bundle

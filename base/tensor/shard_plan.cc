#include "base/tensor/shard_plan.h"

#include <algorithm>

#include "base/require.h"

namespace tfkeep::inline base {

TensorGroup group_of(std::span<const TensorInfo> tensors) {
  TensorGroup group;
  group.reserve(tensors.size());
  for (const TensorInfo& tensor : tensors) group.push_back(&tensor);
  return group;
}

std::uint64_t total_bytes(const TensorGroup& tensors) {
  std::uint64_t total = 0;
  for (const TensorInfo* tensor : tensors) total += tensor->bytes;
  return total;
}

std::vector<TensorGroup> split_evenly(const TensorGroup& tensors, std::size_t count) {
  if (count == 0) refuse("the number of shards must be at least 1");
  std::vector<TensorGroup> groups(std::clamp<std::size_t>(tensors.size(), 1, count));
  std::uint64_t bytes_left = total_bytes(tensors);
  std::size_t next = 0;
  std::size_t groups_left = groups.size();
  for (TensorGroup& group : groups) {
    const std::uint64_t share = bytes_left / groups_left--;
    // One tensor is left for each later group, and the last group takes all the rest.
    for (std::uint64_t bytes = 0; next + groups_left < tensors.size(); ++next) {
      const std::uint64_t size = tensors[next]->bytes;
      const bool is_closer_without = !group.empty() && bytes + size / 2 > share;
      if (groups_left > 0 && is_closer_without) break;
      group.push_back(tensors[next]);
      bytes += size;
      bytes_left -= size;
    }
  }
  return groups;
}

void for_each_group(const std::vector<TensorGroup>& groups, const Progress& progress,
                    const std::function<void(const TensorGroup&, const Progress&)>& write) {
  std::uint64_t total = 0;
  for (const TensorGroup& group : groups) total += total_bytes(group);
  std::uint64_t before = 0;
  const Progress within = [&](std::uint64_t done, std::uint64_t) {
    progress(before + done, total);
  };
  for (const TensorGroup& group : groups) {
    write(group, progress ? within : progress);
    before += total_bytes(group);
  }
}

}  // namespace tfkeep::inline base

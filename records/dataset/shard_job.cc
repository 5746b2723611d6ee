#include "records/dataset/shard_job.h"

#include <fmt/core.h>
#include <tfkeep/dataset.h>

#include <random>

#include "base/threads/look.h"
#include "records/dataset/earlier_output.h"
#include "storage/shard_names.h"

namespace tfkeep {
using namespace records;

ShardJob::ShardJob(const Path& folder, const std::string& id)
    : parts_(folder / (".tfkeep-job-" + id)) {}

Path ShardJob::new_part() const {
  std::random_device random;
  return parts_ / fmt::format("{:08x}{:08x}{:08x}", random(), random(), random());
}

void ShardJob::clear() const {
  storage::store_of(parts_).discard_folder(parts_, storage::Store::Contents::Remove);
}

std::vector<Path> publish_shards(const std::vector<Path>& finished, const Path& folder,
                                 const std::string& stem, const std::string& suffix,
                                 const std::vector<Path>& old) {
  if (finished.empty()) throw Error(ErrorCode::InvalidArgument, "a set needs at least one shard");
  std::vector<Path> names;
  while (names.size() < finished.size())
    names.push_back(folder /
                    storage::ShardName{stem, names.size(), finished.size(), suffix}.to_string());

  const Look look;
  const auto output = storage::begin_output({storage::Destination::Form::Files, names[0]});
  storage::Plan plan;
  for (std::size_t index = 0; index < finished.size(); ++index)
    plan.files.push_back(
        {output->adopt(finished[index], storage::Output::Original::Goes), names[index].filename()});
  std::vector<Path> data;
  data.reserve(old.size());
  for (const Path& path : old)
    data.push_back(storage::absolute_path(path).lexically_relative(storage::absolute_path(folder)));
  output->commit([&] {
    plan.replaced = with_their_indexes(folder, storage::names_in(folder), data);
    return plan;
  });
  return names;
}

}  // namespace tfkeep

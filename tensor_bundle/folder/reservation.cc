#include "tensor_bundle/folder/reservation.h"

#include <fmt/core.h>

#include <algorithm>

#include "tensor_bundle/bundle/checkpoint_files.h"

namespace tfkeep::tensor_bundle {
namespace {

std::int64_t highest_in_use(const Path& stem, std::int64_t counter, storage::FolderUpdate& update) {
  std::int64_t highest = counter;
  if (const auto present = numbered_checkpoints(stem); !present.empty())
    highest = std::max(highest, present.rbegin()->first);
  for (const std::string& name : update.held_names()) {
    if (const auto numbered = parse_numbered_name(name);
        numbered && numbered->stem == stem.filename())
      highest = std::max(highest, numbered->number);
  }
  return highest;
}

}  // namespace

Reservation::Reservation(const Path& stem, std::optional<std::int64_t> number,
                         std::int64_t counter) {
  const Path folder = storage::folder_of(stem);
  hold_ = storage::store_of(folder).hold_name(folder, [&](storage::FolderUpdate& update) {
    number_ = number ? *number : highest_in_use(stem, counter, update) + 1;
    prefix_ = fmt::format("{}-{}", stem.native(), number_);
    is_replacement_ = main_file_of(prefix_).has_value();
    return prefix_.filename().native();
  });
}

}  // namespace tfkeep::tensor_bundle

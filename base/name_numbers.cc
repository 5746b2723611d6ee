#include "base/name_numbers.h"

#include <algorithm>

namespace tfkeep::inline base {

std::uint32_t& NameNumbers::slot_of(std::string_view name) {
  for (std::size_t at = std::hash<std::string_view>{}(name);; ++at) {
    std::uint32_t& slot = slots_[at & (slots_.size() - 1)];
    if (slot == 0 || entries_[slot - 1].name == name) return slot;
  }
}

std::uint32_t NameNumbers::look_up(std::string_view name) {
  const auto count = static_cast<std::uint32_t>(entries_.size());
  if (slots_.size() <= 2 * entries_.size()) {
    slots_.assign(std::max<std::size_t>(2 * slots_.size(), 16), 0);
    for (std::uint32_t i = 0; i < count; ++i) slot_of(entries_[i].name) = i + 1;
  }
  std::uint32_t& slot = slot_of(name);
  if (slot == 0) {
    entries_.push_back({std::string(name), 0});
    slot = count + 1;
  }
  entries_[latest_].follower = slot - 1;
  return latest_ = slot - 1;
}

}  // namespace tfkeep::inline base

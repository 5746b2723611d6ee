#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tfkeep::inline base {

/// Numbers names in the order that they first appear. Programs repeat their names in a cycle, so
/// the one that followed last time is tried first, which spares most calls a hash.
class NameNumbers {
 public:
  /// The name's number; a new name gets the old size().
  std::uint32_t number_of(std::string_view name) {
    if (!entries_.empty()) {
      const std::uint32_t guess = entries_[latest_].follower;
      if (entries_[guess].name == name) return latest_ = guess;
    }
    return look_up(name);
  }

  [[nodiscard]] std::size_t size() const noexcept { return entries_.size(); }
  /// Valid until a name is added.
  [[nodiscard]] const std::string& operator[](std::size_t number) const {
    return entries_[number].name;
  }

 private:
  struct Entry {
    std::string name;
    std::uint32_t follower;
  };
  std::uint32_t look_up(std::string_view name);
  std::uint32_t& slot_of(std::string_view name);

  std::vector<Entry> entries_;
  std::vector<std::uint32_t> slots_;  // An open hash table of numbers plus one.
  std::uint32_t latest_ = 0;
};

}  // namespace tfkeep::inline base

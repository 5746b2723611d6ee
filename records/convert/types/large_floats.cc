#include "records/convert/types/large_floats.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace tfkeep::records {

unsigned count_large(std::span<const float> values) {
  unsigned count = 0;
  for (const float value : values) count += is_large(value) ? 1 : 0;
  return count;
}

std::size_t LargeFloatSet::home_of(float rounded) const {
  constexpr std::uint32_t golden_ratio = 0x9e3779b9;
  const std::uint32_t hash = std::bit_cast<std::uint32_t>(rounded) * golden_ratio;
  return hash * slots_.size() >> 32;
}

LargeFloatSet::Slot& LargeFloatSet::slot_for(float rounded) {
  std::size_t at = home_of(rounded);
  while (slots_[at].rounded != 0 && slots_[at].rounded != rounded)
    at = (at + 1) & (slots_.size() - 1);
  return slots_[at];
}

void LargeFloatSet::grow() {
  const std::size_t size = std::max<std::size_t>(slots_.size() * 2, 16);
  for (const Slot slot : std::exchange(slots_, std::vector<Slot>(size))) {
    if (slot.rounded != 0) slot_for(slot.rounded) = slot;
  }
}

const LargeFloat* LargeFloatSet::add_until_merged(std::span<const LargeFloat> numbers) {
  constexpr std::size_t prefetch_distance = 16;
  for (std::size_t at = 0; at < numbers.size(); ++at) {
    if (count_ * 2 >= slots_.size()) grow();
    if (at + prefetch_distance < numbers.size())
      __builtin_prefetch(&slots_[home_of(numbers[at + prefetch_distance].rounded)]);
    const LargeFloat& number = numbers[at];
    const auto low_bits =
        static_cast<std::uint32_t>(std::bit_cast<std::uint64_t>(number.whole_part));
    Slot& slot = slot_for(number.rounded);
    if (slot.rounded == 0) {
      slot = {number.rounded, low_bits};
      ++count_;
    }
    if (slot.low_bits != low_bits || is_full()) return &number;
  }
  return nullptr;
}

}  // namespace tfkeep::records

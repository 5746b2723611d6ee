#pragma once

// Finds numbers of different whole parts that would become one float32.

#include <cmath>
#include <cstdint>
#include <span>
#include <vector>

namespace tfkeep::records {

/// Whether float32 cannot hold every whole number of this size.
inline bool is_large(float value) { return std::abs(value) >= 0x1p24F; }
unsigned count_large(std::span<const float> values);

struct LargeFloat {
  double whole_part;
  float rounded;
  std::uint64_t line;
};

/// The distinct large floats of a column. It stays small unless they are evenly spaced: among
/// scattered numbers, two merge within some thousands.
class LargeFloatSet {
 public:
  /// Returns the first of `numbers` that merges with an earlier one, or that there is no room for.
  const LargeFloat* add_until_merged(std::span<const LargeFloat> numbers);
  [[nodiscard]] bool is_full() const { return count_ == most_floats; }

 private:
  static constexpr std::size_t most_floats = 4'000'000;

  struct Slot {
    float rounded = 0;  ///< 0 in a free slot.
    /// Of the whole part. Doubles that round to one float32 differ in these.
    std::uint32_t low_bits = 0;
  };
  [[nodiscard]] std::size_t home_of(float rounded) const;
  Slot& slot_for(float rounded);
  void grow();

  std::vector<Slot> slots_;  ///< A hash table whose size is a power of two.
  std::size_t count_ = 0;
};

}  // namespace tfkeep::records

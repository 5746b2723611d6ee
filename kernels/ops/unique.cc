#include <tfkeep/ops.h>

#include <tfkeep/trace.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "kernels/cast/blocks.h"
#include "kernels/ops/indices.h"
#include "kernels/ops/refusal.h"
#include "kernels/results.h"

namespace tfkeep {
using namespace kernels;

namespace {

/// Stands for every NaN in a float tensor's keys.
constexpr std::uint64_t nan_key = ~std::uint64_t{0};

/// Reduces elements to 64-bit keys, which for strings and complex numbers are only hashes.
class Keys {
 public:
  explicit Keys(const Tensor& vector) : vector_(vector), kind_(dtype_kind(vector.dtype())) {}

  [[nodiscard]] bool are_integers() const { return !are_hashes() && kind_ != DTypeKind::Float; }
  [[nodiscard]] bool are_hashes() const {
    return kind_ == DTypeKind::Strings || kind_ == DTypeKind::Complex;
  }

  /// At most block_elements of them, valid until the next call.
  std::span<const std::uint64_t> at(std::size_t first, std::size_t count) {
    if (are_integers()) {
      const auto* keys = numbers_at(vector_, first, count, reinterpret_cast<std::int64_t*>(keys_));
      return {reinterpret_cast<const std::uint64_t*>(keys), count};
    }
    if (kind_ == DTypeKind::Strings) {
      std::ranges::transform(vector_.strings().subspan(first, count), keys_,
                             std::hash<std::string>());
      return {keys_, count};
    }
    const std::size_t parts = parts_of(vector_.dtype());
    double scratch[2 * block_elements];
    const double* numbers = numbers_at(vector_, first * parts, count * parts, scratch);
    for (std::size_t i = 0; i < count; ++i) {
      const double real = numbers[i * parts] + 0.0;  // -0 becomes 0.
      const double imaginary = parts == 2 ? numbers[2 * i + 1] + 0.0 : 0;
      const std::uint64_t key = std::bit_cast<std::uint64_t>(real) ^
                                std::rotl(std::bit_cast<std::uint64_t>(imaginary), 29);
      keys_[i] = std::isnan(real) || std::isnan(imaginary) ? nan_key : std::min(key, nan_key - 1);
    }
    return {keys_, count};
  }

  [[nodiscard]] bool is_nan(std::uint64_t key) const {
    return key == nan_key && (kind_ == DTypeKind::Float || kind_ == DTypeKind::Complex);
  }

  /// Of two elements with one hash.
  [[nodiscard]] bool equal(std::size_t left, std::size_t right) const {
    if (kind_ == DTypeKind::Strings) return vector_.strings()[left] == vector_.strings()[right];
    double scratch[4];
    const double* one = numbers_at(vector_, 2 * left, 2, scratch);
    return std::equal(one, one + 2, numbers_at(vector_, 2 * right, 2, scratch + 2));
  }

 private:
  const Tensor& vector_;
  DTypeKind kind_;
  std::uint64_t keys_[block_elements];
};

template <class T>
T* zeroed(Tensor& owner, std::size_t count) {
  owner = zeroed_result(DType::UInt8, {static_cast<std::int64_t>(count * sizeof(T))});
  return reinterpret_cast<T*>(owner.mutable_bytes().data());
}

/// Numbers elements in order of first appearance. Tables hold a number plus one, or 0 for none.
template <class Index>
class Numbering {
 public:
  Numbering(const Tensor& vector, Index* numbers, Index* firsts)
      : keys_(vector), size_(vector.element_count()), numbers_(numbers), firsts_(firsts) {}

  /// Returns how many elements are distinct.
  std::size_t run() {
    if (!keys_.are_integers() || !number_by_value()) number_by_hash();
    return count_;
  }

 private:
  struct [[gnu::packed]] Slot {
    std::uint64_t key;
    Index number;
  };
  static constexpr std::size_t ahead = 32;

  template <class Visit>
  void for_each_block(Visit visit) {
    for (std::size_t first = 0; first < size_; first += block_elements) {
      visit(first, keys_.at(first, std::min(block_elements, size_ - first)));
    }
  }

  /// What a slot holds once its key has appeared. Whether that is new is unpredictable, so this
  /// does not branch on it.
  static Index claim(Index held, Index& count) {
    const Index is_new = held == 0;
    count += is_new;
    return held | (count & -is_new);
  }

  /// Integers from a narrow range, as ids mostly are, index a table directly.
  bool number_by_value() {
    std::int64_t least = std::numeric_limits<std::int64_t>::max();
    std::int64_t most = std::numeric_limits<std::int64_t>::min();
    for_each_block([&](std::size_t, std::span<const std::uint64_t> keys) {
      for (const std::uint64_t key : keys) {
        least = std::min(least, static_cast<std::int64_t>(key));
        most = std::max(most, static_cast<std::int64_t>(key));
      }
    });
    const auto base = static_cast<std::uint64_t>(least);
    const std::uint64_t range = static_cast<std::uint64_t>(most) - base;
    if (range > 6 * size_) return false;
    auto* table = zeroed<Index>(table_, range + 1);
    for_each_block([&](std::size_t first, std::span<const std::uint64_t> keys) {
      auto count = static_cast<Index>(count_);
      for (std::size_t i = 0; i < keys.size(); ++i) {
        if (i + ahead < keys.size()) __builtin_prefetch(table + (keys[i + ahead] - base));
        Index& slot = table[keys[i] - base];
        firsts_[count] = static_cast<Index>(first + i);
        slot = claim(slot, count);
        numbers_[first + i] = slot - 1;
      }
      count_ = static_cast<std::size_t>(count);
    });
    return true;
  }

  [[nodiscard]] std::size_t home_of(std::uint64_t key) const {
    return ((key ^ (key >> 32)) * 0x9E3779B97F4A7C15U) >> shift_;
  }

  /// Keeps the table at most half full through the next block. Homes are the hash's top bits, so
  /// moving the slots in order writes the new table in order too.
  void make_room(std::size_t seen) {
    if (2 * (count_ + std::min(block_elements, size_ - seen)) <= capacity_) return;
    // While nearly every element is new, expect that of the rest too.
    const std::size_t expected = count_ > seen / 16 * 15 ? 32 * count_ : 2 * count_;
    const Tensor old = std::move(table_);
    const std::span old_slots(slots_, capacity_);
    capacity_ = std::bit_ceil(2 * std::min(size_, expected + block_elements));
    shift_ = 64 - std::countr_zero(capacity_);
    slots_ = zeroed<Slot>(table_, capacity_);
    for (const Slot& slot : old_slots) {
      if (slot.number == 0) continue;
      std::size_t at = home_of(slot.key);
      while (slots_[at].number != 0) at = (at + 1) & (capacity_ - 1);
      slots_[at] = slot;
    }
  }

  template <bool AreHashes>
  void number_block(std::size_t first, std::span<const std::uint64_t> keys) {
    // In locals, which the stores below cannot alias.
    Slot* const slots = slots_;
    Index* const firsts = firsts_;
    Index* const numbers = numbers_ + first;
    const std::size_t mask = capacity_ - 1;
    auto count = static_cast<Index>(count_);
    std::size_t homes[block_elements + ahead] = {};
    for (std::size_t i = 0; i < keys.size(); ++i) homes[i] = home_of(keys[i]);
    for (std::size_t i = 0; i < ahead; ++i) __builtin_prefetch(slots + homes[i]);
    for (std::size_t i = 0; i < keys.size(); ++i) {
      __builtin_prefetch(slots + homes[i + ahead]);
      __builtin_prefetch(slots + homes[i + ahead] + 2);
      const std::uint64_t key = keys[i];
      firsts[count] = static_cast<Index>(first + i);
      if (keys_.is_nan(key)) [[unlikely]] {
        numbers[i] = count++;
        continue;
      }
      const auto holds_another = [&](const Slot& slot) {
        if constexpr (AreHashes) {
          return slot.number != 0 &&
                 (slot.key != key || !keys_.equal(firsts[slot.number - 1], first + i));
        }
        return std::min<std::uint64_t>(slot.key ^ key, slot.number) != 0;  // One branch, not two.
      };
      std::size_t at = homes[i];
      while (holds_another(slots[at])) at = (at + 1) & mask;
      const Index number = claim(slots[at].number, count);
      slots[at] = {key, number};
      numbers[i] = number - 1;
    }
    count_ = static_cast<std::size_t>(count);
  }

  void number_by_hash() {
    for_each_block([&](std::size_t first, std::span<const std::uint64_t> keys) {
      make_room(first);
      keys_.are_hashes() ? number_block<true>(first, keys) : number_block<false>(first, keys);
    });
  }

  Keys keys_;
  std::size_t size_;
  Index* numbers_;
  Index* firsts_;
  std::size_t count_ = 0;
  Tensor table_;
  Slot* slots_ = nullptr;
  std::size_t capacity_ = 0;
  int shift_ = 0;
};

template <class Index>
Unique unique_as(const Tensor& vector, bool with_counts) {
  Unique found{.indices = new_result(dtype_of<Index>(), vector.shape())};
  const std::span<Index> numbers = found.indices.mutable_values<Index>();
  const Tensor firsts = new_result(dtype_of<Index>(), vector.shape());
  const std::size_t count =
      Numbering<Index>(vector, numbers.data(), firsts.mutable_values<Index>().data()).run();
  found.values = gather(vector, firsts.flat_range(0, count));
  if (with_counts) {
    found.counts = Tensor::zeros(dtype_of<Index>(), found.values.shape());
    const std::span<Index> counts = found.counts.mutable_values<Index>();
    for (const Index number : numbers) ++counts[static_cast<std::size_t>(number)];
  }
  return found;
}

Unique find_unique(std::string_view op, const Tensor& vector, DType index_dtype, bool with_counts) {
  const TraceSpan span("tfkeep unique");
  require_index_type(op, index_dtype);
  if (vector.shape().rank() != 1) refuse(op, "got {}, and takes a vector", describe(vector));
  if (index_dtype == DType::Int64) return unique_as<std::int64_t>(vector, with_counts);
  if (vector.shape()[0] > std::numeric_limits<std::int32_t>::max()) {
    refuse(op, "{} is too long for int32 indices", describe(vector));
  }
  return unique_as<std::int32_t>(vector, with_counts);
}

}  // namespace

Unique unique(const Tensor& vector, DType index_dtype) {
  return find_unique("unique", vector, index_dtype, false);
}

Unique unique_with_counts(const Tensor& vector, DType index_dtype) {
  return find_unique("unique_with_counts", vector, index_dtype, true);
}

}  // namespace tfkeep

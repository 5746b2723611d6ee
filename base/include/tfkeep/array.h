#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <new>
#include <span>
#include <type_traits>
#include <utility>

namespace tfkeep {

/// A growable run of plain values. Unlike std::vector it does not clear what it grows by, so a
/// loop can take room(), write through a pointer and then say where it stopped.
template <class T>
class Array {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  using value_type = T;
  using const_iterator = const T*;

  Array() = default;
  Array(const Array& other) { append(other); }
  Array(Array&& other) noexcept { swap(other); }
  Array& operator=(Array other) noexcept {
    swap(other);
    return *this;
  }
  ~Array() { std::free(begin_); }

  [[nodiscard]] T* data() noexcept { return begin_; }
  [[nodiscard]] const T* data() const noexcept { return begin_; }
  [[nodiscard]] std::size_t size() const noexcept {
    return static_cast<std::size_t>(end_ - begin_);
  }
  [[nodiscard]] bool empty() const noexcept { return end_ == begin_; }
  [[nodiscard]] T* begin() noexcept { return begin_; }
  [[nodiscard]] T* end() noexcept { return end_; }
  [[nodiscard]] const T* begin() const noexcept { return begin_; }
  [[nodiscard]] const T* end() const noexcept { return end_; }
  T& operator[](std::size_t index) noexcept { return begin_[index]; }
  const T& operator[](std::size_t index) const noexcept { return begin_[index]; }
  [[nodiscard]] const T& back() const noexcept { return end_[-1]; }

  /// Makes space for `count` more values, and returns end().
  T* room(std::size_t count) {
    if (static_cast<std::size_t>(limit_ - end_) < count) [[unlikely]]
      grow(count);
    return end_;
  }
  /// Takes in the values written after room(), up to `end`.
  void set_end(T* end) noexcept { end_ = end; }

  void clear() noexcept { end_ = begin_; }
  /// New values are uninitialised.
  void resize(std::size_t count) {
    if (count > size()) room(count - size());
    end_ = begin_ + count;
  }
  void assign(std::size_t count, T value) {
    resize(count);
    std::fill(begin_, end_, value);
  }
  void push_back(T value) {
    T* const place = room(1);
    *place = value;
    end_ = place + 1;
  }
  void append(std::span<const T> values) {
    end_ = std::copy(values.begin(), values.end(), room(values.size()));
  }

 private:
  void swap(Array& other) noexcept {
    std::swap(begin_, other.begin_);
    std::swap(end_, other.end_);
    std::swap(limit_, other.limit_);
  }
  [[gnu::noinline]] void grow(std::size_t count) {
    const std::size_t used = size();
    const std::size_t capacity = std::max(used + count, used * 2);
    void* const grown = std::realloc(begin_, capacity * sizeof(T));
    if (grown == nullptr) throw std::bad_alloc();
    begin_ = static_cast<T*>(grown);
    end_ = begin_ + used;
    limit_ = begin_ + capacity;
  }

  T* begin_ = nullptr;
  T* end_ = nullptr;
  T* limit_ = nullptr;
};

}  // namespace tfkeep

#pragma once

// The elements that one GPU thread moves with one instruction, as a Number.

#if defined(__CUDACC__)
#include <cuda_fp16.h>
#endif

#include <bit>

#include "kernels/update/pass.h"

namespace tfkeep::kernels::cuda {

template <class T>
inline constexpr int packet_size = 16 / sizeof(T);

template <class T, int Size = packet_size<T>>
struct alignas(Size * sizeof(T)) Packet {
  T lanes[Size];

  Packet() = default;
  TFKEEP_KERNEL_INLINE Packet(T value) {
    for (T& lane : lanes) lane = value;
  }

  /// Lane i is lane_at(i).
  template <class LaneAt>
  TFKEEP_KERNEL_INLINE static Packet of(LaneAt lane_at) {
    Packet packet;
    for (int i = 0; i < Size; ++i) packet.lanes[i] = lane_at(i);
    return packet;
  }

  TFKEEP_KERNEL_INLINE Packet operator+(const Packet& other) const {
    return of([&](int i) { return lanes[i] + other.lanes[i]; });
  }
  TFKEEP_KERNEL_INLINE Packet operator-(const Packet& other) const {
    return of([&](int i) { return lanes[i] - other.lanes[i]; });
  }
  TFKEEP_KERNEL_INLINE Packet operator*(const Packet& other) const {
    return of([&](int i) { return lanes[i] * other.lanes[i]; });
  }
  TFKEEP_KERNEL_INLINE Packet operator/(const Packet& other) const {
    return of([&](int i) { return lanes[i] / other.lanes[i]; });
  }
  TFKEEP_KERNEL_INLINE Packet<int, Size> operator<(const Packet& other) const {
    return Packet<int, Size>::of([&](int i) { return lanes[i] < other.lanes[i]; });
  }
  TFKEEP_KERNEL_INLINE Packet<int, Size> operator==(const Packet& other) const {
    return Packet<int, Size>::of([&](int i) { return lanes[i] == other.lanes[i]; });
  }
};

template <class T, int Size>
TFKEEP_KERNEL_INLINE Packet<T> select(const Packet<int, Size>& condition, const Packet<T>& yes,
                                      const Packet<T>& no) {
  return Packet<T>::of(
      [&](int i) { return kernels::select(condition.lanes[i] != 0, yes.lanes[i], no.lanes[i]); });
}

template <class T>
TFKEEP_KERNEL_INLINE Packet<T> square_root(const Packet<T>& x) {
  return Packet<T>::of([&](int i) { return kernels::square_root(x.lanes[i]); });
}

template <class T>
TFKEEP_KERNEL_INLINE Packet<T> magnitude(const Packet<T>& x) {
  return Packet<T>::of([&](int i) { return kernels::magnitude(x.lanes[i]); });
}

template <class T>
TFKEEP_KERNEL_INLINE Packet<T> raised(const Packet<T>& x, T exponent) {
  return Packet<T>::of([&](int i) { return kernels::raised(x.lanes[i], exponent); });
}

/// Whether each array can be reached in packets of T's size.
template <class T>
bool holds_packets(const Floats& floats) {
  return reinterpret_cast<std::uintptr_t>(floats.data) % (packet_size<T> * floats.element_size()) ==
         0;
}

/// As ScalarMemory, a packet at a time.
template <class T, bool Mixed>
struct PacketMemory {
  using Number = Packet<T>;
  using Loaded = Number;
  static constexpr bool mixes_types = false;

  TFKEEP_KERNEL_INLINE static Loaded load(const Floats& floats, std::size_t at) {
    return *reinterpret_cast<const Number*>(floats.data + at * sizeof(T));
  }
  TFKEEP_KERNEL_INLINE static void store(const Floats& floats, std::size_t at,
                                         const Number& value) {
    *reinterpret_cast<Number*>(floats.data + at * sizeof(T)) = value;
  }
};

template <>
struct PacketMemory<float, true> {
  using Number = Packet<float>;
  using Words = Packet<std::uint32_t, 4>;
  using Pairs = Packet<std::uint32_t, 2>;  // Of 16-bit codes.
  static constexpr bool mixes_types = true;

  /// Bits that are not widened yet. A thread stalls at its first use of a load, so it starts all
  /// its loads first.
  struct Loaded {
    Words words;
    DType dtype = DType::Float32;

    TFKEEP_KERNEL_INLINE explicit Loaded(std::uint32_t bits) : words(bits) {}
    TFKEEP_KERNEL_INLINE operator Number() const {
      if (dtype == DType::Float32)
        return Number::of([&](int i) { return std::bit_cast<float>(words.lanes[i]); });
      const auto code = [&](int i) {
        return static_cast<std::uint16_t>(words.lanes[i / 2] >> (i % 2 * 16));
      };
#if defined(__CUDA_ARCH__)
      if (dtype == DType::Float16)
        return Number::of([&](int i) { return __half2float(__ushort_as_half(code(i))); });
#endif
      return Number::of([&](int i) { return widen_as(dtype, code(i)); });
    }
  };

  TFKEEP_KERNEL_INLINE static Loaded load(const Floats& floats, std::size_t at) {
    Loaded loaded(0);
    loaded.dtype = floats.dtype;
    if (floats.dtype == DType::Float32) {
      loaded.words = *reinterpret_cast<const Words*>(floats.data + 4 * at);
    } else {
      const Pairs pairs = *reinterpret_cast<const Pairs*>(floats.data + 2 * at);
      loaded.words.lanes[0] = pairs.lanes[0];
      loaded.words.lanes[1] = pairs.lanes[1];
    }
    return loaded;
  }

  TFKEEP_KERNEL_INLINE static void store(const Floats& floats, std::size_t at,
                                         const Number& value) {
    if (floats.dtype == DType::Float32) return PacketMemory<float, false>::store(floats, at, value);
    const auto code = [&](int i) -> std::uint32_t {
#if defined(__CUDA_ARCH__)
      if (floats.dtype == DType::Float16) return __half_as_ushort(__float2half_rn(value.lanes[i]));
#endif
      return narrow_as(floats.dtype, value.lanes[i]);
    };
    *reinterpret_cast<Pairs*>(floats.data + 2 * at) =
        Pairs::of([&](int i) { return code(2 * i) | code(2 * i + 1) << 16; });
  }

  TFKEEP_KERNEL_INLINE static Number rounded_to(DType dtype, const Number& value) {
    return Number::of(
        [&](int i) { return ScalarMemory<float, true>::rounded_to(dtype, value.lanes[i]); });
  }
};

}  // namespace tfkeep::kernels::cuda

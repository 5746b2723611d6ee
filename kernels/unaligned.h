#pragma once

namespace tfkeep::kernels {

#if defined(__CUDACC__)
/// A GPU's tensors are checked to be aligned.
template <class T>
struct Unaligned {
  T value;
};
#else
/// Reaches a value at any address. Unlike memcpy, it lets a loop vectorise.
template <class T>
struct [[gnu::packed, gnu::may_alias]] Unaligned {
  T value;
};
#endif

}  // namespace tfkeep::kernels

#pragma once

// For code that the scalar, SIMD and CUDA loops share. Inlining is forced, so that it is compiled
// for its caller's instruction set.
#if defined(__CUDACC__)
#define TFKEEP_KERNEL_INLINE __host__ __device__ __forceinline__
#else
#define TFKEEP_KERNEL_INLINE [[gnu::always_inline]] inline
#endif

#pragma once

// Run-time dispatch for code written with Highway. Highway's own lives in libhwy.so, whose loading
// would double the command's start-up time, so only its headers are used.
//
//   #include "base/simd.h"
//   #undef HWY_TARGET_INCLUDE
//   #define HWY_TARGET_INCLUDE "folder/this_file.cc"
//   #include <hwy/foreach_target.h>
//   #include <hwy/highway.h>
//   ... function `scan` in namespace tfkeep::HWY_NAMESPACE ...
//   #if HWY_ONCE
//   ... TFKEEP_SIMD_DISPATCH(scan)(arguments) ...

#include <string_view>
#include <vector>

#define HWY_DISABLED_TARGETS \
  (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_DL | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
#define HWY_COMPILE_ALL_ATTAINABLE
#define HWY_IS_DEBUG_BUILD 0  // Highway's assertions call into libhwy.so.

namespace tfkeep::inline base {

enum class SimdTarget { Scalar, Neon, Avx2, Avx512 };

std::string_view simd_target_name(SimdTarget target);

/// What this processor can run, slowest first.
std::vector<SimdTarget> supported_simd_targets();

/// The target in use: the fastest supported one, unless a test has chosen another.
SimdTarget simd_target();
void set_simd_target(SimdTarget target);

template <class Function>
Function* choose_for_simd_target(Function* scalar, std::type_identity_t<Function*> neon,
                                 std::type_identity_t<Function*> avx2,
                                 std::type_identity_t<Function*> avx512) {
  Function* const by_target[] = {scalar, neon, avx2, avx512};
  Function* const chosen = by_target[static_cast<int>(simd_target())];
  return chosen != nullptr ? chosen : scalar;
}

}  // namespace tfkeep::inline base

#define TFKEEP_SIMD_DISPATCH(function)                                                       \
  ::tfkeep::choose_for_simd_target(HWY_CHOOSE_FALLBACK(function), HWY_CHOOSE_NEON(function), \
                                   HWY_CHOOSE_AVX2(function), HWY_CHOOSE_AVX3(function))

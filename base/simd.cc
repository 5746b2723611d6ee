#include "base/simd.h"

#include <atomic>

#if defined(__aarch64__)
#include <sys/auxv.h>
#endif

namespace tfkeep::inline base {
namespace {

std::atomic<SimdTarget>& target_in_use() {
  static std::atomic<SimdTarget> target{supported_simd_targets().back()};
  return target;
}

}  // namespace

std::string_view simd_target_name(SimdTarget target) {
  constexpr std::string_view names[] = {"scalar", "NEON", "AVX2", "AVX-512"};
  return names[static_cast<int>(target)];
}

// The features tested are those that Highway compiles each target for.
std::vector<SimdTarget> supported_simd_targets() {
  std::vector<SimdTarget> targets{SimdTarget::Scalar};
#if defined(__x86_64__)
  __builtin_cpu_init();
  if (!(__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2") &&
        __builtin_cpu_supports("fma") && __builtin_cpu_supports("pclmul") &&
        __builtin_cpu_supports("aes"))) {
    return targets;
  }
  targets.push_back(SimdTarget::Avx2);
  if (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512bw")) {
    targets.push_back(SimdTarget::Avx512);
  }
#elif defined(__aarch64__)
  if ((getauxval(AT_HWCAP) & HWCAP_AES) != 0) targets.push_back(SimdTarget::Neon);
#endif
  return targets;
}

SimdTarget simd_target() { return target_in_use().load(std::memory_order_relaxed); }

void set_simd_target(SimdTarget target) { target_in_use() = target; }

}  // namespace tfkeep::inline base

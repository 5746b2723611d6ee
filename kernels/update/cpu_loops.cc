#include "kernels/update/cpu_loops.h"

#include <algorithm>

#include "base/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/update/cpu_loops.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/update/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tfkeep::kernels::HWY_NAMESPACE {

#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128
template <class T, bool Mixed>
using Memory = ScalarMemory<T, Mixed>;
#else
template <class T, bool Mixed>
using Memory = VectorMemory<T, Mixed>;
#endif

/// Scattered rows defeat the processor's own prefetching.
template <class T>
[[gnu::noinline]] void prefetch(const Pass<T>& pass, Stretch stretch, std::size_t length) {
  pass.for_each_array([&](const Floats& floats) {
    const std::size_t size = floats.element_size();
    const bool is_gradient = &floats == &pass.gradient || &floats == &pass.gradient_sizes;
    const std::byte* row = floats.data + (is_gradient ? stretch.from : stretch.at) * size;
    const std::size_t bytes = std::min<std::size_t>(length * size, 512);
    for (std::size_t offset = 0; offset < bytes; offset += 64) __builtin_prefetch(row + offset);
    __builtin_prefetch(row + bytes - 1);
  });
  asm volatile("");  // Or the compiler takes this for a function without effect.
}

// The copies cannot alias what the loop stores, so they stay in registers.
template <class Access, bool HasExtras, class Formula, class T>
[[gnu::flatten, gnu::noinline]] void loop(const Formula& shared_formula, const Pass<T>& shared_pass,
                                          std::span<const Stretch> stretches, std::size_t begin,
                                          std::size_t end) {
  constexpr std::size_t ahead = 8;
  // Only the first loop over a row fetches it. The loads of short rows overlap without help.
  const bool prefetches = begin == 0 && end > 2;
  const Formula formula = shared_formula;
  Pass<T> pass = shared_pass;
  pass.has_extras = HasExtras;  // Lets the compiler drop their code, which crowds the registers.
  for (std::size_t i = 0; i < stretches.size(); ++i) {
    if (prefetches && i + ahead < stretches.size())
      prefetch(shared_pass, stretches[i + ahead], end);
    const Stretch stretch = stretches[i];
    for (std::size_t offset = begin; offset < end; offset += Access::width) {
      update_at<Access>(formula, pass, stretch.at + offset, stretch.from + offset);
    }
  }
}

/// Updates the whole vectors from `begin` on, and returns where they end.
template <bool Mixed, class T>
std::size_t update_vectors(const formulas::Formula<T>& formula, const Pass<T>& pass,
                           std::span<const Stretch> stretches, std::size_t begin,
                           std::size_t length) {
  using Access = Memory<T, Mixed>;
  const std::size_t end = length - (length - begin) % Access::width;
  if (begin < end) {
    std::visit(
        [&](const auto& chosen) {
          pass.has_extras ? loop<Access, true>(chosen, pass, stretches, begin, end)
                          : loop<Access, false>(chosen, pass, stretches, begin, end);
        },
        formula);
  }
  return end;
}

}  // namespace tfkeep::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tfkeep::kernels {

// What is too short for one instruction set goes to the next narrower; all give the same bits.
template <class T, bool Mixed>
void update_stretches(const formulas::Formula<T>& formula, const Pass<T>& pass,
                      std::span<const Stretch> stretches, std::size_t length) {
  using Function = std::size_t (*)(const formulas::Formula<T>&, const Pass<T>&,
                                   std::span<const Stretch>, std::size_t, std::size_t);
  const Function by_target[] = {
      HWY_CHOOSE_FALLBACK(update_vectors<Mixed>), HWY_CHOOSE_NEON(update_vectors<Mixed>),
      HWY_CHOOSE_AVX2(update_vectors<Mixed>), HWY_CHOOSE_AVX3(update_vectors<Mixed>)};
  std::size_t done = 0;
  for (auto target = static_cast<int>(simd_target()); done < length; --target) {
    if (by_target[target] != nullptr)
      done = by_target[target](formula, pass, stretches, done, length);
  }
}

template void update_stretches<float, false>(const formulas::Formula<float>&, const Pass<float>&,
                                             std::span<const Stretch>, std::size_t);
template void update_stretches<float, true>(const formulas::Formula<float>&, const Pass<float>&,
                                            std::span<const Stretch>, std::size_t);
template void update_stretches<double, false>(const formulas::Formula<double>&, const Pass<double>&,
                                              std::span<const Stretch>, std::size_t);

}  // namespace tfkeep::kernels
#endif

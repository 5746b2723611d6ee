tfkeep_library(kernels
  SOURCES
    blocks.cc
    cast.cc
    change.cc
    histogram.cc
    histogram_limits.cc
    reductions.cc
    statistics.cc
  PUBLIC tfkeep::base)
# For "#pragma omp simd"; no OpenMP library is linked. Nothing here reads floating-point flags.
target_compile_options(tfkeep_kernels PRIVATE -fopenmp-simd -fno-trapping-math)

tfkeep_library(ops
  SOURCES
    ops/elements.cc
    ops/gather.cc
    ops/indices.cc
    ops/unique.cc
    refusal.cc
    squared_norm.cc
  PUBLIC tfkeep::kernels)
target_compile_options(tfkeep_ops PRIVATE -fopenmp-simd -fno-trapping-math -fno-math-errno)

tfkeep_library(updates
  SOURCES
    cuda/absent.cc
    gpu.cc
    update/checks.cc
    update/cpu_driver.cc
    update/cpu_loops.cc
    update/raw_ops.cc
    update/rule_formula.cc
    update/sparse_gradient.cc
    update/step.cc
  PUBLIC tfkeep::ops)
target_compile_options(tfkeep_updates PRIVATE -fno-math-errno)

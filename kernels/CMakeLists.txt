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

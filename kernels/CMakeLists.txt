tfkeep_library(kernels
  SOURCES
    results.cc
    cast/blocks.cc
    cast/cast.cc
    statistics/change.cc
    statistics/histogram.cc
    statistics/histogram_limits.cc
    statistics/reductions.cc
    statistics/statistics.cc
  PUBLIC tfkeep::base)
# For "#pragma omp simd"; no OpenMP library is linked. Nothing here reads floating-point flags.
target_compile_options(tfkeep_kernels PRIVATE -fopenmp-simd -fno-trapping-math)

tfkeep_library(ops
  SOURCES
    ops/divide.cc
    ops/elements.cc
    ops/gather.cc
    ops/indices.cc
    ops/matrix_product.cc
    ops/rearrange.cc
    ops/refusal.cc
    ops/scatter.cc
    ops/squared_norm.cc
    ops/strided_copy.cc
    ops/summaries.cc
    ops/tensor_array.cc
    ops/tensordot.cc
    ops/unique.cc
    ops/unravel.cc
  PUBLIC tfkeep::kernels)
target_compile_options(tfkeep_ops PRIVATE -fopenmp-simd -fno-trapping-math -fno-math-errno)

tfkeep_library(updates
  SOURCES
    cuda/launch.cc
    update/checks.cc
    update/cpu_driver.cc
    update/cpu_loops.cc
    update/gpu.cc
    update/raw_ops.cc
    update/rule_formula.cc
    update/sparse_gradient.cc
    update/step.cc
  PUBLIC tfkeep::ops)
target_compile_options(tfkeep_updates PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-fno-math-errno>)
if(TFKEEP_CUDA)
  target_sources(tfkeep_updates PRIVATE cuda/driver.cu cuda/runtime.cu cuda/squared_norm.cu)
  target_link_libraries(tfkeep_updates PRIVATE ${tfkeep_cuda_runtime} rt ${CMAKE_DL_LIBS})
  set_property(GLOBAL APPEND PROPERTY tfkeep_system_libraries ${tfkeep_cuda_runtime} -lrt)
else()
  target_sources(tfkeep_updates PRIVATE cuda/absent.cc)
endif()

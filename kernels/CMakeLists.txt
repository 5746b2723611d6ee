tfkeep_library(kernels
  SOURCES
    results.cc
    cast/cast.cc
    statistics/change.cc
    statistics/histogram_limits.cc
    statistics/statistics.cc
  ALONE cast/blocks.cc statistics/histogram.cc statistics/reductions.cc
  PUBLIC tfkeep::base)

# The ops that an update calls.
tfkeep_library(basic_ops
  SOURCES ops/elements.cc ops/gather.cc ops/indices.cc ops/refusal.cc ops/unique.cc
  ALONE ops/squared_norm.cc
  PUBLIC tfkeep::kernels)

tfkeep_library(ops
  SOURCES
    ops/rearrange.cc
    ops/scatter.cc
    ops/strided_copy.cc
    ops/summaries.cc
    ops/tensor_array.cc
    ops/tensordot.cc
    ops/unravel.cc
  ALONE ops/divide.cc ops/matrix_product.cc
  PUBLIC tfkeep::basic_ops)

tfkeep_library(updates
  SOURCES
    cuda/launch.cc
    update/checks.cc
    update/cpu_driver.cc
    update/gpu.cc
    update/raw_ops.cc
    update/rule_formula.cc
    update/sparse_gradient.cc
    update/step.cc
  ALONE update/cpu_loops.cc
  PUBLIC tfkeep::basic_ops)
# A user's program gets the other ops with the updates; the command does not wait for them.
target_link_libraries(tfkeep_updates INTERFACE
  $<INSTALL_INTERFACE:tfkeep::ops> $<$<NOT:$<BOOL:${PROJECT_IS_TOP_LEVEL}>>:tfkeep::ops>)
if(TFKEEP_CUDA)
  target_sources(tfkeep_updates PRIVATE cuda/driver.cu cuda/runtime.cu cuda/squared_norm.cu)
  target_link_libraries(tfkeep_updates PRIVATE ${tfkeep_cuda_runtime} rt ${CMAKE_DL_LIBS})
  set_property(GLOBAL APPEND PROPERTY tfkeep_system_libraries ${tfkeep_cuda_runtime} -lrt)
else()
  target_sources(tfkeep_updates PRIVATE cuda/absent.cc)
endif()

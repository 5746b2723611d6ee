tfkeep_library(base
  SOURCES
    buffer.cc
    error.cc
    name_numbers.cc
    notes.cc
    paths.cc
    runtime.cc
    simd.cc
    suggest.cc
    text.cc
    trace.cc
    tensor/device.cc
    tensor/dtype.cc
    tensor/shape.cc
    tensor/shard_plan.cc
    tensor/slicing.cc
    tensor/tensor.cc
    tensor/tensor_scan.cc
    tensor/tensor_source.cc
    tensor/tensor_spec.cc
    tensor/tensor_stream.cc
    threads/exit.cc
    threads/forks.cc
    threads/gate.cc
    threads/look.cc
    threads/parallel.cc
    threads/signals.cc
  ALONE module_loader.cc
  PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
set_source_files_properties(module_loader.cc PROPERTIES
  COMPILE_DEFINITIONS TFKEEP_MODULE_FOLDER="${tfkeep_module_folder}")
target_include_directories(tfkeep_base SYSTEM PRIVATE ${EIGEN_INCLUDE_DIR})
target_compile_definitions(tfkeep_base PRIVATE TFKEEP_VERSION="${PROJECT_VERSION}")

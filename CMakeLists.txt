cmake_minimum_required(VERSION 3.25)
project(tfkeep VERSION 0.1.0 LANGUAGES CXX
  DESCRIPTION "TensorFlow's checkpoints, TFRecord datasets and TensorBoard logs, without TensorFlow")

option(TFKEEP_TESTS "Build the tests" OFF)
option(TFKEEP_BENCHMARKS "Build the benchmark programs" OFF)
set(TFKEEP_SANITIZERS "" CACHE STRING "Value for -fsanitize=")

include(GNUInstallDirs)
include(cmake/compiler.cmake)
include(cmake/dependencies.cmake)
include(cmake/targets.cmake)

add_library(tfkeep_tfkeep INTERFACE)
tfkeep_export(tfkeep)

add_subdirectory(base)
add_subdirectory(formats)
add_subdirectory(kernels)
add_subdirectory(tensor_bundle)
add_subdirectory(records)
add_subdirectory(events)
add_subdirectory(train)
add_subdirectory(cli)

if(PROJECT_IS_TOP_LEVEL)
  add_subdirectory(examples)
endif()
if(TFKEEP_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(TFKEEP_BENCHMARKS)
  add_subdirectory(bench)
endif()

include(cmake/package.cmake)

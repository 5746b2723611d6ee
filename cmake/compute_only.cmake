# The build with TFKEEP_COMPUTE_ONLY: base/, kernels/, and the GPU's tests and benchmark. The two
# programs need only the C library and NVIDIA's driver, so they can be copied to another machine.

find_package(Threads REQUIRED)
find_package(GTest REQUIRED)
find_path(EIGEN_INCLUDE_DIR unsupported/Eigen/CXX11/ThreadPool PATH_SUFFIXES eigen3 REQUIRED)
find_path(FMT_INCLUDE_DIR fmt/core.h REQUIRED)
add_library(fmt::fmt INTERFACE IMPORTED)
target_include_directories(fmt::fmt INTERFACE ${FMT_INCLUDE_DIR})
target_compile_definitions(fmt::fmt INTERFACE FMT_HEADER_ONLY)
add_link_options(-static-libstdc++ -static-libgcc)

add_library(tfkeep_tfkeep INTERFACE)
add_subdirectory(base)
add_subdirectory(kernels)

tfkeep_program(gpu_tests
  SOURCES tests/kernels/gpu_test.cc
  LIBRARIES tfkeep::ops tfkeep::updates GTest::gmock GTest::gtest_main)
tfkeep_program(update_bench SOURCES bench/kernels/update_bench.cc LIBRARIES tfkeep::ops tfkeep::updates)

tfkeep_benchmark(update_bench SOURCES update_bench.cc LIBRARIES tfkeep::updates)
target_compile_options(update_bench PRIVATE -fopenmp-simd)
tfkeep_benchmark(time_cases
  SOURCES ${PROJECT_SOURCE_DIR}/tests/kernels/run_cases.cc
  LIBRARIES tfkeep::updates tfkeep::tensor_bundle)

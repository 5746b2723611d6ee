tfkeep_benchmark(update_bench SOURCES update_bench.cc LIBRARIES tfkeep::ops tfkeep::updates)
tfkeep_benchmark(time_cases
  SOURCES ${PROJECT_SOURCE_DIR}/tests/kernels/run_cases.cc
  LIBRARIES tfkeep::ops tfkeep::updates tfkeep::tensor_bundle)

tfkeep_tests(kernels
  SOURCES
    cast_test.cc
    histogram_test.cc
    statistics_test.cc
  LIBRARIES tfkeep::kernels)

tfkeep_tests(compute
  SOURCES
    device_test.cc
    gpu_test.cc
    ops_test.cc
    update_test.cc
  LIBRARIES tfkeep::ops tfkeep::updates)

tfkeep_program(run_cases SOURCES run_cases.cc LIBRARIES tfkeep::ops tfkeep::updates tfkeep::tensor_bundle)

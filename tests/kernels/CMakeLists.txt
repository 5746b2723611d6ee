tfkeep_tests(kernels
  SOURCES
    cast_test.cc
    histogram_test.cc
    statistics_test.cc
  LIBRARIES tfkeep::kernels)

tfkeep_tests(compute
  SOURCES
    update_test.cc
  LIBRARIES tfkeep::updates)

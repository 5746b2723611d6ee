tfkeep_tests(kernels
  SOURCES
    cast_test.cc
    histogram_test.cc
    statistics_test.cc
  LIBRARIES tfkeep::kernels)

tfkeep_tests(kernels
  SOURCES
    histogram_test.cc
  LIBRARIES tfkeep::kernels)

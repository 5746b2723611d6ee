tfkeep_library(kernels
  SOURCES
    histogram.cc
    histogram_limits.cc
  PUBLIC tfkeep::base)

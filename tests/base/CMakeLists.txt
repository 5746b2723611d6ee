tfkeep_tests(base
  SOURCES
    parallel_test.cc
    tensor_test.cc
    text_test.cc
    trace_test.cc)

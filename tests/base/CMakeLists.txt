tfkeep_tests(base
  SOURCES
    forks_test.cc
    notes_test.cc
    parallel_test.cc
    tensor_test.cc
    text_test.cc
    trace_test.cc)

tfkeep_tests(train
  SOURCES
    optimizer_test.cc
    run_test.cc
  LIBRARIES tfkeep::training)
target_compile_definitions(train_tests PRIVATE WORKER_PROGRAM="$<TARGET_FILE:worker_program>")
add_dependencies(train_tests worker_program)

tfkeep_program(worker_program SOURCES worker_program.cc LIBRARIES tfkeep::training tfkeep_test_support)
tfkeep_program(training_program SOURCES training_program.cc LIBRARIES tfkeep::training)

tfkeep_tests(state SOURCES interruption_test.cc subjects.cc LIBRARIES tfkeep::tfkeep)

tfkeep_program(manager_program SOURCES manager_program.cc LIBRARIES tfkeep::tensor_bundle)

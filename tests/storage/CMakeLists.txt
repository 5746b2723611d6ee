add_library(tfkeep_memory_service STATIC ../support/memory_service.cc)
tfkeep_use_level(tfkeep_memory_service test)
target_link_libraries(tfkeep_memory_service PUBLIC tfkeep::storage)

tfkeep_tests(storage
  SOURCES
    library_in_memory_test.cc
    output_file_test.cc
    store_test.cc
  LIBRARIES tfkeep::events tfkeep::records tfkeep::tensor_bundle tfkeep_memory_service)

tfkeep_program(tfkeep_in_memory
  SOURCES in_memory.cc ${PROJECT_SOURCE_DIR}/cli/main.cc
  LIBRARIES tfkeep_command tfkeep_memory_service)

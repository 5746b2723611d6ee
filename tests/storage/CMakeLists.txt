add_library(tfkeep_memory_store STATIC ../support/memory_store.cc)
tfkeep_use_level(tfkeep_memory_store test)
target_link_libraries(tfkeep_memory_store PUBLIC tfkeep::storage)

tfkeep_tests(storage
  SOURCES
    library_in_memory_test.cc
    output_file_test.cc
    store_test.cc
  LIBRARIES tfkeep::events tfkeep::records tfkeep::tensor_bundle tfkeep_memory_store)

tfkeep_program(tfkeep_in_memory
  SOURCES in_memory.cc ${PROJECT_SOURCE_DIR}/cli/main.cc
  LIBRARIES tfkeep_command tfkeep_memory_store)

add_custom_command(
  OUTPUT example.pb.cc example.pb.h
  COMMAND protobuf::protoc --cpp_out=${CMAKE_CURRENT_BINARY_DIR} -I${CMAKE_CURRENT_SOURCE_DIR} example.proto
  DEPENDS example.proto)

add_library(tfkeep_example_oracle STATIC example_oracle.cc ${CMAKE_CURRENT_BINARY_DIR}/example.pb.cc)
tfkeep_use_level(tfkeep_example_oracle test)
target_include_directories(tfkeep_example_oracle SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(tfkeep_example_oracle PUBLIC protobuf::libprotobuf)

tfkeep_tests(records
  SOURCES
    dataset_test.cc
    parser_test.cc
  LIBRARIES tfkeep::record_tools tfkeep_example_oracle)

add_custom_command(
  OUTPUT example.pb.cc example.pb.h
  COMMAND protobuf::protoc --cpp_out=${CMAKE_CURRENT_BINARY_DIR} -I${CMAKE_CURRENT_SOURCE_DIR} example.proto
  DEPENDS example.proto)

tfkeep_tests(records
  SOURCES
    dataset_test.cc
    parser_test.cc
    ${CMAKE_CURRENT_BINARY_DIR}/example.pb.cc
  LIBRARIES tfkeep::record_tools protobuf::libprotobuf)
target_include_directories(records_tests SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

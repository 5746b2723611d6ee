tfkeep_benchmark(time_logging
  SOURCES event.proto plain_logger.cc time_logging.cc
  LIBRARIES tfkeep::events protobuf::libprotobuf)
protobuf_generate(TARGET time_logging)
target_include_directories(time_logging SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

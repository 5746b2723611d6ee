tfkeep_benchmark(time_logging
  SOURCES plain_logger.cc time_logging.cc
  LIBRARIES tfkeep::events protobuf::libprotobuf)
protobuf_generate(TARGET time_logging PROTOS event.proto)
target_include_directories(time_logging SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

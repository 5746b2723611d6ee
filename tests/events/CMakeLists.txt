tfkeep_tests(events
  SOURCES
    event_log_test.cc
    summary_writer_test.cc
    writer_failure_test.cc
  LIBRARIES tfkeep::events)

# What the Python tests hold against TensorFlow and TensorBoard.
tfkeep_program(write_summaries SOURCES write_summaries.cc LIBRARIES tfkeep::events)

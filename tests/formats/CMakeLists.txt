tfkeep_tests(formats
  SOURCES
    crc32c_test.cc
    csv_writer_test.cc
    json_writer_test.cc
    media_test.cc
    record_test.cc
    text_reader_test.cc
  LIBRARIES tfkeep::formats tfkeep::images tfkeep::json tfkeep::png)

tfkeep_tests(salvage_cost SOURCES salvage_cost_test.cc LIBRARIES tfkeep::formats)
target_link_options(salvage_cost_tests PRIVATE LINKER:--wrap=crc32_iscsi)

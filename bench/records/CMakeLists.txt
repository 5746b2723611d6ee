tfkeep_benchmark(parse_columns SOURCES parse_columns.cc LIBRARIES tfkeep::records)

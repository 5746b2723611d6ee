tfkeep_benchmark(parse_columns SOURCES parse_columns.cc LIBRARIES tfkeep::records)
tfkeep_benchmark(bare_inflate SOURCES bare_inflate.cc LIBRARIES PkgConfig::tfkeep_isal)
tfkeep_benchmark(bare_copy SOURCES bare_copy.cc LIBRARIES tfkeep::base)

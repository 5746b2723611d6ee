# Heavy dependencies get targets of their own, so that a program links only what it uses.

tfkeep_library(formats
  SOURCES
    crc32c.cc
    csv_writer.cc
    json_writer.cc
  PUBLIC tfkeep::base
  PRIVATE PkgConfig::tfkeep_isal)

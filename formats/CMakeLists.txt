# Heavy dependencies get targets of their own, so that a program links only what it uses.

tfkeep_library(formats
  SOURCES
    crc32c.cc

    deflater.cc
    input_stream.cc
    record_reader.cc
    record_salvage.cc
    record_writer.cc

    csv_writer.cc
    json_writer.cc
  PUBLIC tfkeep::base
  PRIVATE PkgConfig::tfkeep_isal ZLIB::ZLIB)

# Heavy dependencies get targets of their own, so that a program links only what it uses.

tfkeep_library(formats
  SOURCES
    crc32c.cc
    file_piece.cc
    shard_files.cc

    cell_text.cc
    csv_layout.cc
    csv_reader.cc
    csv_readings.cc
    csv_sample.cc
    csv_scan.cc
    deflater.cc
    file_formats.cc
    idx.cc
    input_stream.cc
    json_start.cc
    record_boundary.cc
    record_checks.cc
    record_reader.cc
    record_salvage.cc
    record_writer.cc
    resolver/shard_names.cc
    text_stream.cc
    zip.cc

    csv_writer.cc
    json_writer.cc
    media.cc
  PUBLIC tfkeep::base
  PRIVATE PkgConfig::tfkeep_deflate PkgConfig::tfkeep_isal ZLIB::ZLIB)

if(tfkeep_with_tensor_bundle)
  # Schemas are registered as tfkeep/NAME.proto, which no other library has.
  set(generated ${PROJECT_BINARY_DIR}/generated)
  file(MAKE_DIRECTORY ${generated})
  foreach(name checkpoint graph)
    add_custom_command(
      OUTPUT ${generated}/tfkeep/${name}.pb.cc ${generated}/tfkeep/${name}.pb.h
      COMMAND protobuf::protoc -Itfkeep=. --cpp_out=${generated} tfkeep/${name}.proto
      DEPENDS ${name}.proto
      WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  endforeach()

  tfkeep_library(graph_format
    SOURCES ${generated}/tfkeep/graph.pb.cc
    PRIVATE protobuf::libprotobuf)
  target_include_directories(tfkeep_graph_format SYSTEM PUBLIC $<BUILD_INTERFACE:${generated}>)

  tfkeep_library(checkpoint_formats
    SOURCES
      large_record.cc
      table_reader.cc
      table_writer.cc
      ${generated}/tfkeep/checkpoint.pb.cc
    PUBLIC tfkeep::formats
    PRIVATE leveldb::leveldb Snappy::snappy protobuf::libprotobuf)
  target_include_directories(tfkeep_checkpoint_formats SYSTEM PUBLIC $<BUILD_INTERFACE:${generated}>)
endif()

if(tfkeep_with_events OR tfkeep_with_records)
  target_sources(tfkeep_formats PRIVATE cell_number.cc)  # It needs fast_float.

  tfkeep_library(png
    SOURCES png_writer.cc
    PUBLIC tfkeep::base
    PRIVATE PkgConfig::tfkeep_spng)

  tfkeep_library(json
    SOURCES
      json_parser.cc
      json_reader.cc
    PUBLIC tfkeep::formats
    PRIVATE simdjson::simdjson)
endif()

if(tfkeep_with_records)
  tfkeep_library(images
    SOURCES image.cc jpeg_scan.cc
    PUBLIC tfkeep::base
    PRIVATE JPEG::JPEG PkgConfig::tfkeep_spng)

  tfkeep_library(array_formats
    SOURCES
      metadata_json.cc
      npy.cc
      npz.cc
      resolver/tensor_sets.cc
      safetensors_reader.cc
      safetensors_writer.cc
    PUBLIC tfkeep::formats
    PRIVATE PkgConfig::tfkeep_deflate PkgConfig::tfkeep_isal ZLIB::ZLIB)
  target_include_directories(tfkeep_array_formats SYSTEM PRIVATE ${NLOHMANN_JSON_INCLUDE_DIR})

  tfkeep_library(resolver
    SOURCES
      resolver/dataset_files.cc
      resolver/folder_data.cc
      resolver/image_files.cc
      resolver/manifests.cc
      resolver/splits.cc
    PUBLIC tfkeep::formats
    PRIVATE PkgConfig::tfkeep_yaml)
  target_include_directories(tfkeep_resolver SYSTEM PRIVATE ${NLOHMANN_JSON_INCLUDE_DIR})
endif()

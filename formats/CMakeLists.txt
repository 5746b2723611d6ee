# Heavy dependencies get targets of their own, so that a program links only what it uses.

tfkeep_library(formats
  SOURCES
    file_formats.cc
    arrays/file_piece.cc
    arrays/idx.cc
    arrays/shard_files.cc
    compression/deflater.cc
    compression/input_stream.cc
    compression/zip.cc
    image/media.cc
    record/record_checks.cc
    record/record_reader.cc
    record/record_salvage.cc
    record/record_stream.cc
    text/cell_text.cc
    text/text_stream.cc
    text/csv/csv_layout.cc
    text/csv/csv_reader.cc
    text/csv/csv_readings.cc
    text/csv/csv_sample.cc
    text/csv/csv_writer.cc
    text/json/json_start.cc
    text/json/json_writer.cc
  ALONE
    record/crc32c.cc  # A logger needs no more, and so loads no compression library.
    text/csv/csv_scan.cc
  PUBLIC tfkeep::storage
  PRIVATE PkgConfig::tfkeep_deflate PkgConfig::tfkeep_isal ZLIB::ZLIB)

if(tfkeep_with_tensor_bundle)
  # Schemas are registered as tfkeep/NAME.proto, which no other library has.
  set(generated ${PROJECT_BINARY_DIR}/generated)
  file(MAKE_DIRECTORY ${generated})
  foreach(name checkpoint graph)
    add_custom_command(
      OUTPUT ${generated}/tfkeep/${name}.pb.cc ${generated}/tfkeep/${name}.pb.h
      COMMAND protobuf::protoc -Itfkeep=. --cpp_out=${generated} tfkeep/${name}.proto
      DEPENDS proto/${name}.proto
      WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/proto)
  endforeach()

  tfkeep_library(graph_format COLD
    ALONE ${generated}/tfkeep/graph.pb.cc
    PRIVATE protobuf::libprotobuf)
  target_include_directories(tfkeep_graph_format SYSTEM PUBLIC $<BUILD_INTERFACE:${generated}>)

  tfkeep_library(checkpoint_formats
    SOURCES
      sorted_table/large_record.cc
      sorted_table/table_reader.cc
      sorted_table/table_writer.cc
    ALONE ${generated}/tfkeep/checkpoint.pb.cc
    PUBLIC tfkeep::formats
    PRIVATE leveldb::leveldb Snappy::snappy protobuf::libprotobuf)
  target_include_directories(tfkeep_checkpoint_formats SYSTEM PUBLIC $<BUILD_INTERFACE:${generated}>)
endif()

if(tfkeep_with_events OR tfkeep_with_records)
  target_sources(tfkeep_formats PRIVATE text/cell_number.cc)  # It needs fast_float.

  tfkeep_library(png
    SOURCES image/png_writer.cc
    PUBLIC tfkeep::base
    PRIVATE PkgConfig::tfkeep_spng)

  tfkeep_library(json
    SOURCES
      text/json/json_parser.cc
      text/json/json_reader.cc
    PUBLIC tfkeep::formats
    PRIVATE simdjson::simdjson)
endif()

if(tfkeep_with_records)
  tfkeep_library(images
    SOURCES image/image.cc image/jpeg_scan.cc
    PUBLIC tfkeep::base
    PRIVATE JPEG::JPEG PkgConfig::tfkeep_spng)

  tfkeep_library(array_formats
    SOURCES
      arrays/metadata_json.cc
      arrays/npy.cc
      arrays/npz.cc
      arrays/safetensors_reader.cc
      arrays/safetensors_writer.cc
      arrays/shard_index.cc
      arrays/strided.cc
    PUBLIC tfkeep::formats
    PRIVATE PkgConfig::tfkeep_deflate PkgConfig::tfkeep_isal ZLIB::ZLIB)
  target_include_directories(tfkeep_array_formats SYSTEM PRIVATE ${NLOHMANN_JSON_INCLUDE_DIR})

  tfkeep_library(resolver COLD
    SOURCES
      resolver/dataset_files.cc
      resolver/folder_data.cc
      resolver/image_files.cc
      resolver/splits.cc
    ALONE resolver/manifests.cc
    PUBLIC tfkeep::formats
    PRIVATE PkgConfig::tfkeep_yaml)
  target_include_directories(tfkeep_resolver SYSTEM PRIVATE ${NLOHMANN_JSON_INCLUDE_DIR})
endif()

if(tfkeep_with_all)
  tfkeep_library(model_formats COLD
    SOURCES
      keras/hdf5_module.cc
      keras/keras_output.cc
      keras/keras_reader.cc
      keras/keras_writer.cc
      resolver/model_folder.cc
      resolver/tensor_sets.cc
      torch/pickle.cc
      torch/pickled_tensor.cc
      torch/torch_contents.cc
      torch/torch_file.cc
    PUBLIC tfkeep::array_formats)
  add_subdirectory(keras/hdf5)
endif()

# Reading, parsing and writing; a training program needs no more.
tfkeep_library(records
  SOURCES
    batch/arrow_export.cc
    dataset/dataset.cc
    dataset/dataset_schema.cc
    dataset/earlier_output.cc
    dataset/example_reader.cc
    dataset/record_index.cc
    dataset/shard_job.cc
    dataset/shuffler.cc
    example/decoder.cc
    example/encoder.cc
    example/example.cc
    example/feature_json.cc
    example/schema_collector.cc
    example/wire.cc
  ALONE batch/batch.cc example/spec_parser.cc
  PUBLIC tfkeep::formats tfkeep::resolver)

# The loops over a column's offsets are plain enough for the compiler to vectorise.
set_source_files_properties(batch/batch.cc example/spec_parser.cc convert/types/large_floats.cc PROPERTIES
  COMPILE_OPTIONS $<$<CONFIG:Release>:-O3> SKIP_PRECOMPILE_HEADERS ON)

tfkeep_library(record_tools
  SOURCES
    convert/convert_records.cc
    convert/feature_filter.cc
    convert/own_inputs.cc
    convert/sinks/dataset_writer.cc
    convert/sinks/output_names.cc
    convert/sinks/parquet_sink.cc
    convert/sinks/sink.cc
    convert/sinks/text_sink.cc
    convert/sources/array_parts.cc
    convert/sources/array_source.cc
    convert/sources/csv_source.cc
    convert/sources/image_source.cc
    convert/sources/json_source.cc
    convert/sources/pandas_index.cc
    convert/sources/parquet_source.cc
    convert/sources/source.cc
    convert/sources/split_sources.cc
    convert/sources/stream_source.cc
    convert/sources/table_source.cc
    convert/types/arrow_rows.cc
    convert/types/column_types.cc
    convert/types/json_rows.cc
    convert/types/table_builder.cc
    convert/types/table_fill.cc
    inspect/dataset_stats.cc
    inspect/describe_record.cc
    inspect/extract_features.cc
    parquet/loader.cc
  ALONE convert/types/large_floats.cc convert/types/number_block.cc
  PUBLIC tfkeep::records tfkeep::kernels
  PRIVATE tfkeep::array_formats tfkeep::images tfkeep::json)

# Parquet is a module, so that no other command pays for loading Arrow.
option(TFKEEP_PARQUET "Build the Parquet module" OFF)
set(TFKEEP_PYARROW "" CACHE PATH "The pyarrow package to build it with; by default the scripts' own")
if(TFKEEP_PARQUET)
  set(pyarrow ${TFKEEP_PYARROW})
  if(SKBUILD)
    execute_process(COMMAND ${Python_EXECUTABLE} -c "import pyarrow; print(end=pyarrow.__path__[0])"
      OUTPUT_VARIABLE pyarrow)
  elseif(NOT pyarrow)
    file(GLOB pyarrow ${PROJECT_SOURCE_DIR}/.venv/arrow/lib/python*/site-packages/pyarrow)
  endif()
  file(GLOB arrow_libraries ${pyarrow}/libarrow.so.* ${pyarrow}/libparquet.so.*)
  if(NOT arrow_libraries)
    message(FATAL_ERROR "Parquet needs pyarrow: run scripts/parquet, or set TFKEEP_PYARROW")
  endif()
  add_library(tfkeep_parquet MODULE parquet/module.cc)
  target_include_directories(tfkeep_parquet PRIVATE ${PROJECT_SOURCE_DIR})
  target_include_directories(tfkeep_parquet SYSTEM PRIVATE ${pyarrow}/include)
  target_link_libraries(tfkeep_parquet PRIVATE ${arrow_libraries})
  target_compile_options(tfkeep_parquet PRIVATE -O0)  # Arrow does the work.
  set_target_properties(tfkeep_parquet PROPERTIES
    PREFIX "" OUTPUT_NAME parquet INSTALL_RPATH ${pyarrow}
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${tfkeep_module_folder})
  install(TARGETS tfkeep_parquet LIBRARY DESTINATION ${tfkeep_module_folder} COMPONENT parquet OPTIONAL)
endif()

tfkeep_library(base
  SOURCES
    block_writer.cc
    buffer.cc
    claim.cc
    device.cc
    dtype.cc
    error.cc
    file.cc
    file_set.cc
    file_version.cc
    folder_lock.cc
    local_path.cc
    mount.cc
    name_table.cc
    output_file.cc
    output_mark.cc
    parallel.cc
    posix_file.cc
    process/exit.cc
    process/gate.cc
    process/signals.cc
    runtime.cc
    scratch_file.cc
    shape.cc
    shard_plan.cc
    simd.cc
    staged_folder.cc
    slicing.cc
    staging.cc
    suggest.cc
    temporary_names.cc
    tensor.cc
    tensor_scan.cc
    tensor_source.cc
    tensor_spec.cc
    tensor_stream.cc
    text.cc
    trace.cc
    workspace.cc
  PRIVATE Threads::Threads)
target_include_directories(tfkeep_base SYSTEM PRIVATE ${EIGEN_INCLUDE_DIR})
set_source_files_properties(runtime.cc PROPERTIES
  COMPILE_DEFINITIONS TFKEEP_VERSION="${PROJECT_VERSION}")

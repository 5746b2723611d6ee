tfkeep_library(storage
  SOURCES
    block_writer.cc
    file.cc
    output_file.cc
    scratch_file.cc
    shard_names.cc
    staged_folder.cc
    staging.cc
    local/claim.cc
    local/file_set.cc
    local/file_version.cc
    local/folder_lock.cc
    local/mount.cc
    local/output_mark.cc
    local/posix_file.cc
    local/temporary_names.cc
    local/workspace.cc
  PUBLIC tfkeep::base)
target_link_libraries(tfkeep_base PRIVATE tfkeep_storage)  # Errors leave hidden names out.

tfkeep_library(storage COLD
  SOURCES
    block_writer.cc
    file.cc
    indexed_shards.cc
    output_file.cc
    output_folder.cc
    paths.cc
    shard_names.cc
    store.cc
    bucket/address.cc
    bucket/bucket_output.cc
    bucket/bucket_store.cc
    bucket/folder_update.cc
    bucket/listings.cc
    bucket/read_cache.cc
    bucket/requests.cc
    bucket/upload.cc
    local/claim.cc
    local/disk.cc
    local/file_version.cc
    local/folder_lock.cc
    local/journal.cc
    local/leftovers.cc
    local/local_output.cc
    local/local_store.cc
    local/mount.cc
    local/output_mark.cc
    local/posix_disk.cc
    local/scratch_file.cc
    local/temporary_names.cc
  PUBLIC tfkeep::base)

if(tfkeep_with_buckets)
  add_subdirectory(services)
endif()

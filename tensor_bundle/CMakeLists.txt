tfkeep_library(tensor_bundle
  SOURCES
    bundle_commit.cc
    bundle_index.cc
    bundle_reader.cc
    bundle_writer.cc
    checkpoint.cc
    checkpoint_files.cc
    checkpoint_manager.cc
    checkpoint_reader.cc
    checkpoint_watcher.cc
    entry_fields.cc
    object_graph.cc
    retention.cc
    save_together.cc
    state_file.cc
    string_coding.cc
    tracked_objects.cc
    v1_reader.cc
    variable.cc
  PUBLIC tfkeep::base
  PRIVATE tfkeep::checkpoint_formats protobuf::libprotobuf)

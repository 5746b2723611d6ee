tfkeep_library(tensor_bundle COLD
  SOURCES
    bundle/bundle_commit.cc
    bundle/bundle_index.cc
    bundle/bundle_reader.cc
    bundle/bundle_writer.cc
    bundle/checkpoint_files.cc
    bundle/checkpoint_reader.cc
    bundle/entry_fields.cc
    bundle/save_together.cc
    bundle/saved_model.cc
    bundle/string_coding.cc
    bundle/v1_reader.cc
    folder/checkpoint_manager.cc
    folder/checkpoint_watcher.cc
    folder/freshness.cc
    folder/latest.cc
    folder/ledger.cc
    folder/prune.cc
    folder/reservation.cc
    folder/retention.cc
    folder/state_file.cc
    objects/checkpoint.cc
    objects/checkpoint_call.cc
    objects/object_graph.cc
    objects/save_job.cc
    objects/trackable.cc
    objects/tracked_objects.cc
    objects/variable.cc
  PUBLIC tfkeep::base
  PRIVATE tfkeep::checkpoint_formats protobuf::libprotobuf)

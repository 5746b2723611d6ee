tfkeep_library(optimizers
  SOURCES
    apply/checkpoint_apply.cc
    apply/gradient_pairing.cc
    apply/optimizer_state_writer.cc
    apply/stepped_tensors.cc
    apply/stored_optimizer.cc
    optimizers/exponential_moving_average.cc
    optimizers/loss_scale.cc
    optimizers/optimizer_checkpoint.cc
    optimizers/optimizer_class.cc
    optimizers/optimizer_config.cc
    optimizers/optimizer_restore.cc
    optimizers/optimizer_settings.cc
    optimizers/optimizers.cc
    optimizers/recipe.cc
    optimizers/training_state.cc
  PUBLIC tfkeep::train tfkeep::updates)

# What only a training program needs, and the command does not.
tfkeep_library(training
  SOURCES
    embeddings/bags.cc
    embeddings/embedding.cc
    embeddings/embedding_tables.cc
    embeddings/table_rows.cc
    run/cluster.cc
    run/coordinator.cc
    run/local_cluster.cc
    run/run_config.cc
    run/training_run.cc
    testing/compute_gradient.cc
    testing/graph_comparison.cc
  ALONE embeddings/combine.cc
  PUBLIC tfkeep::optimizers tfkeep::ops tfkeep::events
  PRIVATE tfkeep::graph_format protobuf::libprotobuf)
foreach(name optimizers training)
  target_include_directories(tfkeep_${name} SYSTEM PRIVATE ${NLOHMANN_JSON_INCLUDE_DIR})
endforeach()

tfkeep_library(train
  SOURCES
    checkpoint_average.cc
    checkpoint_diff.cc
    checkpoint_edit.cc
    checkpoint_history.cc
    checkpoint_order.cc
    checkpoint_statistics.cc
    computed_source.cc
    derived_source.cc
    element_text.cc
    graph_edits.cc
    graph_walks.cc
    joined_source.cc
    moving_averages.cc
    selection.cc
    stand_ins.cc
    standard_names.cc
    tensor_catalog.cc
    tensor_files.cc
    tensor_text.cc
  PUBLIC tfkeep::tensor_bundle tfkeep::kernels
  PRIVATE tfkeep::array_formats)

tfkeep_library(optimizers
  SOURCES
    checkpoint_apply.cc
    exponential_moving_average.cc
    gradient_pairing.cc
    loss_scale.cc
    optimizer_checkpoint.cc
    optimizer_class.cc
    optimizer_config.cc
    optimizer_restore.cc
    optimizer_settings.cc
    optimizer_state_writer.cc
    optimizers.cc
    recipe.cc
    stepped_tensors.cc
    stored_optimizer.cc
    training_state.cc
  PUBLIC tfkeep::train tfkeep::updates)

# What only a training program needs, and the command does not.
tfkeep_library(training
  SOURCES
    bags.cc
    cluster.cc
    combine.cc
    compute_gradient.cc
    coordinator.cc
    embedding.cc
    embedding_tables.cc
    graph_comparison.cc
    local_cluster.cc
    run_config.cc
    table_rows.cc
    training_run.cc
  PUBLIC tfkeep::optimizers tfkeep::ops tfkeep::events
  PRIVATE tfkeep::graph_format protobuf::libprotobuf)
target_compile_options(tfkeep_training PRIVATE -fopenmp-simd)
foreach(name optimizers training)
  target_include_directories(tfkeep_${name} SYSTEM PRIVATE ${NLOHMANN_JSON_INCLUDE_DIR})
endforeach()

tfkeep_library(info
  SOURCES
    path_info.cc
    sysconfig.cc
  PUBLIC tfkeep::base
  PRIVATE tfkeep::train tfkeep::records tfkeep::events tfkeep::updates)
set_source_files_properties(sysconfig.cc PROPERTIES
  COMPILE_DEFINITIONS TFKEEP_LIBDIR="${CMAKE_INSTALL_LIBDIR}")

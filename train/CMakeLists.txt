tfkeep_library(train
  SOURCES
    checkpoint_average.cc
    checkpoint_diff.cc
    checkpoint_edit.cc
    checkpoint_history.cc
    checkpoint_statistics.cc
    derived_source.cc
    element_text.cc
    graph_edits.cc
    graph_walks.cc
    moving_averages.cc
    selection.cc
    stand_ins.cc
    standard_names.cc
    tensor_catalog.cc
    tensor_files.cc
    tensor_text.cc
  PUBLIC tfkeep::tensor_bundle tfkeep::kernels
  PRIVATE tfkeep::array_formats)

# What only a training program needs, and the command does not.
tfkeep_library(training
  SOURCES
    bags.cc
    cluster.cc
    combine.cc
    compute_gradient.cc
    coordinator.cc
    embedding.cc
    graph_comparison.cc
    local_cluster.cc
    run_config.cc
    table_rows.cc
    training_run.cc
  PUBLIC tfkeep::train tfkeep::events
  PRIVATE tfkeep::graph_format protobuf::libprotobuf)
target_include_directories(tfkeep_training SYSTEM PRIVATE ${NLOHMANN_JSON_INCLUDE_DIR})
target_compile_options(tfkeep_training PRIVATE -fopenmp-simd)

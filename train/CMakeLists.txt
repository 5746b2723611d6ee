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

# Users link this folder as tfkeep::train.
tfkeep_library(train
  SOURCES
    catalog/framework_names.cc
    catalog/graph_walks.cc
    catalog/moving_averages.cc
    catalog/standard_names.cc
    catalog/tensor_catalog.cc
    edit/checkpoint_average.cc
    edit/checkpoint_edit.cc
    edit/derived_source.cc
    edit/edit_items.cc
    edit/graph_edits.cc
    edit/porting.cc
    inspect/checkpoint_diff.cc
    inspect/checkpoint_history.cc
    inspect/checkpoint_statistics.cc
    inspect/graph_match.cc
    inspect/model_pairing.cc
    inspect/tensor_text.cc
    inspect/weight_growth.cc
    open/checkpoint_names.cc
    open/checkpoint_order.cc
    open/computed_source.cc
    open/joined_source.cc
    open/newest_checkpoint.cc
    open/selection.cc
    open/dtype_encoding.cc
    open/tensor_files.cc
    save/model_folder_output.cc
    save/save_tensors.cc
  PUBLIC tfkeep::tensor_bundle tfkeep::kernels
  PRIVATE tfkeep::model_formats PkgConfig::tfkeep_re2)

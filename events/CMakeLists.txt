tfkeep_library(events
  SOURCES
    file_names.cc
    write/event_encoder.cc
    write/event_queue.cc
    write/summary_scope.cc
    write/summary_statistics.cc
    write/summary_writer.cc
  PUBLIC tfkeep::formats tfkeep::kernels
  PRIVATE tfkeep::json tfkeep::png Threads::Threads)

# Units of their own, so that a program loads the PNG and JSON libraries only if it needs them.
target_link_options(tfkeep_events INTERFACE LINKER:--as-needed)
tfkeep_unit(tfkeep_events images write/summary_embedding.cc write/summary_images.cc)
tfkeep_unit(tfkeep_events media write/summary_layouts.cc write/summary_media.cc)
tfkeep_unit(tfkeep_events read
  read/curve_runs.cc
  read/event_decoder.cc
  read/event_file_reader.cc
  read/event_log.cc
  read/event_merger.cc
  read/event_salvage.cc
  read/log_finder.cc
  read/log_follower.cc
  read/run_reader.cc
  read/run_scanner.cc
  read/tensor_decoder.cc
  read/timeline.cc)
tfkeep_unit(tfkeep_events tools
  tools/log_columns.cc
  tools/log_convert.cc
  tools/log_export.cc
  tools/log_extract.cc
  tools/log_plot.cc
  tools/log_reduce.cc
  tools/log_repair.cc
  tools/log_folder.cc
  tools/plugin_copier.cc
  tools/step_sorter.cc
  tools/svg_plot.cc
  tools/table_import.cc
  tools/table_rows.cc
  tools/text_fields.cc
  trace/chrome_trace.cc
  trace/trace_export.cc)

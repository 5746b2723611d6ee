tfkeep_library(events
  SOURCES
    # Writing
    event_encoder.cc
    event_queue.cc
    file_names.cc
    open_queues.cc
    summary_embedding.cc
    summary_images.cc
    summary_layouts.cc
    summary_media.cc
    summary_scope.cc
    summary_statistics.cc
    summary_writer.cc
    table_import.cc
    table_rows.cc
    # Traces
    chrome_trace.cc
    trace_export.cc
    # Reading
    curve_runs.cc
    event_decoder.cc
    event_file_reader.cc
    event_log.cc
    event_merger.cc
    event_salvage.cc
    log_finder.cc
    log_follower.cc
    run_reader.cc
    run_scanner.cc
    tensor_decoder.cc
    timeline.cc
    # What is made from a log
    log_columns.cc
    log_convert.cc
    log_export.cc
    log_extract.cc
    log_plot.cc
    log_reduce.cc
    log_repair.cc
    output_folder.cc
    plugin_copier.cc
    step_sorter.cc
    svg_plot.cc
    text_fields.cc
  PUBLIC tfkeep::formats tfkeep::kernels
  PRIVATE tfkeep::json tfkeep::png Threads::Threads)
# A program loads the PNG and JSON libraries only if it calls what needs them.
target_link_options(tfkeep_events INTERFACE LINKER:--as-needed)

tfkeep_program(tfkeep
  SOURCES
    command.cc
    completion.cc
    config.cc
    info.cc
    main.cc
    output.cc
    progress_bar.cc
    table.cc
    values.cc
  LIBRARIES tfkeep::events tfkeep::info tfkeep::optimizers tfkeep::record_tools CLI11::CLI11)
install(TARGETS tfkeep)

add_subdirectory(ckpt)
add_subdirectory(records)
add_subdirectory(events)

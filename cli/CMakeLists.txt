# Apart from the program, so that the tests can link it with another store.
add_library(tfkeep_command STATIC
  command.cc
  completion.cc
  config.cc
  csv_arguments.cc
  info.cc
  output.cc
  progress_bar.cc
  table.cc
  values.cc)
target_include_directories(tfkeep_command PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(tfkeep_command PUBLIC
  tfkeep::events tfkeep::info tfkeep::optimizers tfkeep::record_tools CLI11::CLI11 fmt::fmt)
tfkeep_use_precompiled(tfkeep_command)

tfkeep_program(tfkeep SOURCES main.cc LIBRARIES tfkeep_command)
install(TARGETS tfkeep)

add_subdirectory(ckpt)
add_subdirectory(records)
add_subdirectory(events)

foreach(shell bash zsh fish)
  add_custom_command(TARGET tfkeep POST_BUILD COMMAND tfkeep completion ${shell} > tfkeep.${shell})
endforeach()
set(completions ${CMAKE_CURRENT_BINARY_DIR}/tfkeep)
set(data ${CMAKE_INSTALL_DATADIR})
install(FILES ${completions}.bash DESTINATION ${data}/bash-completion/completions RENAME tfkeep)
install(FILES ${completions}.zsh DESTINATION ${data}/zsh/vendor-completions RENAME _tfkeep)
install(FILES ${completions}.fish DESTINATION ${data}/fish/vendor_completions.d)

# Apart from the program, so that the tests can link it with another store.
add_library(tfkeep_command STATIC)
tfkeep_unit(tfkeep_command verbs
  command.cc
  completion.cc
  config.cc
  csv_arguments.cc
  info.cc
  output.cc
  progress_bar.cc
  short_names.cc
  table.cc
  values.cc
  ckpt/apply.cc
  ckpt/average.cc
  ckpt/convert.cc
  ckpt/diff.cc
  ckpt/group.cc
  ckpt/history.cc
  ckpt/ls.cc
  ckpt/prune.cc
  ckpt/row_order.cc
  ckpt/scope_tree.cc
  ckpt/shared.cc
  ckpt/show.cc
  ckpt/stats.cc
  ckpt/verify.cc
  ckpt/watch.cc
  records/convert.cc
  records/convert_options.cc
  records/count.cc
  records/extract.cc
  records/group.cc
  records/index.cc
  records/repair.cc
  records/schema.cc
  records/show.cc
  records/stats.cc
  records/verify.cc
  events/convert.cc
  events/export.cc
  events/extract.cc
  events/group.cc
  events/log.cc
  events/ls.cc
  events/plot.cc
  events/reduce.cc
  events/repair.cc
  events/tail.cc
  events/terminal_plot.cc
  events/verify.cc)
tfkeep_use_level(tfkeep_command cold)
target_link_libraries(tfkeep_command PUBLIC
  tfkeep::events tfkeep::info tfkeep::optimizers tfkeep::record_tools CLI11::CLI11)

tfkeep_program(tfkeep SOURCES main.cc LIBRARIES tfkeep_command)
install(TARGETS tfkeep)

foreach(shell bash zsh fish)
  add_custom_command(TARGET tfkeep POST_BUILD COMMAND tfkeep completion ${shell} > tfkeep.${shell})
endforeach()
set(completions ${CMAKE_CURRENT_BINARY_DIR}/tfkeep)
set(data ${CMAKE_INSTALL_DATADIR})
install(FILES ${completions}.bash DESTINATION ${data}/bash-completion/completions RENAME tfkeep)
install(FILES ${completions}.zsh DESTINATION ${data}/zsh/vendor-completions RENAME _tfkeep)
install(FILES ${completions}.fish DESTINATION ${data}/fish/vendor_completions.d)

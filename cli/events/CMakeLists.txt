target_sources(tfkeep_command PRIVATE
  convert.cc
  export.cc
  extract.cc
  group.cc
  log.cc
  ls.cc
  plot.cc
  reduce.cc
  repair.cc
  tail.cc
  terminal_plot.cc
  verify.cc)

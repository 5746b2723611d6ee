target_sources(tfkeep_command PRIVATE
  convert.cc
  convert_options.cc
  count.cc
  extract.cc
  group.cc
  index.cc
  repair.cc
  schema.cc
  show.cc
  stats.cc
  verify.cc)

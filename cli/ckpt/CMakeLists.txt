target_sources(tfkeep_command PRIVATE
  apply.cc
  average.cc
  convert.cc
  diff.cc
  group.cc
  history.cc
  ls.cc
  prune.cc
  scope_tree.cc
  shared.cc
  show.cc
  stats.cc
  verify.cc
  watch.cc)

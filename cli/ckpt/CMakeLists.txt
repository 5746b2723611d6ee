target_sources(tfkeep PRIVATE
  group.cc)

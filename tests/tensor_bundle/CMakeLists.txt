add_library(tfkeep_power_loss STATIC power_loss.cc)
tfkeep_use_level(tfkeep_power_loss test)
target_link_libraries(tfkeep_power_loss PUBLIC tfkeep_test_support)

tfkeep_tests(tensor_bundle
  SOURCES
    bundle_test.cc
    checkpoint_test.cc
    crash_test.cc
    damage_test.cc
    manager_test.cc
  LIBRARIES tfkeep::tensor_bundle tfkeep::checkpoint_formats tfkeep_power_loss)

tfkeep_program(checkpoint_program
  SOURCES checkpoint_program.cc
  LIBRARIES tfkeep::tensor_bundle tfkeep_power_loss)

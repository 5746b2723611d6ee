# An object library, because nothing refers to a target: each registers itself.
add_library(tfkeep_fuzz_targets OBJECT)
tfkeep_unit(tfkeep_fuzz_targets targets
  ${PROJECT_SOURCE_DIR}/cli/values.cc
  target.cc
  targets/bundle.cc
  targets/csv.cc
  targets/events.cc
  targets/examples.cc
  targets/images.cc
  targets/json.cc
  targets/numpy.cc
  targets/records.cc
  targets/safetensors.cc
  targets/saved_model.cc
  targets/short_text.cc
  targets/sorted_table.cc
  targets/torch.cc)
configure_file(targets/.clang-tidy .clang-tidy COPYONLY)  # Beside the unit, where it is looked for.
tfkeep_use_level(tfkeep_fuzz_targets test)
target_include_directories(tfkeep_fuzz_targets SYSTEM PRIVATE ${NLOHMANN_JSON_INCLUDE_DIR})
target_link_libraries(tfkeep_fuzz_targets PUBLIC
  tfkeep::checkpoint_formats tfkeep::events tfkeep::images tfkeep::json tfkeep::record_tools
  tfkeep::train tfkeep_example_oracle tfkeep_test_support JPEG::JPEG ZLIB::ZLIB)

tfkeep_tests(fuzz SOURCES replay_test.cc sweep_test.cc LIBRARIES tfkeep_fuzz_targets)

if(TFKEEP_SANITIZERS MATCHES fuzzer-no-link)
  tfkeep_program(fuzzer SOURCES libfuzzer.cc LIBRARIES tfkeep_fuzz_targets)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
endif()

find_package(GTest REQUIRED)
find_package(nlohmann_json REQUIRED)
include(GoogleTest)

# The tests' own code compiles in half the time this way; the library keeps its optimization.
tfkeep_level(test -O0 <gmock/gmock.h>)
target_link_libraries(tfkeep_test_headers PRIVATE GTest::gmock)
set(tfkeep_program_level test)

add_library(tfkeep_test_support STATIC)
tfkeep_unit(tfkeep_test_support support
  support/faulty_files.cc
  support/property.cc
  support/support.cc)
tfkeep_use_level(tfkeep_test_support test)
target_compile_definitions(tfkeep_test_support PRIVATE TFKEEP_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(tfkeep_test_support PUBLIC
  tfkeep::storage GTest::gmock GTest::gtest_main)

add_custom_target(cpp_tests)

# tfkeep_tests(NAME SOURCES files... LIBRARIES libraries...) builds NAME_tests for CTest.
function(tfkeep_tests name)
  tfkeep_program(${name}_tests ${ARGN})
  target_link_libraries(${name}_tests PRIVATE tfkeep_test_support)
  add_dependencies(cpp_tests ${name}_tests)
  gtest_discover_tests(${name}_tests DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 300)
endfunction()

add_subdirectory(base)
add_subdirectory(storage)
add_subdirectory(formats)
add_subdirectory(kernels)
add_subdirectory(tensor_bundle)
add_subdirectory(records)
add_subdirectory(events)
add_subdirectory(train)
add_subdirectory(fuzz)
add_subdirectory(faults)
add_subdirectory(state)

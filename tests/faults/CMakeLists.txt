tfkeep_tests(faults SOURCES library_test.cc LIBRARIES tfkeep::records tfkeep::tensor_bundle)

# Preloaded into the command, where it has to work before a sanitizer has started.
add_library(fault_shim MODULE shim.cc)
target_compile_options(fault_shim PRIVATE -fno-sanitize=all -O0 -U_FORTIFY_SOURCE)
target_link_options(fault_shim PRIVATE -fno-sanitize=all LINKER:--as-needed)
target_link_libraries(fault_shim PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(fault_shim PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

# The Python package. It can be imported from build/python, and pip installs the component "python".

execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(tfkeep_python NB_SUPPRESS_WARNINGS NOMINSIZE)
tfkeep_unit(tfkeep_python bindings
  bindings/arrays.cc
  bindings/checkpoint_objects.cc
  bindings/checkpoints.cc
  bindings/daemon_threads.cc
  bindings/events.cc
  bindings/inspection.cc
  bindings/module.cc
  bindings/ops.cc
  bindings/optimizers.cc
  bindings/process.cc
  bindings/record_streams.cc
  bindings/records.cc
  bindings/trackables.cc)
target_compile_options(nanobind-static PRIVATE -w)
set_target_properties(nanobind-static PROPERTIES UNITY_BUILD ${TFKEEP_UNITY} UNITY_BUILD_BATCH_SIZE 0)
target_include_directories(tfkeep_python PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(tfkeep_python PRIVATE tfkeep::tfkeep fmt::fmt Python::NumPy)
target_compile_options(tfkeep_python PRIVATE ${tfkeep_cold_flag})  # The library does the work.
# Exports nothing but its entry, so that no symbol meets TensorFlow's or PyTorch's.
target_link_options(tfkeep_python PRIVATE LINKER:--as-needed,--exclude-libs,ALL)
# See bindings/daemon_threads.cc.
target_link_options(tfkeep_python PRIVATE LINKER:--wrap=__gxx_personality_v0,--wrap=PyGILState_Ensure)

set(package ${CMAKE_CURRENT_BINARY_DIR}/tfkeep)
set_target_properties(tfkeep_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package})
if(NOT TFKEEP_SANITIZERS)  # Python can import a sanitized module only with the runtime preloaded.
  nanobind_add_stub(tfkeep_python_stub
    MODULE _core OUTPUT ${package}/_core.pyi PYTHON_PATH ${package} DEPENDS tfkeep_python)
endif()

file(MAKE_DIRECTORY ${package}/_state)
# A glob that CMake rechecks would make every build look out of date.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS tfkeep/__init__.py)
file(GLOB sources RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} tfkeep/*.py tfkeep/_state/*.py tfkeep/py.typed)
foreach(source IN LISTS sources)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${source} ${CMAKE_CURRENT_BINARY_DIR}/${source} SYMBOLIC)
endforeach()

if(SKBUILD)
  # With "." for the library folder, the command and the extension both find the modules.
  set_target_properties(tfkeep_parquet PROPERTIES INSTALL_RPATH "$ORIGIN/../pyarrow")
  install(TARGETS tfkeep tfkeep_bucket_module tfkeep_hdf5_module tfkeep_parquet tfkeep_python
    DESTINATION tfkeep COMPONENT python)
  install(FILES ${package}/_core.pyi DESTINATION tfkeep COMPONENT python)
  install(FILES tfkeep_command.py DESTINATION . COMPONENT python)
else()
  file(CREATE_LINK ${PROJECT_BINARY_DIR}/lib ${CMAKE_CURRENT_BINARY_DIR}/lib SYMBOLIC)
endif()

# Helpers that declare tfkeep's libraries and programs.

set(tfkeep_module_folder ${CMAKE_INSTALL_LIBDIR}/tfkeep)

# Makes tfkeep_NAME usable as tfkeep::NAME, in this build and once installed.
function(tfkeep_export name)
  add_library(tfkeep::${name} ALIAS tfkeep_${name})
  set_target_properties(tfkeep_${name} PROPERTIES EXPORT_NAME ${name})
  install(TARGETS tfkeep_${name} EXPORT tfkeep)
endfunction()

# tfkeep_level(NAME FLAG headers...) declares how much a kind of code is optimized in a release.
# Each level precompiles the headers anew, since GCC would take on the options of another's.
function(tfkeep_level name flag)
  set(tfkeep_${name}_flag "$<$<AND:$<CONFIG:Release>,$<COMPILE_LANGUAGE:CXX>>:${flag}>" PARENT_SCOPE)
  file(CONFIGURE OUTPUT empty.cc CONTENT "")
  add_library(tfkeep_${name}_headers OBJECT EXCLUDE_FROM_ALL ${CMAKE_CURRENT_BINARY_DIR}/empty.cc)
  target_compile_options(tfkeep_${name}_headers PRIVATE $<$<CONFIG:Release>:${flag}>)
  target_link_libraries(tfkeep_${name}_headers PRIVATE fmt::fmt)
  target_precompile_headers(tfkeep_${name}_headers PRIVATE
    <algorithm> <atomic> <charconv> <chrono> <cmath> <complex> <condition_variable> <deque>
    <filesystem> <functional> <future> <map> <memory> <mutex> <numeric> <optional> <random> <ranges>
    <set> <span> <thread> <unordered_map> <variant> <vector> <fmt/format.h> ${ARGN})
endfunction()

# Optimizes TARGET at a level, and lets it use the private headers.
function(tfkeep_use_level target level)
  target_compile_options(${target} PRIVATE ${tfkeep_${level}_flag})
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR})
  get_target_property(libraries tfkeep_${level}_headers LINK_LIBRARIES)
  target_link_libraries(${target} PRIVATE ${libraries})
  if(TFKEEP_UNITY)
    target_precompile_headers(${target} REUSE_FROM tfkeep_${level}_headers)
  endif()
endfunction()

# tfkeep_unit(TARGET NAME files...) adds the files to TARGET, to be compiled as one, so that they
# share their templates. A program that calls any of a unit links all of it. Unlike CMake's own
# unity files, these hold relative paths, which lets ccache serve another copy of the source.
function(tfkeep_unit target name)
  set(files ${ARGN})
  if(TFKEEP_UNITY AND ARGC GREATER 3)
    set(includes "")
    foreach(file IN LISTS files)
      cmake_path(ABSOLUTE_PATH file NORMALIZE)
      cmake_path(RELATIVE_PATH file BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
      string(APPEND includes "#include \"${file}\"  // NOLINT(bugprone-suspicious-include)\n")
    endforeach()
    set(files ${CMAKE_CURRENT_BINARY_DIR}/${name}.unit.cc)
    file(CONFIGURE OUTPUT ${files} CONTENT "${includes}")
    # GCC takes an included file for a header, where an unnamed namespace would be a mistake.
    set_source_files_properties(${files} PROPERTIES
      COMPILE_OPTIONS $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
  endif()
  target_sources(${target} PRIVATE ${files})
endfunction()

# tfkeep_library(NAME [COLD] SOURCES files... [ALONE files...] [PUBLIC libs...] [PRIVATE libs...])
# SOURCES are one unit. ALONE is for Highway's kernels, which include themselves once for each
# instruction set, for generated files, and for those with options of their own.
# Public headers are those in the calling folder's include/; the others are named from the root.
function(tfkeep_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg COLD "" "SOURCES;ALONE;PUBLIC;PRIVATE")
  add_library(tfkeep_${name} STATIC ${arg_ALONE})
  tfkeep_unit(tfkeep_${name} ${name} ${arg_SOURCES})
  if(arg_COLD)
    tfkeep_use_level(tfkeep_${name} cold)
  else()
    tfkeep_use_level(tfkeep_${name} hot)
  endif()
  target_compile_features(tfkeep_${name} PUBLIC cxx_std_20)
  target_link_libraries(tfkeep_${name} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
  if(IS_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/include)
    target_include_directories(tfkeep_${name} PUBLIC
      $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
      $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
    install(DIRECTORY include/ TYPE INCLUDE)
    set_property(GLOBAL APPEND PROPERTY tfkeep_header_folders ${CMAKE_CURRENT_SOURCE_DIR}/include)
  endif()
  target_link_libraries(tfkeep_tfkeep INTERFACE tfkeep_${name})
  set_property(GLOBAL APPEND PROPERTY tfkeep_archives -ltfkeep_${name})
  tfkeep_export(${name})
endfunction()

# tfkeep_module(TARGET NAME ENTRY function)
# Makes the static library tfkeep_NAME usable in two ways: loaded on demand, as the module NAME.so
# that TARGET builds, or linked into a program, as tfkeep::NAME.
function(tfkeep_module target name)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" ENTRY "")
  # tfkeep refers to the entry only weakly, which draws nothing from an archive.
  target_link_options(tfkeep_${name} INTERFACE LINKER:-u,${arg_ENTRY})
  tfkeep_export(${name})

  add_library(${target} MODULE ${PROJECT_BINARY_DIR}/empty.cc)
  target_link_libraries(${target} PRIVATE tfkeep_${name})
  file(CONFIGURE OUTPUT exports.txt CONTENT "{ global: ${arg_ENTRY}; local: *; };\n")
  target_link_options(${target} PRIVATE
    LINKER:--as-needed,--version-script=${CMAKE_CURRENT_BINARY_DIR}/exports.txt)
  set_target_properties(${target} PROPERTIES PREFIX "" OUTPUT_NAME ${name}
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${tfkeep_module_folder})
  install(TARGETS ${target} LIBRARY DESTINATION ${tfkeep_module_folder})
endfunction()

# tfkeep_program(NAME SOURCES files... LIBRARIES libraries...)
# A program of this project's own, at the level that tfkeep_program_level names.
function(tfkeep_program name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_executable(${name})
  tfkeep_unit(${name} ${name} ${arg_SOURCES})
  tfkeep_use_level(${name} ${tfkeep_program_level})
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES})
  target_link_options(${name} PRIVATE LINKER:--as-needed)
endfunction()

tfkeep_level(hot "")
tfkeep_level(cold -O1)  # For code that leaves the loops over data to other libraries.
set(tfkeep_program_level hot)

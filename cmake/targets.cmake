# Helpers that declare tfkeep's libraries and programs.

# Makes tfkeep_NAME usable as tfkeep::NAME, in this build and once installed.
function(tfkeep_export name)
  add_library(tfkeep::${name} ALIAS tfkeep_${name})
  set_target_properties(tfkeep_${name} PROPERTIES EXPORT_NAME ${name})
  install(TARGETS tfkeep_${name} EXPORT tfkeep)
endfunction()

# Where cmake/sanitizers.cmake has precompiled the standard headers, uses them.
function(tfkeep_use_precompiled target)
  if(TARGET tfkeep_precompiled)
    target_precompile_headers(${target} REUSE_FROM tfkeep_precompiled)
  endif()
endfunction()

# tfkeep_library(NAME SOURCES files... [PUBLIC libraries...] [PRIVATE libraries...])
# Public headers are those in the calling folder's include/; the others are named from the root.
function(tfkeep_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;PUBLIC;PRIVATE")
  add_library(tfkeep_${name} STATIC ${arg_SOURCES})
  target_compile_features(tfkeep_${name} PUBLIC cxx_std_20)
  target_include_directories(tfkeep_${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(tfkeep_${name} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE} fmt::fmt)
  if(IS_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/include)
    target_include_directories(tfkeep_${name} PUBLIC
      $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
      $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
    install(DIRECTORY include/ TYPE INCLUDE)
    set_property(GLOBAL APPEND PROPERTY tfkeep_header_folders ${CMAKE_CURRENT_SOURCE_DIR}/include)
  endif()
  target_link_libraries(tfkeep_tfkeep INTERFACE tfkeep_${name})
  set_property(GLOBAL APPEND PROPERTY tfkeep_archives -ltfkeep_${name})
  tfkeep_use_precompiled(tfkeep_${name})
  tfkeep_export(${name})
endfunction()

# tfkeep_program(NAME SOURCES files... LIBRARIES libraries...)
# A program of this project's own, which may use the private headers.
function(tfkeep_program name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_executable(${name} ${arg_SOURCES})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} fmt::fmt)
  target_link_options(${name} PRIVATE LINKER:--as-needed)
  tfkeep_use_precompiled(${name})
endfunction()

tfkeep_library(info
  SOURCES
    path_info.cc
    sysconfig.cc
  PUBLIC tfkeep::base
  PRIVATE tfkeep::train tfkeep::records tfkeep::events tfkeep::updates)
set_source_files_properties(sysconfig.cc PROPERTIES
  COMPILE_DEFINITIONS TFKEEP_LIBDIR="${CMAKE_INSTALL_LIBDIR}")

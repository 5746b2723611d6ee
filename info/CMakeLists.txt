tfkeep_library(info COLD
  SOURCES path_info.cc sysconfig.cc
  PUBLIC tfkeep::tensor_bundle
  PRIVATE tfkeep::train tfkeep::records tfkeep::events tfkeep::updates)
target_compile_definitions(tfkeep_info PRIVATE TFKEEP_LIBDIR="${CMAKE_INSTALL_LIBDIR}")

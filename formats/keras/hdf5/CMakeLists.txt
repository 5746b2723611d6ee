# All calls of libhdf5. They are a module, so that only Keras's files load it, and a library for a
# program that would rather link them.

add_library(tfkeep_hdf5 STATIC)
tfkeep_unit(tfkeep_hdf5 hdf5 dtypes.cc module.cc reading.cc session.cc texts.cc writing.cc)
tfkeep_use_level(tfkeep_hdf5 cold)
target_include_directories(tfkeep_hdf5 PRIVATE ${PROJECT_SOURCE_DIR}/storage/include)
target_link_libraries(tfkeep_hdf5 PRIVATE tfkeep::base PkgConfig::tfkeep_libhdf5)
tfkeep_module(tfkeep_hdf5_module hdf5 ENTRY tfkeep_hdf5_module)

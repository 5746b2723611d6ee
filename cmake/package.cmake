# Installs the files that find_package(tfkeep) reads.

include(CMakePackageConfigHelpers)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/tfkeep)

write_basic_package_version_file(tfkeep-config-version.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT tfkeep NAMESPACE tfkeep:: FILE tfkeep-targets.cmake DESTINATION ${package_folder})
install(
  FILES cmake/tfkeep-config.cmake cmake/dependencies.cmake
        ${PROJECT_BINARY_DIR}/tfkeep-config-version.cmake
  DESTINATION ${package_folder})
install(FILES LICENSE TYPE DOC)

# What other programs find tfkeep by: find_package, pkg-config, and a Debian package.

include(CMakePackageConfigHelpers)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/tfkeep)

write_basic_package_version_file(tfkeep-config-version.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT tfkeep NAMESPACE tfkeep:: FILE tfkeep-targets.cmake DESTINATION ${package_folder})
install(
  FILES cmake/tfkeep-config.cmake cmake/dependencies.cmake
        ${PROJECT_BINARY_DIR}/tfkeep-config-version.cmake
  DESTINATION ${package_folder})
install(FILES LICENSE TYPE DOC)

if(NOT tfkeep_with_all)
  return()
endif()

# The build folder is laid out as an installation is, so that one .pc file serves both.
get_property(header_folders GLOBAL PROPERTY tfkeep_header_folders)
list(TRANSFORM header_folders APPEND /tfkeep/*.h)
file(GLOB headers ${header_folders})
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/include/tfkeep)
foreach(header IN LISTS headers)
  cmake_path(GET header FILENAME name)
  file(CREATE_LINK ${header} ${PROJECT_BINARY_DIR}/include/tfkeep/${name} SYMBOLIC)
endforeach()

get_property(archives GLOBAL PROPERTY tfkeep_archives)
get_property(system_libraries GLOBAL PROPERTY tfkeep_system_libraries)
list(APPEND system_libraries
  -ldeflate -lfmt -lisal -ljpeg -lleveldb -lprotobuf -lre2 -lsimdjson -lsnappy -lspng -lyaml-cpp -lz -ldl -pthread)
list(JOIN archives " " archives)
list(JOIN system_libraries " " system_libraries)
file(RELATIVE_PATH up_to_prefix /${CMAKE_INSTALL_LIBDIR}/pkgconfig /)
foreach(name tfkeep tfkeep-buckets tfkeep-hdf5)
  set(pc_file ${CMAKE_INSTALL_LIBDIR}/pkgconfig/${name}.pc)
  configure_file(cmake/${name}.pc.in ${pc_file} @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${pc_file} DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endforeach()

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The tfkeep maintainers")
set(CPACK_STRIP_FILES TRUE)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS TRUE)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libdeflate-dev, libfmt-dev, libisal-dev, libjpeg62-turbo-dev, \
libleveldb-dev, libprotobuf-dev, libre2-dev, libsimdjson-dev, libsnappy-dev, libspng-dev, \
libyaml-cpp-dev, pkg-config, zlib1g-dev")
# Only the default component: Debian has no Arrow for the Parquet module to link.
set(CPACK_INSTALL_CMAKE_PROJECTS "${PROJECT_BINARY_DIR};tfkeep;Unspecified;/")
include(CPack)

# The libraries that tfkeep links. The installed package includes this file too.

set(tfkeep_missing "")

# tfkeep_need(FOUND PACKAGE) notes Debian's PACKAGE as missing unless the variable FOUND is true.
macro(tfkeep_need found package)
  if(NOT ${found})
    list(APPEND tfkeep_missing ${package})
  endif()
endmacro()

macro(tfkeep_need_package name package)
  find_package(${name} ${ARGN} QUIET)
  tfkeep_need(${name}_FOUND ${package})
endmacro()

macro(tfkeep_need_module target module package)
  if(PkgConfig_FOUND)
    pkg_check_modules(${target} QUIET IMPORTED_TARGET ${module})
  endif()
  tfkeep_need(${target}_FOUND ${package})
endmacro()

macro(tfkeep_need_header variable header package)
  find_path(${variable} ${header} ${ARGN})
  tfkeep_need(${variable} ${package})
endmacro()

find_package(Threads REQUIRED)
tfkeep_need_package(PkgConfig pkg-config)
tfkeep_need_package(fmt libfmt-dev 9)
tfkeep_need_package(ZLIB zlib1g-dev)
tfkeep_need_module(tfkeep_deflate libdeflate libdeflate-dev)
tfkeep_need_module(tfkeep_isal libisal libisal-dev)

tfkeep_need_package(Protobuf libprotobuf-dev)
tfkeep_need_package(Snappy libsnappy-dev)
tfkeep_need_package(leveldb libleveldb-dev)

tfkeep_need_package(simdjson libsimdjson-dev)
tfkeep_need_package(JPEG libjpeg62-turbo-dev)
tfkeep_need_module(tfkeep_spng spng libspng-dev)

# What only building tfkeep itself takes.
if(CMAKE_CURRENT_LIST_DIR STREQUAL "${tfkeep_SOURCE_DIR}/cmake")
  tfkeep_need(Protobuf_PROTOC_EXECUTABLE protobuf-compiler)
  tfkeep_need_package(CLI11 libcli11-dev)
  tfkeep_need_header(EIGEN_INCLUDE_DIR unsupported/Eigen/CXX11/ThreadPool libeigen3-dev
    PATH_SUFFIXES eigen3)
  tfkeep_need_header(FAST_FLOAT_INCLUDE_DIR fast_float/fast_float.h libfast-float-dev)
  tfkeep_need_header(HWY_INCLUDE_DIR hwy/highway.h libhwy-dev)
  tfkeep_need_header(NLOHMANN_JSON_INCLUDE_DIR nlohmann/json.hpp nlohmann-json3-dev)
  tfkeep_need_header(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp libprotozero-dev)
  if(TFKEEP_PYTHON)
    find_package(Python 3.10 QUIET COMPONENTS Interpreter Development.Module NumPy)
    tfkeep_need(Python_Development.Module_FOUND python3-dev)
  endif()
endif()

if(tfkeep_missing)
  list(JOIN tfkeep_missing " " tfkeep_missing)
  message(FATAL_ERROR "tfkeep needs system packages that were not found. On Debian or Ubuntu:\n"
    "  sudo apt-get install ${tfkeep_missing}\n")
endif()

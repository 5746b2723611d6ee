# The libraries that tfkeep links. The installed package includes this file too.

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(fmt 9 REQUIRED)
find_package(ZLIB REQUIRED)
pkg_check_modules(tfkeep_isal REQUIRED QUIET IMPORTED_TARGET libisal)

find_package(Protobuf REQUIRED)
find_package(Snappy REQUIRED)
find_package(leveldb REQUIRED)

find_package(simdjson REQUIRED)
find_package(JPEG REQUIRED)
pkg_check_modules(tfkeep_spng REQUIRED QUIET IMPORTED_TARGET spng)

# Compiler settings for everything in this project.

if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
  endif()
  find_program(TFKEEP_CCACHE ccache)
  if(TFKEEP_CCACHE)
    # With paths relative to the source, another copy of it, such as pip's, shares the cache.
    # Its depend mode spares each miss a run of the preprocessor.
    set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_DEPEND=1
      CCACHE_SLOPPINESS=pch_defines,time_macros ${TFKEEP_CCACHE})
  endif()
  # -O3 compiles a third slower, and the hot loops are vectorised by hand.
  set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${CMAKE_INSTALL_LIBDIR})

set(cxx_options
  -Wall -Wextra -Wshadow
  -Wno-missing-field-initializers  # Option structs are filled by designated initializers.
  -ffp-contract=off                # Fused multiply-adds make instruction sets disagree.
  -fno-math-errno                  # These two let loops vectorise; nothing here reads the flags.
  -fno-trapping-math
  -fopenmp-simd                    # For "#pragma omp simd"; no OpenMP library is linked.
  -fno-semantic-interposition
  -fPIC -pthread)                  # Programs and libraries must agree, to share precompiled headers.
if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  list(APPEND cxx_options "SHELL:-Xclang -fno-pch-timestamp"
    -Wno-deprecated-declarations -Wno-bitwise-instead-of-logical)
elseif(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # Below 512 MB, GCC need not collect its garbage, which takes a tenth of its time.
  list(APPEND cxx_options --param=ggc-min-heapsize=524288)
endif()

add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${cxx_options}>")

if(TFKEEP_SANITIZERS)
  include(cmake/sanitizers.cmake)
endif()
if(TFKEEP_CUDA)
  include(cmake/cuda.cmake)
endif()

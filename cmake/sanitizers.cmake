# Builds with -fsanitize=${TFKEEP_SANITIZERS}, in which any finding ends the program.

add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-fsanitize=${TFKEEP_SANITIZERS};-fno-sanitize-recover=all;-g1>")
add_compile_definitions(_GLIBCXX_ASSERTIONS)  # Sees an index past a span, inside a larger buffer.
add_link_options(-fsanitize=${TFKEEP_SANITIZERS})

if(NOT CMAKE_CXX_FLAGS_DEBUG STREQUAL -O0)
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-O1>)
elseif(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  # The presets ask for a quick build, half of which would go into parsing the standard headers.
  # Clang shares a precompiled header only where these agree.
  add_compile_options(-fPIC -pthread -fopenmp-simd -fno-math-errno "SHELL:-Xclang -fno-pch-timestamp")
  add_compile_options(-Wno-deprecated-declarations -Wno-bitwise-instead-of-logical)
  if(CMAKE_CXX_COMPILER_LAUNCHER)
    list(PREPEND CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_SLOPPINESS=pch_defines,time_macros)
  endif()
  file(CONFIGURE OUTPUT precompiled.cc CONTENT "")
  add_library(tfkeep_precompiled OBJECT ${PROJECT_BINARY_DIR}/precompiled.cc)
  target_precompile_headers(tfkeep_precompiled PRIVATE
    <algorithm> <atomic> <chrono> <cmath> <complex> <condition_variable> <deque> <filesystem>
    <functional> <future> <map> <memory> <mutex> <numeric> <optional> <random> <ranges> <set> <span>
    <sstream> <string> <thread> <unordered_map> <variant> <vector> <fmt/format.h>)
endif()

# Builds with -fsanitize=${TFKEEP_SANITIZERS}, in which any finding ends the program.

add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-fsanitize=${TFKEEP_SANITIZERS};-fno-sanitize-recover=all;-g1>")
add_compile_definitions(_GLIBCXX_ASSERTIONS)  # Sees an index past a span, inside a larger buffer.
add_link_options(-fsanitize=${TFKEEP_SANITIZERS})

if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  add_compile_options(
    $<$<COMPILE_LANGUAGE:CXX>:-fsanitize-ignorelist=${CMAKE_CURRENT_LIST_DIR}/sanitizer_ignorelist.txt>)
endif()

if(NOT CMAKE_CXX_FLAGS_DEBUG STREQUAL -O0)
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-O1>)
endif()

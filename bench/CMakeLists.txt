add_custom_target(benchmarks DEPENDS tfkeep)

# tfkeep_benchmark(NAME SOURCES files... LIBRARIES libraries...) builds a program that bench/ times.
function(tfkeep_benchmark name)
  tfkeep_program(${name} ${ARGN})
  add_dependencies(benchmarks ${name})
endfunction()

add_subdirectory(checkpoints)
add_subdirectory(records)
add_subdirectory(events)
add_subdirectory(kernels)
add_subdirectory(train)
add_subdirectory(buckets)

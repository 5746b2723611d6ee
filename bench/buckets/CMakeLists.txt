tfkeep_benchmark(shaper SOURCES shaper.cc LIBRARIES Threads::Threads)
add_dependencies(benchmarks tfkeep_bucket_module)

tfkeep_benchmark(checkpoint_bench SOURCES checkpoint_bench.cc LIBRARIES tfkeep::tensor_bundle)

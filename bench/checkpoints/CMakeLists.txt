tfkeep_benchmark(checkpoint_bench SOURCES checkpoint_bench.cc LIBRARIES tfkeep::tensor_bundle)
tfkeep_benchmark(bare_read SOURCES bare_read.cc LIBRARIES tfkeep::formats)

tfkeep_benchmark(train_bench SOURCES train_bench.cc LIBRARIES tfkeep::training)

"""Stand-ins for S3, Google Cloud Storage and the web, on loopback, for tests and benchmarks."""

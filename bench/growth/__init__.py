"""Every verb and main call on an input, and on one ten times as large. There is no peer."""

from bench.growth import checkpoints, events, records

BENCHMARKS = [*checkpoints.BENCHMARKS, *records.BENCHMARKS, *events.BENCHMARKS]

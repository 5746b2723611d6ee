"""Writing event files beside a plain C++ logger, and reading them beside TensorBoard's loader."""

from bench.events.reading import reading
from bench.events.writing import histograms, scalars, spans

BENCHMARKS = [scalars, histograms, spans, reading]

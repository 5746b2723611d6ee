import math
import time
from collections.abc import Callable


def best_seconds(work: Callable[[], object], budget: float = 0.05) -> float:
    """The shortest time for one call, measured as timing.h measures tfkeep's."""
    best, calls, batches = math.inf, 1, 0
    while batches < 5 or budget > 0:
        start = time.perf_counter()
        for _ in range(calls):
            work()
        seconds = time.perf_counter() - start
        best = min(best, seconds / calls)
        budget -= seconds
        batches += 1
        if seconds < 1e-4:
            calls *= 2
    return best

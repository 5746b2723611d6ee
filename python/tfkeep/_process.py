"""What keeps objects sound across a fork, and at the end of a process."""

import os
import sys
import threading
import weakref
from collections.abc import Callable


class Lock:
    """A reentrant lock that is free in a forked child, which lacks the thread that held it."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        _locks.add(self)

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        self._lock.release()


_locks: weakref.WeakSet[Lock] = weakref.WeakSet()


def _free_locks() -> None:
    for lock in _locks:
        if lock._lock.acquire(blocking=False):
            lock._lock.release()
        else:
            lock._lock = threading.RLock()


os.register_at_fork(after_in_child=_free_locks)


def finish_in_worker(owner: object, finish: Callable[[], object]) -> None:
    """Call `finish` when `owner` goes, or at the end of a worker, which skips the exit handlers."""
    multiprocessing = sys.modules.get("multiprocessing")
    if multiprocessing and multiprocessing.parent_process():
        from multiprocessing.util import Finalize

        Finalize(owner, finish, exitpriority=0)

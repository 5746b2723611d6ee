"""The end of a worker process."""

import contextlib
import os
import sys
import threading

from tfkeep import _core

_finishing_process: int | None = None


def may_be_terminated() -> bool:
    """Whether this is a worker of a pool or a DataLoader, which their owners end with a signal."""
    multiprocessing = sys.modules.get("multiprocessing")
    return bool(multiprocessing and multiprocessing.current_process().daemon)


def finish_in_worker() -> None:
    """In a forked worker of multiprocessing, which skips the exit handlers, do the library's."""
    global _finishing_process
    multiprocessing = sys.modules.get("multiprocessing")
    if _finishing_process == os.getpid() or not multiprocessing:
        return
    if multiprocessing.parent_process() and multiprocessing.get_start_method() != "spawn":
        from multiprocessing.util import Finalize

        _finishing_process = os.getpid()
        Finalize(None, _finish, exitpriority=-sys.maxsize)


def _finish() -> None:
    error = sys.exception()
    has_failed = error is not None and not (isinstance(error, SystemExit) and not error.code)
    # Before Python 3.12.4, the worker's other threads are joined only after this.
    threading._shutdown()  # type: ignore[attr-defined]
    if _core.do_exit_duties() and not has_failed:
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(AttributeError, OSError, ValueError):
                stream.flush()
        os._exit(1)

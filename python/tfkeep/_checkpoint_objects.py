"""Object-based checkpoints, and the folders that hold a run's."""

import contextlib
import functools
import weakref
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from tfkeep import _core
from tfkeep._arrays import restorable_copy
from tfkeep._paths import PathLike
from tfkeep._process import Lock, finish_in_worker
from tfkeep.optimizers import Optimizer


class RestoreReport(NamedTuple):
    """What a restore could not pair up."""

    missing: list[str]
    mismatched: list[str]
    unused: list[str]

    def assert_existing_objects_matched(self) -> None:
        """Raise InvalidArgumentError if an array was not filled."""
        _core.assert_matched(self.missing, self.mismatched, [])

    def assert_consumed(self) -> None:
        """The same, and if the checkpoint holds more."""
        _core.assert_matched(self.missing, self.mismatched, self.unused)


class Checkpoint:
    """Named objects to save and restore, as with `tf.train.Checkpoint`, which reads the result.

    An object is an array, an optimizer, a dict, list, tuple or Checkpoint of objects, or anything
    with `serialize()` and `deserialize(bytes)`. Each is also an attribute. Containers are read
    again at each save and restore, and arrays are restored in place.
    """

    def __init__(self, **objects: Any) -> None:
        self.objects = objects
        self._root = _core.Checkpoint()
        self._lock = Lock()
        weakref.finalize(self, self._root.sync)
        finish_in_worker(self, self._root.sync)

    def __getattr__(self, name: str) -> Any:
        if name not in vars(self).get("objects", ()):
            raise AttributeError(f"this Checkpoint has no object named {name!r}")
        return self.objects[name]

    def __setattr__(self, name: str, value: Any) -> None:
        objects = vars(self).get("objects")
        is_own = objects is None or name.startswith("_") or name == "objects"
        if not is_own and (name in self.objects or _is_trackable(value)):
            vars(self).pop(name, None)
            self.objects[name] = value
        else:
            super().__setattr__(name, value)

    @property
    def save_counter(self) -> int:
        """The number of the last save."""
        return self._root.save_counter()

    def save(self, prefix: PathLike, *, shards: int = 1, asynchronous: bool = False) -> Path:
        """Write `prefix`-N, record it as the folder's latest, and return it.

        With `asynchronous` the values are copied, and the next call raises any error in writing.
        """
        with self._tracked(in_place=False):
            return self._root.save(prefix, dict(shards=shards, asynchronous=asynchronous))

    def write(self, prefix: PathLike, *, shards: int = 1, asynchronous: bool = False) -> None:
        """Write exactly `prefix`, and leave the counter and the folder's state file alone."""
        with self._tracked(in_place=False):
            self._root.write(prefix, dict(shards=shards, asynchronous=asynchronous))

    def restore(self, path: PathLike | None, *, allow_partial: bool = False) -> RestoreReport:
        """Fill the objects. Unless `allow_partial`, raises before filling any if one cannot be.

        None, which latest_checkpoint() gives before the first save, fills nothing.
        """
        if path is None:
            return RestoreReport(list(self.objects), [], [])
        with self._tracked(in_place=True):
            return RestoreReport(*self._root.restore(path, dict(allow_partial=allow_partial)))

    def sync(self) -> None:
        """Wait for an asynchronous save, and raise its error."""
        with self._lock:
            self._root.sync()

    @contextlib.contextmanager
    def _tracked(self, in_place: bool) -> Iterator[None]:
        """Show the library the objects as they are now."""
        nodes: dict[int, _core.Trackable] = {}
        alive: list[Any] = []
        copies: list[tuple[Any, Any]] = []
        optimizers: list[tuple[Optimizer, _core.Trackable, str]] = []

        def add(parent: _core.Trackable, name: str, value: Any, path: str) -> None:
            value = value.objects if isinstance(value, Checkpoint) else value
            alive.append(value)
            if id(value) in nodes:
                parent.link(name, nodes[id(value)])
            elif isinstance(value, Optimizer):
                optimizers.append((value, parent, name))
            elif isinstance(value, Mapping | list | tuple):
                node = nodes[id(value)] = parent.child(name)
                for key, item in _children(value):
                    add(node, str(key), item, f"{path}/{key}")
            elif hasattr(value, "serialize") and hasattr(value, "deserialize"):
                nodes[id(value)] = parent.add_state(name, value)
            elif in_place and (copy := restorable_copy(value)) is not None:
                copies.append((value, copy))
                nodes[id(value)] = parent.add(name, copy, path, True)
            elif hasattr(value, "__dlpack__"):
                nodes[id(value)] = parent.add(name, value, path, in_place)
            else:
                kind = type(value).__name__
                raise TypeError(f"{path} is a {kind}, which cannot be restored; use an array")

        with self._lock, contextlib.ExitStack() as cleanup:
            self._root.clear()  # A fork may have come in the middle of another thread's call.
            cleanup.callback(self._root.clear)
            for name, value in self.objects.items():
                add(self._root, name, value, name)
            # Last, so that each finds its weights.
            for optimizer, parent, name in optimizers:
                cleanup.enter_context(optimizer._lock)
                optimizer._native.track(parent, name)
            yield
            for value, copy in copies:
                (value.detach() if hasattr(value, "detach") else value)[...] = copy


def _is_trackable(value: Any) -> bool:
    if isinstance(value, Mapping | list | tuple):
        return all(_is_trackable(item) for _, item in _children(value))
    return isinstance(value, Optimizer | Checkpoint) or any(
        hasattr(value, method) for method in ("__dlpack__", "deserialize")
    )


def _children(container: Any) -> Iterator[tuple[Any, Any]]:
    if hasattr(container, "_asdict"):
        container = container._asdict()
    if not isinstance(container, Mapping):
        return enumerate(container)
    if len(set(map(str, container))) != len(container):
        raise TypeError("two keys of a dict have the same text")
    return iter(container.items())


class CheckpointManager:
    """Saves numbered checkpoints and deletes old ones, as `tf.train.CheckpointManager` does.

    `keep_best` also keeps that many by the `metric` given to save(), lowest first unless
    `higher_is_better`.
    """

    def __init__(
        self,
        checkpoint: Checkpoint,
        directory: PathLike,
        max_to_keep: int | None = 5,
        keep_checkpoint_every_n_hours: float | None = None,
        checkpoint_name: str = "ckpt",
        step_counter: Callable[[], int] | Any = None,
        checkpoint_interval: int | None = None,
        init_fn: Callable[[], object] | None = None,
        *,
        keep_best: int = 0,
        higher_is_better: bool = False,
        shards: int = 1,
        asynchronous: bool = False,
    ) -> None:
        self.checkpoint = checkpoint
        self.directory = Path(directory)
        self._init_fn = init_fn
        if step_counter is not None and not callable(step_counter):
            step_counter = functools.partial(int, step_counter)
        self._step_counter = step_counter
        options = dict(
            max_to_keep=max_to_keep,
            keep_checkpoint_every_n_hours=keep_checkpoint_every_n_hours,
            checkpoint_name=checkpoint_name,
            checkpoint_interval=checkpoint_interval,
            keep_best=keep_best,
            higher_is_better=higher_is_better,
            shards=shards,
            asynchronous=asynchronous,
        )
        self._native = _core.CheckpointManager(checkpoint._root, directory, step_counter, options)

    def save(
        self,
        checkpoint_number: int | None = None,
        check_interval: bool = True,
        *,
        metric: float | None = None,
    ) -> Path | None:
        """The new prefix, or None if `checkpoint_interval` says that it is too soon."""
        number = None if checkpoint_number is None else int(checkpoint_number)
        with self.checkpoint._tracked(in_place=False):
            return self._native.save(number, metric, check_interval)

    def restore_or_initialize(self) -> Path | None:
        """Restore the newest checkpoint that verifies. If there is none, call `init_fn`."""
        with self.checkpoint._tracked(in_place=True):
            prefix = self._native.restore()
        if prefix is None and self._init_fn:
            self._init_fn()
        return prefix

    def sync(self) -> None:
        """Wait for an asynchronous save, and raise its error."""
        self.checkpoint.sync()

    @property
    def latest_checkpoint(self) -> Path | None:
        """The newest prefix."""
        with self.checkpoint._lock:
            return self._native.latest()

    @property
    def checkpoints(self) -> list[Path]:
        """Those that the state file lists, oldest first."""
        with self.checkpoint._lock:
            return self._native.checkpoints(False)

    @property
    def best_checkpoints(self) -> list[Path]:
        """Those kept for their metric, best first."""
        with self.checkpoint._lock:
            return self._native.checkpoints(True)


def latest_checkpoint(directory: PathLike) -> Path | None:
    """The prefix that the folder's state file calls the latest, if it exists."""
    return _core.latest_checkpoint(directory)


def checkpoints_iterator(
    directory: PathLike,
    min_interval_secs: float = 0,
    timeout: float | None = None,
    timeout_fn: Callable[[], bool] | None = None,
) -> Iterator[Path]:
    """Yield each new latest checkpoint, until `timeout` passes and `timeout_fn` agrees to stop."""
    # Waiting in turns lets the program's own signal handlers run.
    watcher = _core.CheckpointWatcher(
        directory, min_interval_secs, 0.5 if timeout is None else timeout
    )
    while True:
        if prefix := watcher.next():
            yield prefix
        elif timeout is not None and (timeout_fn is None or timeout_fn()):
            return


def prune_checkpoints(directory: PathLike, keep: int, *, dry_run: bool = False) -> list[Path]:
    """Delete all but the newest `keep`, if one of those verifies. Returns what was deleted."""
    return _core.prune(directory, keep, dry_run)

"""Object-based checkpoints, and the folders that hold a run's."""

import functools
import weakref
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from tfkeep import _core
from tfkeep._paths import PathLike, Place, place_of
from tfkeep._process import finish_in_worker, may_be_terminated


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


def _save_options(shards: int, asynchronous: bool) -> dict[str, Any]:
    return dict(shards=shards, asynchronous=bool(asynchronous) and not may_be_terminated())


class Checkpoint:
    """Named objects to save and restore, as with `tf.train.Checkpoint`, which reads the result.

    An object is an array, an optimizer, a random generator, a plain value such as a number, a dict,
    list, tuple or Checkpoint of objects, or anything with `state_dict()` and `load_state_dict()` or
    with `serialize()` and `deserialize(bytes)`. Each is also an attribute, and each attribute that
    does not start with "_" is an object. All are read again at each save and restore. They are
    restored in place, except that a number or the like is replaced: read it from its attribute.
    Threads and signal handlers may save at any moment.
    """

    def __init__(self, **objects: Any) -> None:
        # Not with the package, which imports faster without it, nor at a save in a signal handler.
        from tfkeep._tracking import track

        self._track_objects = track
        # A subclass may have set some already.
        self.objects: dict[str, Any] = vars(self).get("objects", {}) | objects
        self._native = _core.Checkpoint(weakref.WeakMethod(self._track))
        weakref.finalize(self, self._native.wait)
        finish_in_worker()

    def __getattr__(self, name: str) -> Any:
        if name not in vars(self).get("objects", ()):
            raise AttributeError(f"this Checkpoint has no object named {name!r}")
        return self.objects[name]

    def __setattr__(self, name: str, value: Any) -> None:
        objects = vars(self).setdefault("objects", {})
        is_property = hasattr(getattr(type(self), name, None), "__set__")
        if name not in objects and (name.startswith("_") or name == "objects" or is_property):
            super().__setattr__(name, value)
        elif name not in objects and hasattr(type(self), name):
            raise AttributeError(f"{type(self).__name__}.{name} exists; name the object otherwise")
        else:
            objects[name] = value

    def __delattr__(self, name: str) -> None:
        if name in self.objects:
            del self.objects[name]
        else:
            super().__delattr__(name)

    def _track(
        self, root: _core.Trackable, is_restoring: bool, stored: _core.StoredNode | None
    ) -> None:
        self._track_objects(root, self.objects, is_restoring, stored)

    @property
    def save_counter(self) -> int:
        """The number of the last save."""
        return self._native.save_counter()

    def save(self, prefix: PathLike, *, shards: int = 1, asynchronous: bool = False) -> Place:
        """Write `prefix`-N, record it as the folder's latest, and return it.

        With `asynchronous` the values are copied, and the next call raises any error in writing.
        If no call does, the program's exit status is 1.
        """
        return self._native.save(prefix, _save_options(shards, asynchronous))

    def write(self, prefix: PathLike, *, shards: int = 1, asynchronous: bool = False) -> None:
        """Write exactly `prefix`, and leave the counter and the folder's state file alone."""
        self._native.write(prefix, _save_options(shards, asynchronous))

    def restore(self, path: PathLike | None, *, allow_partial: bool = False) -> RestoreReport:
        """Fill the objects. Unless `allow_partial`, raises before filling any if one cannot be, or
        if a dict or list lacks a stored item.

        None, which latest_checkpoint() gives before the first save, fills nothing.
        """
        if path is None:
            return RestoreReport(list(self.objects), [], [])
        return RestoreReport(*self._native.restore(path, dict(allow_partial=allow_partial)))

    def sync(self) -> None:
        """Wait for an asynchronous save, and raise its error."""
        self._native.sync()


class CheckpointManager:
    """Saves numbered checkpoints and deletes old ones, as `tf.train.CheckpointManager` does.

    `keep_best` also keeps that many by the `metric` given to save(), lowest first unless
    `higher_is_better`. It deletes only what a manager has saved under its `checkpoint_name`.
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
        self._checkpoint = checkpoint
        self.directory = place_of(directory)
        self._init_fn = init_fn
        if isinstance(step_counter, int) and checkpoint_interval is not None:
            raise TypeError(
                "a step_counter that is a number would never change; "
                "give a function, such as `lambda: checkpoint.step`"
            )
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
            **_save_options(shards, asynchronous),
        )
        self._native = _core.CheckpointManager(checkpoint._native, directory, step_counter, options)

    @property
    def checkpoint(self) -> Checkpoint:
        """What it saves."""
        return self._checkpoint

    def save(
        self,
        checkpoint_number: int | None = None,
        check_interval: bool = True,
        *,
        metric: float | None = None,
    ) -> Place | None:
        """The new prefix, or None if `checkpoint_interval` says that it is too soon.

        Also None in a forked child whose parent has saved since the fork, and so has newer values.
        """
        number = None if checkpoint_number is None else int(checkpoint_number)
        return self._native.save(number, metric, check_interval)

    def restore_or_initialize(self) -> Place | None:
        """Restore the newest checkpoint that verifies. If there is none, call `init_fn`."""
        prefix = self._native.restore()
        if prefix is None and self._init_fn:
            self._init_fn()
        return prefix

    def sync(self) -> None:
        """Wait for an asynchronous save, and raise its error."""
        self.checkpoint.sync()

    @property
    def latest_checkpoint(self) -> Place | None:
        """The newest prefix."""
        return self._native.latest()

    @property
    def checkpoints(self) -> list[Place]:
        """Its own that `max_to_keep` keeps, oldest first."""
        return self._native.checkpoints(False)

    @property
    def best_checkpoints(self) -> list[Place]:
        """Those kept for their metric, best first."""
        return self._native.checkpoints(True)


def latest_checkpoint(directory: PathLike) -> Place | None:
    """What the state file calls the latest; if that is gone, the newest numbered checkpoint."""
    return _core.latest_checkpoint(directory)


def checkpoints_iterator(
    directory: PathLike,
    min_interval_secs: float = 0,
    timeout: float | None = None,
    timeout_fn: Callable[[], bool] | None = None,
) -> Iterator[Place]:
    """Yield each new latest checkpoint, until `timeout` passes and `timeout_fn` agrees to stop."""
    watcher = _core.CheckpointWatcher(directory, min_interval_secs, timeout)
    return _NewCheckpoints(watcher, timeout_fn or (lambda: True))


class _NewCheckpoints(Iterator[Place]):
    """Not a generator, which threads could not share."""

    def __init__(self, watcher: _core.CheckpointWatcher, gives_up: Callable[[], bool]) -> None:
        self._watcher = watcher
        self._gives_up = gives_up
        self._has_ended = False

    def __next__(self) -> Place:
        while not self._has_ended:
            if prefix := self._watcher.next():
                return prefix
            self._has_ended = self._has_ended or self._gives_up()
        raise StopIteration


def prune_checkpoints(directory: PathLike, keep: int, *, dry_run: bool = False) -> list[Place]:
    """Delete all but the newest `keep`, if one of those verifies. Returns what was deleted."""
    return _core.prune(directory, keep, dry_run)

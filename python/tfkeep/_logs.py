"""Reading TensorBoard logs. Nothing is sampled away."""

from collections.abc import Iterable
from typing import Any, NamedTuple, TypedDict, Unpack

import numpy as np

from tfkeep import _core
from tfkeep._arrays import Array
from tfkeep._paths import Paths, name_list, path_list


class LogOptions(TypedDict, total=False):
    """Which part of a log to read. Names are matched as by a shell, and both steps count."""

    runs: str | Iterable[str]
    tags: str | Iterable[str]
    plugins: str | Iterable[str]
    first_step: int
    last_step: int
    keep_discarded: bool
    skip_damage: bool


class Summary(NamedTuple):
    """One logged value, as the tensor that TensorFlow 2 would store, whatever wrote it."""

    run: str
    tag: str
    plugin: str
    step: int
    wall_time: float
    value: Array


class Scalars:
    """A table of run, tag, step, wall_time and value, for NumPy, pandas or any Arrow library."""

    def __init__(self, runs: list[str], tags: list[str], *columns: Array) -> None:
        self._names = {"run": runs, "tag": tags}
        self._columns = dict(
            zip(("run", "tag", "step", "wall_time", "value"), columns, strict=True)
        )

    def __len__(self) -> int:
        return len(self._columns["step"])

    def __getitem__(self, name: str) -> Array:
        """One column."""
        column = self._columns[name]
        return np.array(self._names[name], object)[column] if name in self._names else column

    def _with_names(self, categorical: Any) -> dict[str, Any]:
        coded = {key: categorical(self._columns[key], names) for key, names in self._names.items()}
        return self._columns | coded

    def to_pandas(self) -> Any:
        """A DataFrame, in which run and tag are categorical."""
        import pandas

        return pandas.DataFrame(self._with_names(pandas.Categorical.from_codes))

    def __arrow_c_stream__(self, requested_schema: object = None) -> Any:
        import pyarrow

        def coded(codes: Array, names: list[str]) -> Any:
            return pyarrow.DictionaryArray.from_arrays(codes, pyarrow.array(names, "string"))

        return pyarrow.table(self._with_names(coded)).__arrow_c_stream__(requested_schema)


def _keywords(options: LogOptions) -> dict[str, Any]:
    given: dict[str, Any] = dict(options)
    return given | {key: name_list(given.get(key)) for key in ("runs", "tags", "plugins")}


def read_scalars(logdir: Paths, **options: Unpack[LogOptions]) -> Scalars:
    """Every scalar of some log folders or event files, by run and then in the order logged."""
    return Scalars(*_core.read_scalars(path_list(logdir), _keywords(options)))


def read_summaries(logdir: Paths, **options: Unpack[LogOptions]) -> list[Summary]:
    """Every value of any kind. `plugins` names dashboards: "histograms", "images", "text"."""
    return [Summary(*row) for row in _core.read_summaries(path_list(logdir), _keywords(options))]

"""How callers name files."""

import os
from collections.abc import Iterable
from typing import TypeAlias

PathLike: TypeAlias = str | os.PathLike[str]
Paths: TypeAlias = PathLike | Iterable[PathLike]


def path_list(paths: Paths) -> list[PathLike]:
    return [paths] if isinstance(paths, str | bytes | os.PathLike) else list(paths)


def name_list(names: str | Iterable[str] | None) -> list[str] | None:
    if names is None:
        return None
    return [names] if isinstance(names, str) else list(names)

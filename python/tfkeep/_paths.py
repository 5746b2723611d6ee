"""How callers name files."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TypeAlias

from tfkeep import _core

PathLike: TypeAlias = str | os.PathLike[str]
Paths: TypeAlias = PathLike | Iterable[PathLike]


Place: TypeAlias = Path | str
"""What a call returns: a Path, or a URL as a str."""


def place_of(path: PathLike) -> Place:
    return _core.place_of(path)


def absolute(path: PathLike) -> Place:
    place = place_of(path)
    return place.absolute() if isinstance(place, Path) else place


def inside(folder: Place, name: PathLike) -> Place:
    return folder / name if isinstance(folder, Path) else f"{folder.rstrip('/')}/{os.fspath(name)}"


def path_list(paths: Paths) -> list[PathLike]:
    return [paths] if isinstance(paths, str | bytes | os.PathLike) else list(paths)


def name_list(names: str | Iterable[str] | None) -> list[str] | None:
    if names is None:
        return None
    return [names] if isinstance(names, str) else list(names)

"""The exceptions. Each is a `tfkeep.Error`, and the built-in one that Python would raise."""

import re
import sys
import warnings
from pathlib import Path


class Error(Exception):
    """Any failure of the library. `path` and `offset` say where the fault lies, if known."""

    path: Path | str | None = None
    offset: int | None = None


class InvalidArgumentError(Error, ValueError):
    """The call asks for something impossible."""


class NotFoundError(Error, FileNotFoundError, KeyError):
    """No such file, tensor, feature or tag."""


class AlreadyExistsError(Error, FileExistsError):
    """An output would replace a file, and that was not asked for."""


class WrongKindError(Error, ValueError):
    """A file has another format, or a feature another kind or length, than the one needed."""


class DataLossError(Error, OSError):
    """A checksum fails, or a file contradicts itself or its format."""


class TruncatedError(DataLossError, EOFError):
    """A file stops early."""


class UnsupportedError(Error, NotImplementedError):
    """The input is sound, but past a limit of tfkeep or of the target format."""


class SystemCallError(Error, OSError):
    """The operating system refused, as when a disk is full."""


class ClosedPipeError(SystemCallError, BrokenPipeError):
    """The reader of an output pipe has gone."""


class AbortedError(Error, InterruptedError):
    """Ctrl-C stopped an earlier call, and this object cannot go on."""


class Notice(UserWarning):
    """Something was rounded, retyped or left out."""


# In the order of the library's ErrorCode.
_BY_CODE: list[type[Error]] = [
    InvalidArgumentError,
    NotFoundError,
    AlreadyExistsError,
    WrongKindError,
    TruncatedError,
    DataLossError,
    UnsupportedError,
    SystemCallError,
    ClosedPipeError,
    AbortedError,
]


# The library's remedies name the command's options.
_KEYWORDS = {
    "--all": "keep_discarded=True",
    "--decimal": "decimal_mark=",
    "--delimiter": "delimiter=",
    "--select": "select=",
    "--drop": "drop=",
    "--rename": "rename=",
    "--encoding": "encoding=",
    "--force": "replace=True",
    "--header-line": "header_line=",
    "--header-rows": "header_rows=",
    "--skip-bad-rows": "skip_bad_rows=True",
    "--no-header": "header_line=0",
    "--strip-optimizer": "strip_optimizer=True",
    "--no-quotes": "quotes=False",
    "--quotes": "quotes=True",
    "--backslash-escapes": "backslash_escapes=True",
    "--type": "types=",
    "--type COLUMN=bytes": 'types={COLUMN: "bytes"}',
}


def _in_pythons_terms(message: str) -> str:
    option = r"(?<=[ (])--[a-z-]+( COLUMN=bytes)?"
    message = re.sub(option, lambda found: _KEYWORDS.get(found[0], found[0]), message)
    return re.sub(r"(?<=header_(line|rows)=) (?=\d)", "", message)


def from_library(code: int, message: str, path: Path | str | None, offset: int | None) -> Error:
    error = _BY_CODE[code](_in_pythons_terms(message))
    error.path, error.offset = path, offset
    return error


def warn(message: str) -> None:
    """Issue a Notice, blamed on the first caller outside the package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    warnings.warn(_in_pythons_terms(message), Notice, stacklevel=level)

"""Checkpoints made from others. Each result is computed as it is read or saved."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from tfkeep import _core
from tfkeep._arrays import dtype_name
from tfkeep._checkpoints import CheckpointReader, Tensors, source_of
from tfkeep._paths import name_list


class _DifferenceFields(NamedTuple):
    name: str
    how: Literal["added", "removed", "reshaped", "retyped", "changed"]
    elements: int | None = None
    max_absolute: float | None = None


class Difference(_DifferenceFields):
    """One tensor that differs. The numbers are None unless both sides have it with one shape.

    `relative_l2` and `cosine` are attributes only, and not among the tuple's four items.
    """

    relative_l2: float | None = None
    cosine: float | None = None


def edit_checkpoint(
    checkpoint: Tensors,
    *,
    set_from: Tensors | None = None,
    use_ema: bool = False,
    ema_name: str = "ExponentialMovingAverage",
    strip_optimizer: bool = False,
    include: str | Iterable[str] | None = None,
    exclude: str | Iterable[str] | None = None,
    cast: Any = None,
    readable_names: bool = False,
    rename: Mapping[str, str] | None = None,
    rename_regex: Mapping[str, str] | None = None,
    transpose: str | Iterable[str | tuple[str, Sequence[int]]] | Mapping[str, Sequence[int]] = (),
) -> CheckpointReader:
    """The edits of `tfkeep ckpt convert`, in this order. TensorFlow still restores the result.

    `cast` is a dtype, or a mapping from patterns to dtypes in which the last match decides.
    `transpose` has patterns for matrices, and pairs of a pattern and an order of axes.
    """
    casts = cast if isinstance(cast, Mapping) else {}
    if isinstance(transpose, str):
        transpose = [transpose]
    rules = transpose.items() if isinstance(transpose, Mapping) else transpose
    edits = dict(
        set_from=None if set_from is None else source_of(set_from),
        use_ema=use_ema,
        ema_name=ema_name,
        strip_optimizer=strip_optimizer,
        include=name_list(include),
        exclude=name_list(exclude),
        cast=None if cast is None or cast is casts else dtype_name(cast),
        casts=[(pattern, dtype_name(dtype)) for pattern, dtype in casts.items()],
        readable_names=readable_names,
        rename=list((rename or {}).items()),
        rename_regex=list((rename_regex or {}).items()),
        transpose=[(rule, ()) if isinstance(rule, str) else rule for rule in rules],
    )
    return CheckpointReader(_core.edit(source_of(checkpoint), edits))


def average_checkpoints(
    checkpoints: Iterable[Tensors],
    weights: Sequence[float] = (),
    *,
    include: str | Iterable[str] | None = None,
    exclude: str | Iterable[str] | None = None,
) -> CheckpointReader:
    """The mean of the float weights that the patterns choose, accumulated in float64.

    All other tensors come from the newest.
    """
    sources = [source_of(each) for each in checkpoints]
    patterns = name_list(include) or [], name_list(exclude) or []
    return CheckpointReader(_core.average(sources, weights, *patterns))


def diff_checkpoints(
    before: Tensors,
    after: Tensors,
    *,
    atol: float = 0,
    rtol: float = 0,
    ignore_dtype: bool = False,
    include: str | Iterable[str] | None = None,
    exclude: str | Iterable[str] | None = None,
) -> list[Difference]:
    """The tensors that differ by more than atol + rtol * |before|. NaN equals NaN.

    A SavedModel is paired with its checkpoint. Raises at the first damaged tensor.
    """
    patterns = name_list(include) or [], name_list(exclude) or []
    rows = _core.diff(source_of(before), source_of(after), atol, rtol, ignore_dtype, *patterns)
    differences = []
    for name, how, elements, largest, relative_l2, cosine in rows:
        differences.append(Difference(name, how, elements, largest))
        differences[-1].relative_l2, differences[-1].cosine = relative_l2, cosine
    return differences


def apply_to_checkpoint(
    checkpoint: Tensors,
    gradients: Tensors,
    optimizer: str,
    *,
    family: Literal["keras3", "keras2", "legacy", "tf1"] | None = None,
    optimizer_path: str = "",
    no_decay: str | Iterable[str] | None = None,
    name: str = "",
    **settings: float | None,
) -> CheckpointReader:
    """The checkpoint after one step of the optimizer that wrote it. `settings` are Keras's.

    `family` picks the arithmetic if the checkpoint has no optimizer, and `optimizer_path` one of
    several. `no_decay` has patterns for the weights that are excluded from weight decay. `name`
    is the one that Keras's optimizer was given, if any.
    """
    sources = source_of(checkpoint), source_of(gradients)
    given = {key: float(value) for key, value in settings.items() if value is not None}
    stepped = _core.apply_to_checkpoint(
        *sources, optimizer, given, family or "", optimizer_path, name_list(no_decay) or [], name
    )
    return CheckpointReader(stepped)

"""TensorFlow's 57 training ops, under the names and keywords of `tf.raw_ops`.

Each updates its variables in place, on the CPU or a GPU, and checks everything before it writes.
"""

from typing import TYPE_CHECKING

from tfkeep import _core

if TYPE_CHECKING:
    from tfkeep._core import *  # noqa: F403
else:
    __all__ = list(_core.raw_op_names)
    globals().update({name: getattr(_core, name) for name in __all__})

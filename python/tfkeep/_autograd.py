"""What PyTorch must be told about writes that it does not see."""

import sys
from collections.abc import Iterable


def mark_changed(arrays: Iterable[object]) -> None:
    """Make autograd refuse to differentiate with the old values of the tensors among `arrays`."""
    if torch := sys.modules.get("torch"):
        torch.autograd.graph.increment_version(
            [each for each in arrays if isinstance(each, torch.Tensor)]
        )

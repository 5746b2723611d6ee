"""Feeds Examples to PyTorch from several worker processes, each record exactly once.

Usage: python examples/torch_data_loader.py RECORDS
"""

import sys
from collections.abc import Iterator
from typing import Any

import tfkeep
import torch

FEATURES = {
    "id": tfkeep.FixedLenFeature([], "int64"),
    "pixels": tfkeep.FixedLenFeature([2, 2], "float32"),
}


class Examples(torch.utils.data.IterableDataset):  # type: ignore[misc]
    def __init__(self, paths: str) -> None:
        self.paths = paths

    def __iter__(self) -> Iterator[dict[str, Any]]:
        # With several machines, the shard is (rank * workers + id, machines * workers).
        worker = torch.utils.data.get_worker_info()
        shard = (worker.id, worker.num_workers) if worker else None
        for batch in tfkeep.read_examples(self.paths, 256, features=FEATURES, shard=shard):
            yield {name: torch.from_numpy(batch[name]) for name in FEATURES}


def loader(paths: str, workers: int) -> Any:
    return torch.utils.data.DataLoader(Examples(paths), batch_size=None, num_workers=workers)


if __name__ == "__main__":
    print(sum(len(batch["id"]) for batch in loader(sys.argv[1], workers=2)), "records")

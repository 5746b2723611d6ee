"""A PyTorch model and its optimizer, saved and restored."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tfkeep

from bench.checkpoints import empty
from bench.harness import Row, best_time, check_equal, sync
from bench.python.calls import NEAR


def pytorch_checkpoints(scratch: Path) -> Iterator[Row]:
    # Adam has two moments for each weight, so the model is a third of the state.
    yield from save_and_restore(scratch / "pytorch", "1 GiB", layers=86, width=1024, target=4)
    yield from save_and_restore(scratch / "pytorch", "8,000 tiny tensors", layers=1000, width=8)


def fresh_run(layers: int, width: int) -> dict[str, Any]:
    import torch

    model = torch.nn.Sequential(*(torch.nn.Linear(width, width) for _ in range(layers)))
    return {"model": model, "optimizer": torch.optim.AdamW(model.parameters())}


def tensors_of(run: dict[str, Any]) -> list[Any]:
    states = run["optimizer"].state.values()
    return [*run["model"].state_dict().values(), *(v for each in states for v in each.values())]


def save_and_restore(
    folder: Path, size: str, layers: int, width: int, target: float | None = None
) -> Iterator[Row]:
    import torch

    run = fresh_run(layers, width)
    for weight in run["model"].parameters():
        weight.grad = torch.randn_like(weight)
    run["optimizer"].step()
    run["optimizer"].zero_grad()
    checkpoint, ours, theirs = tfkeep.Checkpoint(**run), folder / "ours", folder / "theirs.pt"

    def clear() -> None:
        checkpoint.sync()
        empty(folder)

    def save_theirs() -> None:
        torch.save({name: each.state_dict() for name, each in run.items()}, theirs)
        sync(theirs, folder)

    peer_seconds = best_time(save_theirs, 5, clear)
    seconds = best_time(lambda: checkpoint.write(ours), 5, clear)
    work = f"Save a PyTorch model and optimizer, {size}"
    yield Row(work, "`torch.save` and fsync", peer_seconds, seconds, target)

    if target:
        torch.serialization.set_crc32_options(False)
        unchecked_seconds = best_time(save_theirs, 5, clear)
        torch.serialization.set_crc32_options(True)
        yield Row("The same", "`torch.save` without checksums", unchecked_seconds, seconds)

        # On a slow disk, this shows that the disk is what limits the ratio.
        tensors = {str(index): each for index, each in enumerate(tensors_of(run))}
        bare_seconds = best_time(lambda: tfkeep.save_checkpoint(ours, tensors), 5, clear)
        yield Row("The same", "`save_checkpoint` of the bare tensors", bare_seconds, seconds, NEAR)

    copy_seconds = best_time(lambda: [each.clone() for each in tensors_of(run)], 5, clear)
    seconds = best_time(lambda: checkpoint.write(ours, asynchronous=True), 5, clear)
    work = "The same, asynchronous: the loop's wait"
    yield Row(work, "`clone` of each tensor", copy_seconds, seconds, target and 1)

    checkpoint.sync()
    save_theirs()
    resumed = fresh_run(layers, width)

    def restore_theirs() -> None:
        for name, state in torch.load(theirs).items():
            resumed[name].load_state_dict(state)

    def forget() -> None:
        resumed["optimizer"].state.clear()
        for weight in resumed["model"].parameters():
            weight.detach().zero_()

    peer_seconds = best_time(restore_theirs, 3, forget)
    seconds = best_time(lambda: tfkeep.Checkpoint(**resumed).restore(ours), 5, forget)
    pairs = zip(tensors_of(resumed), tensors_of(run), strict=True)
    check_equal(all(torch.equal(*pair) for pair in pairs), True, "the restored state")
    yield Row("Restore them", "`torch.load` and `load_state_dict`", peer_seconds, seconds)
    empty(folder)

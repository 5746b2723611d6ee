"""How tfkeep 0.2.0 wrote the log in this folder. Run it only with that release's package: later
releases must go on reading it."""

import shutil
from pathlib import Path

import numpy as np
import tfkeep

RUN = Path(__file__).parent / "run"


def main() -> None:
    assert tfkeep.__version__ == "0.2.0"
    shutil.rmtree(RUN, ignore_errors=True)
    for value, (purge_step, steps) in enumerate(
        [(None, range(4)), (0, range(6)), (3, range(3, 5))]
    ):
        with tfkeep.SummaryWriter(RUN, purge_step=purge_step) as writer:
            for step in steps:
                writer.add_scalar("loss", value, step)
                writer.add_scalars("pair", {"a": -value}, step)
    with tfkeep.SummaryWriter(RUN) as writer:
        writer.add_text("note", "é", 5)
        writer.add_tensor("halves", np.array([1, -2.5], np.float16), 5)
        writer.add_histogram("weights", np.array([1.0, 2.0, 2.0, 5.0]), 5, bins=2)
        writer.add_image("picture", np.arange(12, dtype=np.uint8).reshape(3, 2, 2), 5)
        writer.add_embedding(np.eye(2), ["x", "y"], global_step=5)
    for folder in RUN, RUN / "pair_a":
        # The rest of a name is the host's and the process's.
        for number, path in enumerate(sorted(folder.glob("*tfevents*"))):
            path.rename(folder / f"events.out.tfevents.{number}")


if __name__ == "__main__":
    main()

"""How tfkeep 0.2.0 wrote the files in this folder. Run it only with that release's package and
command, as `python make_records.py TFKEEP`: later releases must go on reading them."""

import subprocess
import sys
from pathlib import Path

import tfkeep

HERE = Path(__file__).parent
ROWS = r"""
{"id": -1, "name": "é", "pair": [0.5, -1.25], "raw": {"base64": "AP8="}}
{"id": 1099511627776, "pair": {"float_list": ["Infinity"]}, "raw": {"bytes_list": []}}
{"id": 2, "odd": {"kindless": []}, "steps": [[1], [2, 3]]}
"""


def main() -> None:
    assert tfkeep.__version__ == "0.2.0"
    for line in (
        "convert - -o plain.tfrecord",
        "convert plain.tfrecord -o packed.tfrecord.gz",
        "convert plain.tfrecord -o packed.tfrecord.zz",
        "convert plain.tfrecord -o set.tfrecord --shards 2",
        "convert plain.tfrecord -o tagged.jsonl",
        "index plain.tfrecord -o plain.idx",
    ):
        command = [sys.argv[1], "records", *line.split(), "--force"]
        subprocess.run(command, input=ROWS.lstrip(), text=True, cwd=HERE, check=True)


if __name__ == "__main__":
    main()

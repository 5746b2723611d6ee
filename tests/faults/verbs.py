"""Every verb, as a command line. `IN` stands for a folder of inputs; outputs go below `out`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    line: str
    earlier: str = ""  # Options for the output that --force replaces, if not the same.
    checkpoint: str = ""  # An output that may be whole under more than one set of file names.

    @property
    def finds_damage(self):
        return bool({"info", "verify", "history"} & set(self.line.split()))

    def words(self, inputs="new"):
        return self.line.replace("IN", inputs).split()

    def earlier_words(self):
        return Row(self.line.split(" --shard")[0] if self.earlier else self.line).words("old") + (
            self.earlier.split()
        )

    def __str__(self):
        return self.line.replace("IN/", "").replace("out/", "")


def checkpoint(line, name, options="", earlier=""):
    return Row(f"ckpt {line} -o out/{name} {options}".strip(), earlier, f"out/{name}")


WRITERS = [
    checkpoint("convert IN/model.npz", "c"),
    checkpoint("convert IN/bundle", "c", "--shards 2", earlier="--shards 3"),
    checkpoint("convert IN/model.safetensors", "c.npz"),
    checkpoint("convert IN/bundle", "c.safetensors", earlier="--shards 2"),
    checkpoint("convert IN/model.npz", "c.safetensors", "--shards 2"),
    checkpoint("convert IN/set.safetensors", "c.safetensors", "--shards 2", earlier="--shards 1"),
    Row("ckpt convert IN/model.weights.h5 -o out/c.weights.json --shards 2", earlier="--shards 3"),
    checkpoint("convert IN/model.keras --set-from IN/keras.npz", "c.keras"),
    Row("ckpt convert IN/folder -o out/model/ --cast bf16"),
    checkpoint("average IN/bundle IN/model.npz", "c.npz"),
    checkpoint(
        "apply IN/bundle --gradients IN/model.npz --optimizer sgd --learning-rate 0.5", "c.npz"
    ),
    Row("records convert IN/table.csv -o out/d.tfrecord"),
    Row("records convert IN/table.jsonl -o out/d.tfrecord.gz --shuffle"),
    Row("records convert IN/data.tfrecord -o out/d.tfrecord --shards 2"),
    Row("records convert IN/set@2 -o out/d.tfrecord --shard-size 200", earlier="--shards 3"),
    Row("records convert IN/data.tfrecord.gz -o out/d.jsonl --split a=0.5,b=0.5"),
    Row("records convert IN/model.npz -o out/d.json"),
    Row("records convert IN/table.parquet -o out/d.csv"),
    Row("records convert IN/data.tfrecord -o out/d.parquet"),
    Row("records convert IN/images -o out/d.tfrecord"),
    Row("records repair IN/data.tfrecord -o out/d.tfrecord"),
    Row("records index IN/data.tfrecord -o out/d.idx"),
    Row("records extract IN/images.tfrecord -o out/files"),
    Row("events export IN/log -o out/e.csv"),
    Row("events export IN/log --wide -o out/e.jsonl"),
    Row("events plot IN/log -o out/e.svg"),
    Row("events repair IN/log/a/events.out.tfevents.1 -o out/events.out.tfevents.1"),
    Row("events repair IN/log -o out/log"),
    Row("events convert IN/log -o out/log", earlier="--rename-run b=c"),
    Row("events reduce IN/log -o out/log"),
    Row("events extract IN/log -o out/files"),
]

# These two change a folder in place, and have tests of their own.
PRUNE = Row("ckpt prune out --keep 1")
LOG = Row("events log out -i IN/history.csv")

READERS = [
    Row("info IN/bundle"),
    Row("info IN/data.tfrecord"),
    Row("info IN/log"),
    Row("ckpt ls IN/run"),
    Row("ckpt show IN/bundle w"),
    Row("ckpt stats IN/model.safetensors"),
    Row("ckpt diff IN/bundle IN/model.npz"),
    Row("ckpt verify IN/bundle"),
    Row("ckpt verify IN/v1-00000-of-00002"),
    Row("ckpt verify IN/state.pt"),
    Row("ckpt history IN/run"),
    Row("ckpt watch IN/run --count 1 --timeout 0"),
    Row("records count IN/set@2"),
    Row("records show IN/data.tfrecord --all"),
    Row("records schema IN/data.tfrecord"),
    Row("records stats IN/data.tfrecord.gz"),
    Row("records verify IN/data.tfrecord"),
    Row("records index IN/data.tfrecord"),
    Row("records repair IN/data.tfrecord -o -"),
    Row("records convert IN/table.csv -o - --format jsonl"),
    Row("events ls IN/log"),
    Row("events export IN/log"),
    Row("events plot IN/log"),
    Row("events tail IN/log --from-start --idle 0"),
    Row("events verify IN/log"),
]

PRINTERS = [Row("config"), Row("completion bash"), Row("--help"), Row("--version")]

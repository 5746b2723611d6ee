"""convert and repair carry the projector's and the profiler's files along."""

import numpy as np
import pytest
from google.protobuf import text_format
from tensorboard.plugins.projector import ProjectorConfig

from tests.events.logs import scalar, write_run
from tests.support import tfkeep

PROFILE = {
    "plugins/profile/2030_01_01/host.xplane.pb": "spans",
    "plugins/profile/2030_01_01/host.memory_profile.json.gz": "memory",
    "worker.1.pt.trace.json": "PyTorch's",
}


def put(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)


def beside_the_events(folder):
    paths = [path for path in folder.rglob("*") if path.is_file() and "tfevents" not in path.name]
    return {str(path.relative_to(folder)): path.read_text() for path in paths}


def projector_files(vectors):
    embedding = {
        "tensor_name": "e",
        "tensor_path": "00001/é/tensors.tsv",
        "metadata_path": 'a "b".tsv',
        "sprite": {"image_path": "sprite.png", "single_image_dim": [2, 2]},
    }
    config = text_format.MessageToString(ProjectorConfig(embeddings=[embedding]), as_utf8=False)
    return {
        "projector_config.pbtxt": '# bookmarks_path: "notes.txt"\n' + config,
        "00001/é/tensors.tsv": vectors,
        'a "b".tsv': "label",
        "sprite.png": "pixels",
    }


def embeddings_in(folder):
    config = text_format.Parse((folder / "projector_config.pbtxt").read_text(), ProjectorConfig())
    return {each.tensor_name: (folder / each.tensor_path).read_text() for each in config.embeddings}


@pytest.mark.parametrize("verb", ["convert", "repair"])
def test_they_go_along_and_nothing_else_does(tmp_path, verb):
    files = {}
    for run in ("", "scalars/", "no values/"):
        files |= {run + name: text for name, text in (projector_files(run) | PROFILE).items()}
    put(tmp_path / "in", files | {"notes.txt": "mine"})
    write_run(tmp_path / "in/scalars", scalar("x", 1, 1))
    write_run(tmp_path / "in/no values")
    tfkeep("events", verb, tmp_path / "in", "-o", tmp_path / "out")
    assert beside_the_events(tmp_path / "out") == files
    assert any((tmp_path / "out/no values").glob("*tfevents*"))


def test_they_follow_their_runs_name_and_stay_apart_when_merged(tmp_path):
    for run in "abc":
        put(tmp_path / "in" / run, projector_files(run) | PROFILE)
        write_run(tmp_path / "in" / run, scalar(run, 1, 1))

    def convert(*options):
        return tfkeep("events", "convert", "in", *options, "-o", "out", "--force", cwd=tmp_path)

    convert("--run=[ab]", "--rename-run=*=all*", "--merge")
    assert embeddings_in(tmp_path / "out") == {"e": "a", "b/e": "b"}
    assert len(list((tmp_path / "out").rglob("*.xplane.pb"))) == 2
    convert("--run=c", "--rename-run=c=d")
    assert embeddings_in(tmp_path / "out/d") == {"e": "c"}
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["d"]
    assert "profiler's files out" in convert("--kind=scalars").stderr
    assert beside_the_events(tmp_path / "out") == {}


def test_the_checkpoint_that_holds_an_embedding_goes_along(tmp_path, tf):
    checkpoint = tf.train.Checkpoint(e=tf.Variable(np.eye(2)))
    for _ in range(2):
        checkpoint.save(tmp_path / "in/ckpt")
    name = "e/.ATTRIBUTES/VARIABLE_VALUE"
    put(tmp_path / "in", {"projector_config.pbtxt": f'embeddings {{ tensor_name: "{name}" }}'})
    write_run(tmp_path / "in", scalar("x", 1, 1))
    tfkeep("events", "repair", tmp_path / "in", "-o", tmp_path / "out")
    latest = tf.train.latest_checkpoint(tmp_path / "out")
    assert latest == str(tmp_path / "out/ckpt-2") and not any(tmp_path.glob("out/ckpt-1*"))
    assert (tf.train.load_variable(latest, name) == np.eye(2)).all()


def test_a_configuration_leads_nowhere_outside_the_output(tmp_path):
    config = (
        f'embeddings {{ tensor_name: "e" tensor_path: "{tmp_path}/in/v" metadata_path: "../x" }}'
    )
    put(tmp_path, {"in/projector_config.pbtxt": config, "in/v": "vectors", "x": "outside"})
    write_run(tmp_path / "in", scalar("x", 1, 1))
    result = tfkeep("events", "convert", tmp_path / "in", "-o", tmp_path / "deeper/out")
    assert "it is not in the log" in result.stderr
    (tmp_path / "in/v").unlink()
    assert embeddings_in(tmp_path / "deeper/out") == {"e": "vectors"}
    assert set(beside_the_events(tmp_path / "deeper")) == {"out/projector_config.pbtxt", "out/v"}

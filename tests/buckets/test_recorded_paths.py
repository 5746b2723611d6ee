"""Paths that stand inside files: in a state file, and in a table of images."""

import os

import numpy as np
import tfkeep
from PIL import Image

from tests.support import tfkeep as command
from tests.support import tfkeep_json


def run_with_state(folder, recorded, value=1.0):
    """With whole paths, as TensorFlow's manager writes them for a folder that is a URL."""
    for number in (1, 2):
        tfkeep.save_checkpoint(folder / f"ckpt-{number}", {"w": np.float32(value * number)})
    lines = [f'all_model_checkpoint_paths: "{recorded}/ckpt-{number}"' for number in (1, 2)]
    lines.insert(0, f'model_checkpoint_path: "{recorded}/ckpt-2"')
    (folder / "checkpoint").write_text("\n".join(lines))
    return folder


def shown(path, bucket):
    return tfkeep_json("ckpt", "show", path, "w", env=os.environ | bucket.environment)["values"]


def test_a_state_file_of_urls_is_read_in_its_bucket(gcs_bucket, tmp_path):
    gcs_bucket.upload_folder(run_with_state(tmp_path, f"{gcs_bucket.url}/run"), "run")
    assert shown(f"{gcs_bucket.url}/run", gcs_bucket) == 2


def test_a_copied_run_is_read_without_the_network(gcs_bucket, tmp_path):
    assert shown(run_with_state(tmp_path, f"{gcs_bucket.url}/run"), gcs_bucket) == 2
    assert gcs_bucket.proxy.log == []


def test_an_uploaded_run_never_stands_for_the_local_one(gcs_bucket, tmp_path):
    gcs_bucket.upload_folder(run_with_state(tmp_path, tmp_path), "run")
    gcs_bucket.delete("run/ckpt-2.index")
    failing = {"status": 2, "env": os.environ | gcs_bucket.environment}
    assert "missing" in command("ckpt", "ls", f"{gcs_bucket.url}/run", **failing).stderr


def test_a_table_names_images_in_a_bucket(gcs_bucket, tmp_path):
    Image.new("RGB", (3, 2)).save(tmp_path / "a.png")
    gcs_bucket.upload_folder(tmp_path, "images")
    (tmp_path / "t.csv").write_text(f"file,label\n{gcs_bucket.url}/images/a.png,7\n")
    words = "records", "convert", "t.csv", "--image-column", "file", "-o", "t.tfrecord"
    command(*words, cwd=tmp_path, env=os.environ | gcs_bucket.environment)
    assert (tmp_path / "a.png").read_bytes() in (tmp_path / "t.tfrecord").read_bytes()


def test_a_table_cannot_make_the_command_fetch_a_web_address(web, tmp_path):
    (tmp_path / "t.csv").write_text(f"file,label\n{web.url}/a.png?SECRET,7\n")
    words = "records", "convert", "t.csv", "--image-column", "file", "-o", "t.tfrecord"
    message = command(*words, cwd=tmp_path, status=2).stderr
    assert "download the images" in message and "SECRET" not in message
    assert web.connections_accepted == 0

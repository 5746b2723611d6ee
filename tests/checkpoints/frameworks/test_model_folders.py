"""Hugging Face's model folders and its trainer's runs. transformers judges."""

import contextlib
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import tfkeep as library
from safetensors.numpy import load_file, save_file

from tests.checkpoints.frameworks.helpers import assert_holds, convert, read
from tests.support import BIN, TESTDATA, error_of, tfkeep, tfkeep_json


@pytest.fixture(scope="module")
def transformers(torch):
    import transformers

    return transformers


@pytest.fixture(scope="module")
def run(torch, transformers, tmp_path_factory):
    """What the Trainer leaves after 12 steps, with the final model on top."""
    folder = tmp_path_factory.mktemp("trainer")
    sizes = {"vocab_size": 20, "n_positions": 8, "n_embd": 8, "n_layer": 1, "n_head": 2}
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(**sizes))
    rows = [{"input_ids": each, "labels": each} for each in torch.randint(20, (8, 8))]
    options = {"max_steps": 12, "save_steps": 4, "learning_rate": 0.01, "disable_tqdm": True}
    arguments = transformers.TrainingArguments(folder, use_cpu=True, report_to="none", **options)
    trainer = transformers.Trainer(model, arguments, train_dataset=rows)
    trainer.train()
    trainer.save_model()
    return folder


@pytest.fixture
def load(transformers):
    def load(folder):
        model, report = transformers.AutoModelForCausalLM.from_pretrained(
            folder, output_loading_info=True, use_kernels=False
        )
        assert not any(report.values())
        return model.state_dict()

    return load


def names_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("options", [[], ["--shards", 3]])
def test_a_cast_folder_loads_in_its_dtype(torch, load, run, tmp_path, options):
    notes = convert(run, f"{tmp_path}/out/", "--cast", "bf16", *options)
    assert "checkpoint-4/" in notes
    assert_holds(load(tmp_path / "out"), {k: v.to(torch.bfloat16) for k, v in load(run).items()})
    config = (run / "config.json").read_text()
    assert (tmp_path / "out/config.json").read_text() == config.replace("float32", "bfloat16")


def test_pytorchs_weights_become_safetensors_among_the_other_files(torch, load, run, tmp_path):
    (source := tmp_path / "in").mkdir()
    torch.save(load(run), source / "pytorch_model.bin")
    shutil.copy(run / "config.json", source)
    kept = ["vocab.txt", "1_Pooling/config.json", "sparse_linear.pt"]
    stale = ["tf_model.h5", "model.fp16.safetensors", "q4.gguf", "onnx/model.onnx", ".git/HEAD"]
    for name in kept + stale:
        (source / name).parent.mkdir(exist_ok=True)
        (source / name).write_text(name)
    convert(source, f"{source}/out/")
    assert names_in(source / "out") == {*kept, "config.json", "model.safetensors"}
    assert all((source / "out" / name).read_text() == name for name in kept)
    assert_holds(load(source / "out"), load(run))


def test_a_new_output_leaves_no_old_weights_and_no_input_is_lost(load, run, tmp_path):
    shutil.copytree(run / "checkpoint-4", out := tmp_path / "out")
    assert "--force" in error_of("ckpt", "convert", run, "-o", f"{out}/")
    assert "would be lost" in error_of("ckpt", "convert", out, "-o", f"{out}/", "--force")
    convert(run, f"{out}/", "--shards", 2, "--force")
    assert_holds(load(out), load(run))


def test_the_trainers_state_goes_with_the_optimizer(run, tmp_path):
    convert(run / "checkpoint-8", f"{tmp_path}/all/")
    assert names_in(tmp_path / "all") == names_in(run / "checkpoint-8")
    convert(run / "checkpoint-8", f"{tmp_path}/lean/", "--strip-optimizer")
    assert names_in(tmp_path / "lean") == {
        "config.json",
        "generation_config.json",
        "model.safetensors",
    }


def test_a_trainers_run_has_a_history_and_an_average(load, run, tmp_path):
    history = tfkeep_json("ckpt", "history", run)["checkpoints"]
    assert [each["step"] for each in history] == [4, 8, 12, None]
    tfkeep("ckpt", "average", run, "--last", 2, "-o", f"{tmp_path}/mean/")
    a, b = load(run / "checkpoint-8"), load(run / "checkpoint-12")
    assert_holds(load(tmp_path / "mean"), {k: ((a[k].double() + b[k]) / 2).float() for k in a})


def test_missing_weights_are_not_replaced_by_the_optimizer(run, tmp_path):
    shutil.copytree(run / "checkpoint-4", tmp_path / "c")
    (tmp_path / "c/model.safetensors").unlink()
    with pytest.raises(library.Error):
        read(tmp_path / "c")


def test_only_false_dtypes_change_in_a_config(tmp_path):
    text = '{"a": "\\"dtype\\": \\"float32\\"", "limit": Infinity, "torch_dtype" : "%s",\n'
    text += ' "text": {"dtype": "%s"}, "vision": {"dtype": "float32"}, "q": {"dtype": "int8"}}'
    arrays = {"text": np.ones(9), "vision": np.ones(2, np.float32)}
    library.save_tensors(f"{tmp_path}/in/", arrays)
    (tmp_path / "in/config.json").write_text(text % ("float64", "float64"))
    convert(tmp_path / "in", f"{tmp_path}/out/", "--cast", "text=f16")
    assert (tmp_path / "out/config.json").read_text() == text % ("float16", "float16")


@pytest.mark.parametrize("is_trainer", [False, True])
def test_watch_waits_for_a_checkpoint_to_be_whole(run, tmp_path, is_trainer):
    def save(step, fraction):
        name = f"checkpoint-{step}" if is_trainer else f"{step}.keras"
        source, target = TESTDATA / "weights/model.keras", tmp_path / name
        if is_trainer:
            source, target = run / name / "model.safetensors", target / "model.safetensors"
            shutil.copytree(run / name, tmp_path / name, dirs_exist_ok=True)
        content = source.read_bytes()
        target.write_bytes(content[: int(len(content) * fraction)])
        return f"{tmp_path / name}\n"

    first = save(8, 1)
    words = [BIN / "tfkeep", "ckpt", "watch", tmp_path, "--count", "2", "--timeout", "60"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as watch:
        assert watch.stdout.readline() == first
        save(12, 0.5)
        with pytest.raises(subprocess.TimeoutExpired):
            watch.wait(1.6)
        second = save(12, 1)
        assert watch.stdout.read() == second


def test_watch_keeps_up_with_a_run_that_never_pauses(tmp_path):
    words = [BIN / "tfkeep", "ckpt", "watch", tmp_path, "--count", "3"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as watch:
        for epoch in range(300):
            shutil.copy(TESTDATA / "weights/model.keras", tmp_path / f"{epoch}.keras")
            with contextlib.suppress(subprocess.TimeoutExpired):
                watch.wait(0.2)
                break
        watch.kill()
        epochs = [int(Path(line).stem) for line in watch.stdout]
    assert len(epochs) == 3 and epochs == sorted(set(epochs))


def test_other_tensors_in_a_checkpoints_folder_do_not_hide_it(torch, run, tmp_path):
    shutil.copytree(run, copy := tmp_path / "run")
    torch.save({"w": torch.ones(1)}, copy / "checkpoint-8/ema.pt")
    history = tfkeep_json("ckpt", "history", copy)["checkpoints"]
    assert [each["step"] for each in history] == [4, 8, 12, None]
    assert "ema.pt" in tfkeep("ckpt", "verify", copy / "checkpoint-8").stderr
    assert "ema.pt is no part" in convert(copy / "checkpoint-8", f"{tmp_path}/out/")
    (copy / "checkpoint-8/model.safetensors").rename(copy / "checkpoint-8/net.safetensors")
    assert '"checkpoint-8" holds 2' in error_of("ckpt", "history", copy)


def test_the_layers_in_listed_subfolders_belong_to_the_model(tmp_path):
    for step in [1, 2]:
        for folder in [tmp_path / f"run/c-{step}", tmp_path / f"run/c-{step}/2_Dense"]:
            folder.mkdir(parents=True)
            save_file({"w": np.float32([step * len(folder.name)])}, folder / "model.safetensors")
            (folder / "config.json").write_text("{}")
        (folder.parent / "modules.json").write_text('[{"path": ""}, {"path": "2_Dense"}]')
    found = tfkeep_json("ckpt", "diff", *sorted(tmp_path.glob("run/*")), status=1)["differences"]
    assert [each["name"] for each in found] == ["2_Dense/w", "w"]
    tfkeep("ckpt", "average", tmp_path / "run", "--last", 2, "-o", f"{tmp_path}/out/")
    assert names_in(tmp_path / "out") == names_in(folder.parent)
    for name, mean in [("model.safetensors", 4.5), ("2_Dense/model.safetensors", 10.5)]:
        assert_holds(load_file(tmp_path / "out" / name), {"w": np.float32([mean])})


def test_a_variant_counts_unless_the_plain_weights_are_there(run, tmp_path):
    shutil.copy(run / "config.json", tmp_path)
    convert(run, tmp_path / "model.fp16.safetensors", "--cast", "f16")
    convert(tmp_path, f"{tmp_path}/out/")
    assert '"float16"' in (tmp_path / "out/config.json").read_text()
    convert(run, tmp_path / "model.safetensors", "--shards", 2)
    assert_holds(read(tmp_path), read(run))


def test_new_weights_leave_nothing_false_in_their_folder(run, tmp_path):
    shutil.copytree(run / "checkpoint-4", out := tmp_path / "out")
    (out / "optimizer_notes.txt").touch()
    convert(run, tmp_path / "x.safetensors", "--cast", "bf16")
    convert(tmp_path / "x.safetensors", f"{out}/", "--force")
    assert '"bfloat16"' in (out / "config.json").read_text()
    assert {Path(name).suffix for name in names_in(out)} == {".json", ".safetensors", ".txt"}

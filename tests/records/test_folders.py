"""Which files a folder stands for, and its splits."""

import json
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
import tfkeep as library
from PIL import Image

from tests.records.helpers import convert, payloads, refusal, rows, write
from tests.support import corpus_case, error_of, tfkeep, tfkeep_json


def fill(folder, files):
    """A number is a table of that one id, in the format of its name; None is an image."""
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            Image.new("L", (1, 1)).save(path)
        elif isinstance(content, str):
            path.write_text(content)
        elif path.suffix == ".parquet":
            pq.write_table(pa.table({"id": [content]}), path)
        else:
            path.write_text(f'{{"id":{content}}}\n' if "json" in name else f"id\n{content}\n")
    return folder


def ids(tf, tmp_path, source, *options):
    return [row["id"][0] for row in convert(tf, tmp_path, source, *options)[0]]


@pytest.mark.parametrize("kind", ["csv", "json", "parquet"])
def test_markers_and_hidden_files_are_passed_over_as_pyarrow_does(tf, tmp_path, kind):
    extras = {"_SUCCESS": "", "_committed_1": '{"added":[]}\n', f".part-0.{kind}.crc": "a\nb\n"}
    files = {f"part-0.{kind}": 1, f"part-1.{kind}": 2, f"_old.{kind}": 3, **extras}
    folder = fill(tmp_path / "data", files)
    expected = ds.dataset(folder, format=kind).to_table()["id"].to_pylist()
    assert ids(tf, tmp_path, folder) == ids(tf, tmp_path, folder / "*") == expected
    assert ids(tf, tmp_path, *sorted(folder.glob("[!._]*")), folder / "_committed_1") == expected
    assert ids(tf, tmp_path, folder / f"_old.{kind}") == [3]


FOLDERS = {
    "a list of classes": {"a.csv": 1, "b.csv": 2, "classes.txt": "cat\ndog\n"},
    "settings": {"a.jsonl": 1, "b.jsonl": 2, "config.json": '{"id": 9}', "x.json": '["cat"]'},
    "parts without a suffix": {"part-00000": 1, "part-00001": 2, "VERSION": "id\n3\n"},
    "only text": {"1.txt": 1, "2.txt": 2, "README.txt": "id\n3\n", "load.py": "import os\n"},
    "a JSON file without a line end": {"1.json": 1, "2.json": '{"id":2}'},
    "hashes after the count": {"d-00000-of-00002-ab.parquet": 1, "d-00001-of-00002-c.parquet": 2},
    "one subfolder": {"README.md": "# Data\n", "data/a.parquet": 1, "data/b.parquet": 2},
    "a figure": {"figure.png": None, "data/a.parquet": 1, "data/b.parquet": 2},
    "one split": {"train_a.csv": 1, "train_b.csv": 2},
    "words within words": {"latest.csv": 1, "values.csv": 2},
    "a file for each city": {"new_york.csv": 1, "rome.csv": 2},
    "an added number": {"log.csv": 1, "log_2.csv": 2},
    "what Spark has appended": {"part.csv": 2, f"part-{'fa' * 16}.csv": 1},
    "an added column": {"day1.csv": 1, "day2.csv": "id,x\n2,a\n"},
    "numbers of two lengths": {"p2.csv": 1, "p10.csv": 2},
    "numbered parts": {"1.jsonl": '{"id":1,"a":0}\n', "2.jsonl": '{"id":2,"b":0}\n'},
    "a word in every name": {"test_run-a.csv": 1, "test_run-b.csv": 2},
}


@pytest.mark.parametrize("case", FOLDERS)
def test_a_folder_gives_its_data_and_nothing_else(tf, tmp_path, case):
    assert ids(tf, tmp_path, fill(tmp_path / "data", FOLDERS[case])) == [1, 2]


REFUSED = {
    "both CSV and JSON": {"a.csv": 1, "b.csv": 2, "c.jsonl": 3},
    "d-00001-of-00002": {"d-00000-of-00002-ab.parquet": 1},
    "d_2_of_3.csv: this shard is missing": {"d_1_of_3.csv": 1, "d_3_of_3.csv": 2},
    "d-1-of-2.csv: this shard is missing": {"d-0-of-2.csv": 1, "d-2-of-2.csv": 2},
    '"a.jsonl" and "state.json"': {"a.jsonl": 1, "state.json": '{"id":9}\n'},
    'state.json: this and "a.json"': {"a.json": 1, "state.json": '{"epoch":9}\n'},
    '"X_train.csv" have different': {"X_train.csv": "id,x\n1,2\n", "y_train.csv": "id,y\n1,0\n"},
    '"data.csv" have different': {"data.csv": "id,x\n1,2\n", "submission.csv": 2},
    '"table1.csv" have different': {"table1.csv": "a\n1\n", "table2.csv": "b\n2\n"},
    "splits sales, sales (1)": {"sales.csv": 1, "sales (1).csv": 2},
    "splits sales, sales(1)": {"sales.csv": 1, "sales(1).csv": 2},
    "splits part, part_clean": {"part.csv": 1, "part_clean.csv": 2},
    'partitions such as "year=2020"': {"year=2020/a.parquet": 1},
    "Git LFS": {"a.parquet": 1, "b.parquet": "version https://git-lfs.github.com/spec/v1\n"},
    "Delta": {"a.parquet": 1, "_delta_log/0.json": "{}\n"},
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_folder_that_is_in_doubt_or_incomplete_is_refused(tmp_path, message):
    folder = fill(tmp_path / "data", REFUSED[message])
    assert message in refusal(tmp_path, folder)


def test_files_and_partitions_that_are_named_are_stacked(tf, tmp_path):
    folder = fill(tmp_path / "data", {"y=1/a.csv": "id,a\n1,0\n", "y=2/b.csv": "id,b\n2,0\n"})
    assert ids(tf, tmp_path, *sorted(folder.glob("*/*"))) == [1, 2]
    assert ids(tf, tmp_path, folder / "y=2") == [2]


@pytest.mark.parametrize("shard", ["train-0000{}-of-00002.tfrecord", "train.tfrecord-{}-of-2"])
def test_a_set_goes_by_its_stem_and_a_pattern_may_choose_from_it(shard, tf, tmp_path):
    shards = [write(tf, tmp_path / shard.format(number), [b"x"]) for number in range(2)]
    for name in ["train", "train@2"]:
        assert tfkeep("records", "count", tmp_path / name).stdout == "2\n"
    assert tfkeep("records", "count", tmp_path / "train*0-of*").stdout == "1\n"
    fill(tmp_path, {"train-00000-of-00001.csv": 1})
    assert "add the suffix" in error_of("records", "count", tmp_path / "train")
    shards[1].unlink()
    assert shards[1].name in error_of("records", "count", tmp_path / "train*0-of*2*")


def test_no_part_of_a_delta_table_is_read_but_a_file_named_by_itself(tf, tmp_path):
    files = {"a.parquet": 1, "year=1/b.parquet": 2, "_delta_log/0.json": "{}\n"}
    folder = fill(tmp_path / "table", files)
    for name in ["*.parquet", "year=1", "_delta_log"]:
        assert "Delta" in refusal(tmp_path, folder / name)
    assert ids(tf, tmp_path, folder / "a.parquet") == [1]


def test_a_file_is_not_read_with_earlier_shards_of_its_name(tf, tmp_path):
    shards = [write(tf, tmp_path / f"d.tfrecord-0000{n}-of-00002", [b"old"]) for n in range(2)]
    single = write(tf, tmp_path / "d.tfrecord", [b"new"])
    for names in [[tmp_path], [tmp_path / "d*"], [single, *shards]]:
        assert "mixed with shards" in error_of("records", "count", *names)
    assert tfkeep("records", "count", single).stdout == "1\n"
    assert tfkeep("records", "count", tmp_path / "d.tfrecord@2").stdout == "2\n"


CARD = """---
dataset_info:
  splits:
  - name: other
configs:
- config_name: default
  data_files:
  - split: train_sft
    path: data/a-*
  - split: "holdout"
    path:
    - b.parquet
---
"""


def card(config):
    return {"README.md": f"---\nconfigs:\n- config_name: default\n{config}\n---\nText: [\n"}


SPLITS = {
    "sets": ({"train-00000-of-00001.parquet": 1, "test-00000-of-00001.parquet": 2}, "train test"),
    "in one subfolder": ({"data/x_train_0.csv": 1, "data/x_val_0.csv": 2}, "train val"),
    "another word": ({"d.train.jsonl": 1, "d.dev.jsonl": 2}, "train dev"),
    "subfolders": ({"Split-train/d.csv": 1, "Split-eval/d.csv": 2}, "train eval"),
    "a word in every name": ({"test_run-train.csv": 1, "test_run-test.csv": 2}, "train test"),
    "dev and eval": ({"dev.csv": 1, "eval.csv": 2}, "dev eval"),
    "a smaller version": ({"train.csv": 1, "train_small.csv": 2}, "train train_small"),
    "a version's folder": ({"train/a.csv": 1, "train_small/b.csv": 2}, "train train_small"),
    "a cleaned version": ({"data.csv": 1, "clean_data.csv": 2}, "data clean_data"),
    "joined words": ({"trainData.csv": 1, "testData.csv": 2}, "train test"),
    "files of one word": ({"trainset.csv": 1, "testset.csv": 2}, "train test"),
    "other words joined": ({"traindata.csv": 1, "testset.csv": 2}, "traindata testset"),
    "subfolders of one word": ({"mnisttrain/d.csv": 1, "mnistvalid/d.csv": 2}, "train valid"),
    "longer words": ({"Training/d.csv": 1, "Testing/d.csv": 2}, "training testing"),
    "a card with sorted keys": (
        card("  data_files:\n  - path: a.csv\n    split: one\n  - path: b.csv\n    split: two")
        | {"a.csv": 1, "b.csv": 2},
        "one two",
    ),
    "a card on one line": (
        card("  data_dir: v2\n  data_files: [{split: one, path: a.csv}, {split: two, path: [b*]}]")
        | {"v2/a.csv": 1, "v2/b.csv": 2, "a.csv": 3},
        "one two",
    ),
    "a dataset card": (
        {"README.md": CARD, "data/a-0.parquet": 1, "b.parquet": 2, "unlisted.parquet": 3},
        "train_sft holdout",
    ),
}


def test_a_card_without_splits_decides_or_is_refused(tf, tmp_path):
    files = {"clean.csv": 1, "raw.csv": 2}
    assert ids(tf, tmp_path, fill(tmp_path / "a", card("  data_files: clean.csv") | files)) == [1]
    two = card("  data_files: clean.csv\n- config_name: raw\n  data_files: raw.csv")
    assert "2 datasets" in refusal(tmp_path, fill(tmp_path / "b", two | files))
    broken = card("  data_files: [clean.csv")
    assert "cannot be understood" in refusal(tmp_path, fill(tmp_path / "c", broken | files))


def test_a_folder_below_a_split_is_not_passed_over_in_silence(tmp_path):
    folder = fill(tmp_path / "data", {"train/a.csv": 1, "train/more/b.csv": 2, "test/a.csv": 3})
    arguments = [folder, "--from-split", "train", "-o", tmp_path / "out"]
    assert '"more"' in tfkeep("records", "convert", *arguments).stderr


def test_a_lone_folder_of_classes_is_no_class(tf, tmp_path):
    folder = fill(tmp_path / "data", {"images/cat/a.png": None, "images/dog/a.png": None})
    tfkeep("records", "convert", folder, "-o", tmp_path / "out")
    assert [row["image/class/label"] for row in rows(tf, tmp_path / "out")] == [[0], [1]]


@pytest.mark.parametrize("suffix", [".bak", ".tmp", "~"])
def test_a_copy_beside_its_original_is_a_question(tmp_path, suffix):
    original = tmp_path / "data" / "a.tfrecord"
    tfkeep("records", "convert", fill(tmp_path / "rows", {"a.csv": 1}), "-o", original)
    original.with_name(original.name + suffix).write_bytes(original.read_bytes())
    assert 'may be a copy of "a.tfrecord"' in error_of("records", "count", original.parent)


@pytest.mark.parametrize(
    ("name", "parts", "columns"),
    [
        ("{column}-0000{part}-of-00002", "01", ["id", "y"]),
        ("{column}-0000{part}", "01", ["part"]),
        ("{column}{part}", "01", ["chunk"]),
        ("{column}-0000{part}", "01", ["id", "y"]),
        ("000{part}", "01", ["array"]),
        ("{column}_{part}", ["test", "train"], ["X", "y"]),
        ("{part}_{column}", ["test", "train"], ["images", "labels"]),
    ],
)
def test_parts_of_an_array_are_its_rows(tf, tmp_path, name, parts, columns):
    (tmp_path / "data").mkdir()
    arrays = {column: np.arange(4) + 10 * at for at, column in enumerate(columns)}
    for column, array in arrays.items():
        for part, values in zip(parts, np.split(array, 2), strict=True):
            np.save(tmp_path / "data" / name.format(column=column, part=part), values)
    found, _ = convert(tf, tmp_path, tmp_path / "data", "--from-split", "*")
    assert found == [{column: [arrays[column][row]] for column in columns} for row in range(4)]


@pytest.mark.parametrize(
    "widths", [{"X_part0": 1, "X_part1": 1, "y_part0": 1, "y_part2": 1}, {"part1": 2, "part2": 3}]
)
def test_parts_of_arrays_that_do_not_fit_are_refused(tmp_path, widths):
    for name, width in widths.items():
        np.save(tmp_path / name, np.ones((2, width)))
    assert "--select" in refusal(tmp_path, tmp_path)


@pytest.mark.parametrize(
    ("second", "options", "expected"),
    [
        ([3, 4], ["--select", "x"], [{"x": [1]}, {"x": [2]}, {"x": [3]}, {"x": [4]}]),
        ([3, 4], ["--select", "x1,x2"], [{"x1": [1], "x2": [3]}, {"x1": [2], "x2": [4]}]),
        ([3], [], [{"x": [1]}, {"x": [2]}, {"x": [3]}]),
        ([[3, 4], [5, 6]], [], [{"x1": [1], "x2": [3, 4]}, {"x1": [2], "x2": [5, 6]}]),
    ],
)
def test_numbered_arrays_are_parts_or_columns_as_fits_or_is_asked(
    tf, tmp_path, second, options, expected
):
    np.save(tmp_path / "x1", [1, 2])
    np.save(tmp_path / "x2", second)
    if options:
        assert "--select x for parts, or --select x1,x2 for" in refusal(tmp_path, tmp_path)
    assert convert(tf, tmp_path, tmp_path, *options)[0] == expected


def test_a_name_that_only_ends_like_another_is_no_version_of_it(tf, tmp_path):
    folder = fill(tmp_path / "data", {"new_york.csv": 1, "york.csv": 2})
    assert ids(tf, tmp_path, folder) == [1, 2]


def test_numbered_arrays_beside_a_whole_one_are_columns(tf, tmp_path):
    for value, name in enumerate(["x1", "x2", "y"]):
        np.save(tmp_path / name, [value])
    assert convert(tf, tmp_path, tmp_path / "*.npy")[0] == [{"x1": [0], "x2": [1], "y": [2]}]


def test_parts_that_start_with_different_rows_of_text_may_have_no_header(tf, tmp_path):
    files = {"part-0.csv": "bob,rome\nal,oslo\n", "part-1.csv": "cy,rome\ndi,riga\n"}
    folder = fill(tmp_path / "data", files)
    assert "--no-header" in refusal(tmp_path, folder)
    found, _ = convert(tf, tmp_path, folder, "--no-header")
    assert [row["column_1"] for row in found] == [[b"bob"], [b"al"], [b"cy"], [b"di"]]


@pytest.mark.parametrize("case", SPLITS)
def test_splits_are_listed_chosen_or_kept(tf, tmp_path, case):
    folder, names = fill(tmp_path / "data", SPLITS[case][0]), SPLITS[case][1].split()
    assert "splits " + ", ".join(sorted(names)) in refusal(tmp_path, folder)
    assert "choose among" in refusal(tmp_path, folder, "--from-split", "absent")
    assert sorted(ids(tf, tmp_path, folder, "--from-split", "*")) == [1, 2]
    tfkeep("records", "convert", folder, "-o", tmp_path / "kept.tfrecord", "--keep-splits")
    for number, name in enumerate(names, 1):
        assert ids(tf, tmp_path, folder, "--from-split", name) == [number]
        assert rows(tf, tmp_path / f"kept-{name}.tfrecord") == [{"id": [number]}]


def test_a_tfds_folder_has_the_splits_of_its_manifest(tf, tmp_path):
    lengths = {"train": ["1", "1"], "unsupervised": ["1"], "absent": ["1"]}
    splits = [{"name": name, "shardLengths": each} for name, each in lengths.items()]
    fill(tmp_path, {"dataset_info.json": json.dumps({"name": "test", "splits": splits})})
    for name in ["train.tfrecord-00000-of-00002", "train.tfrecord-00001-of-00002"]:
        write(tf, tmp_path / f"test-{name}", [b"x"])
    write(tf, tmp_path / "test-train.tfrecord-00000-of-00001", [b"of an earlier version"])
    write(tf, tmp_path / "test-unsupervised.tfrecord-00000-of-00001", [b"x"])
    assert "absent, train, unsupervised" in error_of("records", "count", tmp_path)
    assert tfkeep("records", "count", tmp_path, "--from-split", "train").stdout == "2\n"
    assert "missing" in error_of("records", "count", tmp_path, "--from-split", "absent")


def test_a_tfds_shard_must_have_the_records_that_its_manifest_lists(tf, tmp_path):
    folder = tmp_path / "squad"
    shutil.copytree(
        corpus_case("layouts", "tfds-no-features-squad"), folder, copy_function=shutil.copyfile
    )
    (shard,) = folder.glob("*-train.*")
    write(tf, shard, payloads(tf, shard)[:-1])
    message = "holds 9 records, but dataset_info.json lists 10"
    assert message in error_of("records", "count", folder, "--from-split", "train")
    assert message in refusal(tmp_path, folder, "--from-split", "train")
    assert message in tfkeep("records", "verify", folder, status=1).stdout
    assert message in tfkeep("info", folder, status=1).stdout
    for read in [library.read_records, library.read_examples]:
        with pytest.raises(library.Error, match=message):
            list(read(folder, split="train"))
    assert tfkeep("records", "count", shard).stdout == "9\n"


def test_a_tfds_split_must_have_its_shards_however_they_are_named(tf, tmp_path):
    split = {"name": "a", "shardLengths": ["1", "1"], "filepathTemplate": "{SPLIT}.{SHARD_INDEX}"}
    fill(tmp_path, {"dataset_info.json": json.dumps({"splits": [split]})})
    write(tf, tmp_path / "a.00000", [b"x"])
    assert "missing" in error_of("records", "count", tmp_path)
    write(tf, tmp_path / "a.00001", [b"x"])
    assert tfkeep("records", "count", tmp_path).stdout == "2\n"
    write(tf, tmp_path / "a.00002", [b"x"])
    assert "mixed with others" in error_of("records", "count", tmp_path)


def test_a_real_tfds_folder_is_verified_and_described_whole(tf):
    folder = corpus_case("layouts", "tfds-no-features-squad")
    expected = {
        name: len(payloads(tf, *folder.glob(f"*-{name}.*"))) for name in ("train", "validation")
    }
    parts = tfkeep_json("info", folder)["parts"]
    assert {part["split"]: part["records"] for part in parts} == expected
    assert tfkeep_json("records", "verify", folder)["records"] == sum(expected.values())


def test_kept_splits_agree_on_types_and_are_sharded_and_replaced_together(tf, tmp_path):
    files = {"train.csv": "x,s,label\n0.5,a,1\n1,b,0\n2,c,1\n", "test.csv": "x,s\n3,007\n4,8\n"}
    files["val.csv"] = "x,s,label\n5,6,0\n"
    folder, output = fill(tmp_path / "data", files), tmp_path / "out" / "d"
    arguments = ["records", "convert", "-o", output, "--keep-splits"]
    tfkeep(*arguments, folder, "--shards", 2, "--shuffle", "--drop", "label")
    train = rows(tf, *sorted(output.parent.glob("d-train-*-of-00002")))
    assert sorted(row["x"] for row in train) == [[0.5], [1], [2]]
    (val,) = rows(tf, *sorted(output.parent.glob("d-val-*-of-00002")))
    assert repr(sorted(val.items())) == repr([("s", [b"6"]), ("x", [5.0])])
    assert "--force" in error_of(*arguments, folder)
    tfkeep(*arguments, folder / "train.csv", folder / "test.csv", "--force", "--take", 1)
    found = {path.name: len(payloads(tf, path)) for path in output.parent.iterdir()}
    assert found == {"d-train": 1, "d-test": 1}
    assert "no splits" in refusal(tmp_path, "a\n1\n", "--keep-splits")


def labels(found):
    return [(row["image/class/text"][0].decode(), row["image/class/label"][0]) for row in found]


@pytest.mark.parametrize(
    ("layout", "other"),
    [
        ("{split}set/{name}", "test"),
        ("{split}/{name}", "val"),
        ("{name}/{split}", "test"),
        ("seg_{split}/{name}", "pred"),
    ],
)
def test_every_split_of_images_has_the_same_labels(tf, tmp_path, layout, other):
    places = [("train", "cat"), ("train", "dog"), (other, "dog")]
    files = {layout.format(split=split, name=name) + "/a.png": None for split, name in places}
    folder = fill(tmp_path / "photos", files)
    (folder / layout.format(split=other, name="cat")).mkdir()
    assert "--from-split" in refusal(tmp_path, folder)
    assert labels(convert(tf, tmp_path, folder, "--from-split", other)[0]) == [("dog", 1)]
    tfkeep("records", "convert", folder, "-o", tmp_path / "kept", "--keep-splits")
    assert labels(rows(tf, tmp_path / "kept-train")) == [("cat", 0), ("dog", 1)]
    assert labels(rows(tf, tmp_path / f"kept-{other}")) == [("dog", 1)]
    assert (tmp_path / "kept.labels.txt").read_text() == "0:cat\n1:dog\n"


def test_classes_are_those_of_keras_however_the_folders_are_named(tf, tmp_path):
    classes = ["_background", "bullet_train", "test_tube", "train"]
    folder = fill(tmp_path / "photos", {f"{name}/_a.png": None for name in [*classes, ".cache"]})
    (folder / "LICENSE.txt").write_text("free")
    names = tf.keras.utils.image_dataset_from_directory(folder, verbose=False).class_names
    expected = [(name, label) for label, name in enumerate(names)]
    for inputs in [[folder], sorted(folder.glob("[!.]*")), sorted(folder.glob("[!.]*/*"))]:
        assert labels(convert(tf, tmp_path, *inputs)[0]) == expected


def test_splits_that_are_joined_may_lack_a_column(tf, tmp_path):
    folder = fill(tmp_path / "data", {"test.csv": 1, "train.csv": "id,label\n2,0\n"})
    assert ids(tf, tmp_path, folder, "--from-split", "*") == [1, 2]


@pytest.mark.parametrize("name", ["rows.csv", "cat/a.png"])
def test_an_earlier_output_does_not_hide_what_it_was_made_from(tmp_path, name):
    fill(tmp_path, {name: 1 if name.endswith("csv") else None})
    again = ["records", "convert", tmp_path, "-o", tmp_path / "out.tfrecord", "--force"]
    tfkeep(*again)
    assert "this earlier output" in error_of(*again)


@pytest.mark.parametrize("name", ["{column}_{split}", "{split}{column}", "{column}{split}"])
def test_arrays_have_the_same_names_in_every_split(tf, tmp_path, name):
    (folder := tmp_path / "data").mkdir()
    for value, split in enumerate(["train", "test"]):
        for column in "Xy":
            np.save(folder / name.format(column=column, split=split), [value])
    assert convert(tf, tmp_path, folder, "--from-split", "train")[0] == [{"X": [0], "y": [0]}]
    tfkeep("records", "convert", folder, "-o", tmp_path / "kept", "--keep-splits")
    assert rows(tf, tmp_path / "kept-test") == [{"X": [1], "y": [1]}]


def test_parts_follow_their_numbers_unless_they_are_named_one_by_one(tf, tmp_path):
    (folder := tmp_path / "data").mkdir()
    for number in range(12):
        np.save(folder / f"part_{number}", [number])
    for source in [folder, folder / "part_*"]:
        assert convert(tf, tmp_path, source)[0] == [{"part": [number]} for number in range(12)]
    found, report = convert(tf, tmp_path, *sorted(folder.iterdir()))
    assert found[2] == {"part": [10]} and "as they were named" in report["notices"][0]


def test_folders_that_all_name_splits_are_no_classes(tmp_path):
    names = ["test", "train_images", "train_masks"]
    folder = fill(tmp_path / "data", {f"{name}/a.png": None for name in names})
    assert "splits " + ", ".join(names) in refusal(tmp_path, folder)


def test_a_folder_within_its_namesake_is_no_class(tf, tmp_path):
    places = ["seg_train/seg_train/sea", "seg_train/seg_train/street", "seg_pred/seg_pred"]
    folder = fill(tmp_path / "data", {f"{place}/a.png": None for place in places})
    tfkeep("records", "convert", folder, "-o", tmp_path / "kept", "--keep-splits")
    assert labels(rows(tf, tmp_path / "kept-train")) == [("sea", 0), ("street", 1)]
    assert "image/class/label" not in rows(tf, tmp_path / "kept-pred")[0]

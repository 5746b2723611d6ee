import gzip
import json
import random
import struct

import pytest

from tests.records.helpers import convert, f32, payloads, refusal, same, write
from tests.support import corpus_case, corpus_cases, error_of, expected_of, tfkeep, tfkeep_json

OBJECTS = [
    {"n": 1, "ok": True, "a": {"b": "é\n"}, "v": [1, 2], "s": [[1], []], "e": []},
    {"n": 2.5, "ok": None, "v": [], "s": [], "e": ["x"], "box": [{"x": 1}, {"x": 2}]},
]
ROWS = [
    {"n": [1.0], "ok": [1], "a/b": ["é\n".encode()], "v": [1, 2], "s": [[1], []], "e": []},
    {"n": [2.5], "v": [], "s": [], "e": [b"x"], "box/x": [1, 2]},
]
LINES = "".join(json.dumps(row) + "\n" for row in OBJECTS)


@pytest.mark.parametrize(
    "content",
    [
        LINES,
        "\ufeff" + LINES.replace("}\n", "}\r\n\r\n"),
        gzip.compress(LINES.encode()),
        json.dumps(OBJECTS, ensure_ascii=False),
        json.dumps(OBJECTS, indent=2),
        "".join(json.dumps(row, indent=2) for row in OBJECTS),
    ],
)
def test_every_form_of_json_gives_the_same_records(tf, tmp_path, content):
    same(convert(tf, tmp_path, content)[0], ROWS)


def test_what_python_writes_is_read_and_identifiers_survive(tf, tmp_path):
    objects = [{"f": float("nan"), "id": 2**64, "zip": "007"}, {"f": 1, "id": 5, "zip": 7}]
    same(
        convert(tf, tmp_path, json.dumps(objects))[0],
        [
            {"f": [float("nan")], "id": [b"18446744073709551616"], "zip": [b"007"]},
            {"f": [1.0], "id": [b"5"], "zip": [b"7"]},
        ],
    )


def test_a_late_row_gives_empty_lists_their_kind_and_form(tf, tmp_path):
    content = '{"a": [], "b": [], "c": 1}\n' * 30_000 + '{"a": [0.5], "b": [["x"]], "c": "y"}'
    convert(tf, tmp_path, content)
    first = tf.train.SequenceExample.FromString(payloads(tf, tmp_path / "out")[0])
    assert first.context.feature["a"].WhichOneof("kind") == "float_list"
    assert first.context.feature["c"].bytes_list.value == [b"1"]
    assert list(first.feature_lists.feature_list) == ["b"]


def test_rows_that_share_few_keys_keep_their_values(tf, tmp_path):
    rng = random.Random(0)
    sparse = [{f"k{rng.randrange(9000)}": row for _ in range(8)} for row in range(3000)]
    objects = sparse[:1500] + [{"k1": 1, "k2": 2}] * 2000 + sparse[1500:]
    found, _ = convert(tf, tmp_path, "".join(json.dumps(row) + "\n" for row in objects))
    same(found, [{key: [value] for key, value in row.items()} for row in objects])
    back = tfkeep("records", "convert", tmp_path / "out", "-o", "-", "--format", "jsonl").stdout
    assert list(map(json.loads, back.splitlines())) == objects
    columns = {}
    for row in objects:
        for key, value in row.items():
            columns.setdefault(key, []).append(value)
    features = tfkeep_json("records", "stats", tmp_path / "out")["features"]
    assert {each["name"]: (each["records"], each["max"]) for each in features} == {
        key: (len(values), max(values)) for key, values in columns.items()
    }


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ('{"a": 1', "not valid JSON"),
        ('{"x": "cut \\ud83d"}', "half of a surrogate pair"),
        ('{"a": [1, null]}', "null in a list"),
        ('{"a": 1, "a": 2}', "appears twice"),
        ('{"x": {"y": 1}, "x/y": 2}', "appears twice"),
        ('{"x": [[[1]]]}', "too deeply"),
        ('{"x": [{"p": 1}, {"q": 2}]}', "missing from some items"),
        ('{"x": {"base64": "@@@@"}}', "base64"),
        ('{"x": {"int64_list": [1.5]}}', "cannot be int64"),
    ],
)
def test_a_bad_row_is_named_or_skipped(tf, tmp_path, row, message):
    content = f'{{"a": 0}}\n{row}\n{{"a": 2}}\n'
    assert "line 2" in refusal(tmp_path, content)
    assert message in refusal(tmp_path, content)
    found, report = convert(tf, tmp_path, content, "--skip-bad-rows")
    same(found, [{"a": [0]}, {"a": [2]}])
    assert report["skipped_rows"] == 1


def test_text_cut_inside_an_emoji_does_not_block_the_other_keys(tf, tmp_path):
    content = json.dumps({"text": "nice \ud83d", "id": "é"}) + "\n"
    assert convert(tf, tmp_path, content, "--drop", "text")[0] == [{"id": ["é".encode()]}]


def test_a_name_may_be_dropped_that_comes_only_after_the_range(tf, tmp_path):
    convert(tf, tmp_path, '{"a": 1}\n' * 100_000 + '{"b": 1}')
    source = (tmp_path / "out").rename(tmp_path / "records")
    assert convert(tf, tmp_path, source, "--drop", "b", "--take", 1)[0] == [{"a": [1]}]


def test_numbers_in_strings_follow_the_decimal_mark(tf, tmp_path):
    found, _ = convert(tf, tmp_path, '{"a": "1,5"}\n{"a": 2.5}', "--type=a=float", "--decimal=,")
    assert found == [{"a": [1.5]}, {"a": [2.5]}]


def test_a_key_cannot_be_both_a_list_and_a_list_of_lists(tmp_path):
    assert "line 2" in refusal(tmp_path, '{"a": [1]}\n{"a": [[1]]}\n')


def test_a_real_training_history(tf, tmp_path):
    path = next(corpus_case("tables", "training-history-jsonl").glob("*.jsonl"))
    found, _ = convert(tf, tmp_path, path)
    assert len(found) == 12
    for row, line in zip(found, map(json.loads, path.read_text().splitlines()), strict=True):
        assert row["examples/captions"] == [word.encode() for word in line["examples"]["captions"]]
        assert repr(row["epoch"] + row["_step"]) == repr([line["epoch"], line["_step"]])
        assert row["loss"] == [f32(line["loss"])]


def fill_at_random(rng, feature, kind):
    if kind is None:
        return
    values = getattr(feature, kind)
    values.SetInParent()
    for _ in range(rng.choice([0, 1, 1, 1, 3])):
        number = struct.unpack("f", rng.randbytes(4))[0]
        choices = {
            "int64_list": [0, -1, rng.randrange(-(2**63), 2**63)],
            "float_list": [1.0, -0.0, 2.0**30, float("nan"), float("-inf"), number or 1.0],
            "bytes_list": [b"", b"12", b"NaN", 'é"\\\n'.encode(), rng.randbytes(5)],
        }[kind]
        value = rng.choice(choices)
        values.value.append(value if value == value else float("nan"))


def assert_round_trip(tf, source, folder, suffix="jsonl", compression=""):
    tfkeep("records", "convert", source, "-o", folder / f"table.{suffix}", "--force")
    tfkeep("records", "convert", folder / f"table.{suffix}", "-o", folder / "back", "--force")
    before, after = payloads(tf, source, compression=compression), payloads(tf, folder / "back")
    for pair in zip(before, after, strict=True):
        first, second = map(tf.train.SequenceExample.FromString, pair)
        for part in "context", "feature_lists":
            ours, theirs = getattr(second, part), getattr(first, part)
            assert ours.SerializeToString(deterministic=True) == theirs.SerializeToString(
                deterministic=True
            )


@pytest.mark.parametrize("seed", range(6))
def test_json_and_back_gives_equal_examples(tf, tmp_path, seed):
    rng = random.Random(seed)
    kinds = ["int64_list", "float_list", "bytes_list", None]
    records = [tf.train.SequenceExample() for _ in range(300 if seed % 2 else 3)]
    for record in records:
        for name in rng.sample([*kinds[:3], "base64", "mixed/x"], rng.randint(0, 5)):
            kind = name if name in kinds else rng.choice(kinds)
            fill_at_random(rng, record.context.feature[name], rng.choice([kind] * 9 + [None]))
            steps = record.feature_lists.feature_list[name + " steps"]
            for _ in range(rng.randint(0, 3)):
                fill_at_random(rng, steps.feature.add(), rng.choice([kind] * 3 + [None]))
    source = write(tf, tmp_path / "records", records)
    assert_round_trip(tf, source, tmp_path, "json" if seed > 3 else "jsonl")
    text = next(tmp_path.glob("table.*")).read_text()
    for document in [text] if seed > 3 else text.splitlines():
        json.loads(document, parse_constant=pytest.fail)


@pytest.mark.parametrize("case", corpus_cases("records"))
def test_real_records_go_to_json_and_back_or_are_refused(tf, tmp_path, case):
    for name, expected in expected_of(case)["files"].items():
        if expected["message"] != "other" and case.name != "ranking-elwc":
            assert_round_trip(tf, case / name, tmp_path, compression=expected["compression"])
        elif expected["count"]:
            assert "record 0" in error_of(
                "records", "convert", case / name, "-o", tmp_path / "x.json"
            )

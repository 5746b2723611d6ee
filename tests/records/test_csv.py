import csv
import gzip
import os
import random
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

from tests.records.helpers import convert, f32, refusal, rows, same
from tests.support import corpus_case, corpus_cases, expected_of, tfkeep

CLEAN = "id,name,price\n1,Zoë,1.5\n2,b,-20.25\n"


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1", "-9223372036854775808", " 7 "], [1, -(2**63), 7]),
        (["1", "2.5", "1e3", ".5", "-0.0"], [1.0, 2.5, 1000.0, 0.5, -0.0]),
        (["830.0", "34.0"], [830.0, 34.0]),
        (["1", "NA", "null", "3"], [1, None, None, 3]),
        (["1.5", "nan", "-inf"], [1.5, float("nan"), float("-inf")]),
        (["NA", "US"], [b"NA", b"US"]),
        (["12345678901.0", "7.0"], [12345678901, 7]),
        (["nan", "16777217"], [None, 16777217]),
        (["20000001.0", "0.5"], [f32(20000001), 0.5]),
        *[
            (cells, [cell.encode() for cell in cells])
            for cells in (
                ["7", "007"],
                ["7", "+15551234567"],
                ["7", "9223372036854775808"],
                ["0.1", "16777217"],
                ["0.5", "12e345"],
                ["6,718", "5"],
                ["1.2.3", "1"],
                ["true", "false"],
            )
        ],
    ],
)
def test_a_column_gets_the_type_that_keeps_its_values(tf, tmp_path, cells, values):
    content = "k,x\n" + "".join(f'a,"{cell}"\n' for cell in cells)
    expected = [{"k": [b"a"]} | ({} if value is None else {"x": [value]}) for value in values]
    same(convert(tf, tmp_path, content)[0], expected)


def test_an_empty_cell_is_missing_and_is_counted(tf, tmp_path):
    found, report = convert(tf, tmp_path, "id,name,label\n1,a,0\n2,,\n")
    same(found, [{"id": [1], "name": [b"a"], "label": [0]}, {"id": [2]}])
    assert [(column["kind"], column["missing"]) for column in report["columns"]] == [
        ("int64", 0),
        ("bytes", 1),
        ("int64", 1),
    ]


def test_lost_digits_are_reported_and_can_be_kept(tf, tmp_path):
    content = "exact,long\n0.1,0.620390625\n100.100000,1e-60\n"
    found, report = convert(tf, tmp_path, content)
    assert found[0] == {"exact": [f32(0.1)], "long": [f32(0.620390625)]}
    assert [column["rounded"] for column in report["columns"]] == [0, 2]
    assert "--type COLUMN=bytes" in report["notices"][0]
    assert convert(tf, tmp_path, content, "--type", "long=bytes")[0][0]["long"] == [b"0.620390625"]


def nearest_float32(text):
    """Without the double rounding of going through float()."""
    guess = np.float32(text)
    around = [np.nextafter(guess, np.float32(side)) for side in ("-inf", "inf")]
    distance = {abs(Fraction(float(x)) - Fraction(Decimal(text))): x for x in [*around, guess]}
    return float(distance[min(distance)])


def test_numbers_of_every_length_are_read_exactly(tf, tmp_path):
    rng = random.Random(1)

    def whole(most):
        return f"{rng.choice(['', '-'])}{rng.randrange(1, 10 ** rng.randint(1, most))}"

    def decimal():
        return f"{whole(9)}.{''.join(rng.choices('00123456789', k=rng.randint(1, 12)))}"

    table = [(whole(18), decimal()) for _ in range(5000)]
    table += [("0", "1.00000005960464477540"), ("-0", "8388608.5"), ("99999999", "0.0")]
    found, report = convert(tf, tmp_path, "i,f\n" + "".join(f"{i},{f}\n" for i, f in table))
    same(found, [{"i": [int(i)], "f": [nearest_float32(f)]} for i, f in table])

    def loses_digits(text):
        exact = Decimal(text).normalize()
        error = abs(Decimal(nearest_float32(text)) - exact)
        return error > Decimal("0.5").scaleb(min(exact.as_tuple().exponent, 0))

    assert report["columns"][1]["rounded"] == sum(loses_digits(f) for _, f in table)


@pytest.mark.parametrize(("late", "first"), [("0.5", 7.0), ("abc", b"7"), ("007", b"7")])
def test_the_last_row_can_decide_a_type(tf, tmp_path, late, first):
    content = "a,b\n" + "7,\n" * 100_000 + f"{late},1\n"
    (tmp_path / "t").write_text(content)
    outputs = []
    for threads in "1", "5":
        environment = os.environ | {"TFKEEP_THREADS": threads}
        tfkeep("records", "convert", tmp_path / "t", "-o", tmp_path / threads, env=environment)
        outputs.append((tmp_path / threads).read_bytes())
    piped = tfkeep("records", "convert", "-", "-o", "-", input=content.encode(), text=False)
    assert outputs[0] == outputs[1] == piped.stdout
    head = tf.train.Example.FromString(next(iter(tf.data.TFRecordDataset(tmp_path / "1"))).numpy())
    assert repr(next(iter(head.features.feature["a"].ListFields()))[1].value[0]) == repr(first)


def test_a_type_holds_across_files(tf, tmp_path):
    (tmp_path / "second").write_text("b;a\nx;2,5\n")
    same(
        convert(tf, tmp_path, "a\n1\n", tmp_path / "second")[0],
        [{"a": [1.0]}, {"a": [2.5], "b": [b"x"]}],
    )


def test_separators_of_thousands_are_never_guessed(tf, tmp_path):
    found, report = convert(tf, tmp_path, 'k,n\na,"6,718"\n')
    assert found[0]["n"] == [b"6,718"]
    assert '"6,718" on line 2' in report["notices"][0]
    assert convert(tf, tmp_path, 'k,n\na,"6,718"\n', "--type", "n=int64")[0][0]["n"] == [6718]
    assert "line 2" in refusal(tmp_path, "k;n\na;6,718\n")
    assert "--decimal" in refusal(tmp_path, "x;n\n0,5;6.718\n")
    assert "--decimal" in refusal(tmp_path, "x;n\n1.234,5;12.000\n")
    assert convert(tf, tmp_path, "k;n\na;6,718\n", "--decimal", ",")[0][0]["n"] == [f32(6.718)]
    assert convert(tf, tmp_path, "x;n\n0,5;6,718\n")[0][0]["n"] == [f32(6.718)]


def test_a_bad_row_stops_the_run_unless_skipping_is_asked_for(tf, tmp_path):
    content = 'a,b\n1,"two\nlines"\nx,y\n3\n\n4,z\n'
    assert "line 5: the row has 1 cell" in refusal(tmp_path, content)
    assert 'line 4: "x" in column "a"' in refusal(tmp_path, content, "--type", "a=int64")
    found, report = convert(tf, tmp_path, content, "--type", "a=int64", "--skip-bad-rows")
    assert [row["a"] for row in found] == [[1], [4]]
    assert (report["skipped_rows"], report["blank_rows"]) == (2, 1)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", [], "the file is empty"),
        ('// note\n[\n{"a": 1}]', [], 'line 1: "/" is not expected'),
        ("a,a\n1,2\n", [], 'both named "a"'),
        (CLEAN, ["--type", "prize=float"], 'did you mean "price"'),
        (CLEAN, ["--select", "nothing"], 'no feature named "nothing"'),
        (CLEAN, ["--rename", "id=name"], 'two features the name "name"'),
        (CLEAN, ["--split", "a=0.5,b=0.4"], "add up to 0.9"),
        (gzip.compress(CLEAN.encode())[:-3], [], "gzip stream is cut short"),
    ],
)
def test_bad_input_gets_one_message(tmp_path, content, options, message):
    assert message in refusal(tmp_path, content, *options)


@pytest.mark.parametrize(("filler", "message"), [(b"x", "longer than 16"), (b",", "columns")])
def test_a_header_past_the_limits_is_refused(tmp_path, filler, message):
    assert message in refusal(tmp_path, gzip.compress(b"a," + filler * (40 << 20), 1))


@pytest.mark.parametrize("case", corpus_cases("tables", "spectrum-*"))
def test_csv_spectrum(tf, tmp_path, case):
    expected = expected_of(case)
    types = ",".join(f"{name}=bytes" for name in expected[0])
    found, _ = convert(tf, tmp_path, next(case.glob("*.csv")), "--type", types)
    same(found, [{name: [cell.encode()] for name, cell in row.items() if cell} for row in expected])


@pytest.mark.parametrize(
    ("name", "count", "kinds"),
    [
        ("census-schema-cr", 21, {"start": "int64", "meaning": "bytes"}),
        ("education-by-state", 52, {"Code": "bytes", "TOTAL": "bytes", "column_10": "none"}),
        ("excel-bom", 1, {"Test": "int64", "J": "bytes"}),
        ("housing-quoted-newlines", 5000, {"Price": "float", "Address": "bytes"}),
        ("surplus-equipment", 1575, {"nsn": "bytes", "ship_date": "bytes", "quantity": "int64"}),
        ("tabs-named-csv", 47, {"date": "bytes", "dead_num": "float"}),
        ("whiskey", 86, {"RowID": "bytes", "Postcode": "bytes", " Latitude": "int64"}),
    ],
)
def test_real_tables_agree_with_pythons_csv(tf, tmp_path, name, count, kinds):
    path = next(corpus_case("tables", name).glob("*.csv"))
    found, report = convert(tf, tmp_path, path)
    chosen = {column["name"]: column["kind"] for column in report["columns"]}
    assert len(found) == count
    assert kinds.items() <= chosen.items()
    read = {"int64": int, "float": f32, "bytes": str.encode}
    with path.open(newline="", encoding="utf-8-sig") as file:
        table = csv.DictReader(file, delimiter="\t" if name.startswith("tabs") else ",")
        expected = [{k: [read[chosen[k]](v)] for k, v in row.items() if v} for row in table]
    same(found, [row for row in expected if row])


def test_csv_output_reads_back_and_guards_formulas(tf, tmp_path):
    found, _ = convert(tf, tmp_path, 'f,n,t\n1.0,-1,"a,""b""\nc"\nnan,,=1+1\n1e-7,3,\n')
    guarded = tfkeep("records", "convert", tmp_path / "out", "-o", "-", "--format", "csv")
    assert ",'=1+1\n" in guarded.stdout
    assert "--raw" in guarded.stderr
    tfkeep("records", "convert", tmp_path / "out", "-o", tmp_path / "raw.csv.gz", "--raw")
    tfkeep("records", "convert", tmp_path / "raw.csv.gz", "-o", tmp_path / "back")
    same(rows(tf, tmp_path / "back"), found)

"""One table, as spreadsheets, databases, Windows and other locales save it."""

import bz2
import gzip
import io
import json
import lzma
import zipfile

import numpy as np
import pytest

from tests.events.logs import loaded, scalars_of
from tests.records.helpers import convert, f32, refusal, same
from tests.support import error_of, tfkeep

HEADER = "step,name,price\n"
BODY = "1,Zoë,1.5\n2,b,-1220.25\n3,c,\n"
CLEAN = HEADER + BODY
OBJECTS = [
    {"step": 1, "name": "Zoë", "price": 1.5},
    {"step": 2, "name": "b", "price": -1220.25},
    {"step": 3, "name": "c", "price": None},
]
LINES = [json.dumps(row) for row in OBJECTS]
ROWS = [
    {"step": [1], "name": ["Zoë".encode()], "price": [1.5]},
    {"step": [2], "name": [b"b"], "price": [-1220.25]},
    {"step": [3], "name": [b"c"]},
]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


def missing_as(word):
    return CLEAN.replace("c,\n", f"c,{word}\n")


FORMS = {
    "clean": CLEAN,
    "no last line end": CLEAN.rstrip(),
    "Windows": CLEAN.replace("\n", "\r\n"),
    "Python's csv on Windows": CLEAN.replace("\n", "\r\r\n"),
    "old Excel for Mac": CLEAN.replace("\n", "\r"),
    "Excel's UTF-8": "\ufeff" + CLEAN,
    "marked twice": "\ufeff\ufeff" + CLEAN,
    "Windows copy": CLEAN + "\x1a",
    "gzip": gzip.compress(CLEAN.encode()),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "Hive": missing_as("\\N").replace(",", "\x01"),
    "typed by hand": CLEAN.replace(",", ", "),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "German": GERMAN,
    "German error": GERMAN.replace("c;\n", "c;#NV\n"),
    "French": GERMAN.replace("1220", "1\u202f220"),
    "Swedish": GERMAN.replace("-1220", "\u22121\u00a0220"),
    "Swiss": CLEAN.replace(",", ";").replace("1220", "1'220"),
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "blank rows": CLEAN.replace("\n", "\n\n") + ",,\n",
    "title": "Prices, 2024\n\n" + CLEAN,
    "padded title": "Prices,,\n" + CLEAN,
    "padded notes": "Report,Sales,\nDate,2024-01-01,\n,,\n" + CLEAN,
    "comments": "# Prices\n# net, in euros, by day\n" + CLEAN,
    "PowerShell": '#TYPE PSCustomObject\r\n"step","name","price"\r\n'
    '"1","Zoë","1.5"\r\n"2","b","-1.22025E+03"\r\n"3","c",\r\n',
    "joined files": "\ufeff" + CLEAN.replace("2,b", "\ufeff" + HEADER + "2,b"),
    "MySQL": missing_as("\\N").replace(",", "\t"),
    "SAS": missing_as("."),
    "UCI": missing_as("?"),
    "spreadsheet error": missing_as("#DIV/0!"),
    "psql": " step | name |  price\n------+------+---------\n    1 | Zoë  |      1.5\n"
    "    2 | b    | -1220.25\n    3 | c    |\n(3 rows)\n\n",
    "sqlcmd": missing_as("NULL").replace("\n", "\n----,----,-----\n", 1) + "\n(3 rows affected)\n",
    "Markdown": "|step|name|price|\n|--|:--|--:|\n| 1 | Zoë | 1.5 |\n|2|b|-1220.25|\n|3|c||\n",
    "JSON Lines": "\n".join(LINES),
    "joined JSON Lines": "".join(f"\ufeff{line}\r\n" for line in LINES),
    "JSON without line ends": "".join(LINES),
    "JSON text sequence": "".join(f"\x1e{line}\n" for line in LINES),
    "JSON array": json.dumps(OBJECTS, indent=4).replace("\n", "\r\n"),
    "JSON pages": json.dumps(OBJECTS[:2]) + "\n" + json.dumps(OBJECTS[2:]),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_clean_records_and_scalars(tf, tmp_path, form):
    same(convert(tf, tmp_path, FORMS[form])[0], ROWS)
    notes = tfkeep("events", "log", tmp_path / "run", "-i", tmp_path / "input").stderr
    assert ("decimal marks" in notes) == form.startswith(("German", "French", "Swedish"))
    assert scalars_of(loaded(tmp_path / "run")) == [
        (".", "price", 1, 1.5),
        (".", "price", 2, -1220.25),
    ]


def zipped(name):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr(name, CLEAN)
    return content.getvalue()


DOUBTS = {
    "no header": ("1,ann,30\n2,bob,41\n", "--no-header"),
    "no header, dates": ("2024-01-02,ann\n2024-01-03,bob\n", "--no-header"),
    "no header, words": ("spam,win now\nham,hi\nspam,free\nspam,call\n", "--no-header"),
    "no header, years": ("ann,1985\nbob,1990\n", "--no-header"),
    "units": ("a,b\nkg,m\n1,2\n3,4\n", "line 2: this row has words above the numbers"),
    "thousands": ("step;n\n1;1.200\n2;3\n", "--decimal"),
    "TSV that never quotes": ('step\ttext\n1\t"so\n2\tand\n3\tend"\n', "--no-quotes"),
    "UTF-16": (CLEAN.encode("utf-16"), "--encoding"),
    "UTF-16 JSON": (json.dumps(OBJECTS).encode("utf-16"), "--encoding"),
    "Windows-1252": (CLEAN.encode("cp1252"), "--encoding"),
    "pandas' default JSON": ('{"a":{"0":1,"1":2},"b":{"0":3,"1":4}}', "orient='records'"),
    "pandas' index JSON": ('{"0":{"a":1},"1":{"a":2}}', "orient='records'"),
    "pandas' split JSON": ('{"columns":["a"],"index":[0],"data":[[1]]}', "orient='records'"),
    "wrapped JSON": (json.dumps({"page": 1, "data": OBJECTS}), "jq -c '.data[]'"),
    "JSON of numbers": ("[1,2,3]", "one object for each row"),
    "JSON of strings": ('[\n "a",\n "b"\n]', "one object for each row"),
    "xlsx": (zipped("[Content_Types].xml"), "save the sheet as CSV"),
    "bzip2": (bz2.compress(CLEAN.encode()), "bzip2"),
    "xz": (lzma.compress(CLEAN.encode()), "xz"),
    "failed download": ("<!DOCTYPE html>\n<html>\n", "web page"),
    "Git LFS": ("version https://git-lfs.github.com/spec/v1\nsize 12\n", "git lfs pull"),
}


@pytest.mark.parametrize("doubt", DOUBTS)
def test_a_doubtful_file_gets_a_message_that_names_the_cause(tmp_path, doubt):
    content, message = DOUBTS[doubt]
    assert message in refusal(tmp_path, content)
    assert message in error_of("events", "log", tmp_path / "run", "-i", tmp_path / "input")


@pytest.mark.parametrize("encoding", ["windows-1252", "utf-16"])
@pytest.mark.parametrize("text", [CLEAN, json.dumps(OBJECTS, ensure_ascii=False)])
def test_another_encoding_is_read_once_it_is_named(tf, tmp_path, encoding, text):
    same(convert(tf, tmp_path, text.encode(encoding), "--encoding", encoding)[0], ROWS)


@pytest.mark.parametrize(
    ("content", "first"),
    [
        ("country,2019,2020\nx,1,2\n", {"country": [b"x"], "2019": [1], "2020": [2]}),
        ("place,1/22/20\nx,1\n", {"place": [b"x"], "1/22/20": [1]}),
        ("label,0,1\nx,7,8\n", {"label": [b"x"], "0": [7], "1": [8]}),
        (",0\n0,1.5\n", {"column_1": [0], "0": [1.5]}),
        ("id,5,10\n1,2,3\n", {"id": [1], "5": [2], "10": [3]}),
        ("#,name\n1,ann\n", {"#": [1], "name": [b"ann"]}),
        ("#id,name\nx,ann\n", {"#id": [b"x"], "name": [b"ann"]}),
        ("#id,name\n#x,ann\n", {"#id": [b"#x"], "name": [b"ann"]}),
        ('"a" "b"\n"1" 1.5 "x y"\n', {"column_1": [1], "a": [1.5], "b": [b"x y"]}),
        ("full name\nAnn Lee\n", {"full name": [b"Ann Lee"]}),
        ("product name\niPhone 12\nPixel 7\n", {"product name": [b"iPhone 12"]}),
        ("a b c\n1 2.5 3\n", {"a": [1], "b": [2.5], "c": [3]}),
        ("#tag,user\n#ml,a\n#ai,b\nnone,c\n", {"#tag": [b"#ml"], "user": [b"a"]}),
        (
            "source,target\nsource,target\nbye,ciao\n",
            {"source": [b"source"], "target": [b"target"]},
        ),
        ("name,team\n--,--\nbob,red\n", {"name": [b"--"], "team": [b"--"]}),
        ("morse\n---\n.-\n", {"morse": [b"---"]}),
        (",a,b\n\nx,y,z\nq,1,2\n", {"column_1": [b"x"], "a": [b"y"], "b": [b"z"]}),
        ("name,25%\nx,3\n", {"name": [b"x"], "25%": [3]}),
        ("model,128\nx,0.5\n", {"model": [b"x"], "128": [0.5]}),
        ("word,pos\n" + "the,DT\n" * 30 + "word,NN\n" * 2, {"word": [b"the"], "pos": [b"DT"]}),
        ("n\n1e+08\n123456789\n", {"n": [10**8]}),
        ('id\tcode\n1\t"if x:\n\ty"\n', {"id": [1], "code": [b"if x:\n\ty"]}),
        ('[{"data": [{"a": 1}]}]', {"data/a": [1]}),
    ],
)
def test_what_only_resembles_a_doubt_is_read(tf, tmp_path, content, first):
    same(convert(tf, tmp_path, content)[0][:1], [first])


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("$1,200.50", 1200.5),
        ("-$5", -5.0),
        ("5 €", 5.0),
        ("(20.25)", -20.25),
        ("20.25-", -20.25),
        ("12.5%", 0.125),
        ("1 200", 1200.0),
    ],
)
def test_a_formatted_number_stays_text_until_its_type_is_given(tf, tmp_path, cell, value):
    content = f'k,x\na,"{cell}"\n'
    found, report = convert(tf, tmp_path, content)
    assert found[0]["x"] == [cell.encode()]
    assert f'"{cell}" on line 2' in report["notices"][0]
    assert convert(tf, tmp_path, content, "--type", "x=float")[0][0]["x"] == [f32(value)]


def test_text_above_numbers_is_pointed_out(tf, tmp_path):
    (notice,) = convert(tf, tmp_path, "k,x\na,about 3\nb,4\nc,5\n")[1]["notices"]
    assert '"about 3" on line 2 is not a number' in notice


def test_json_lines_of_one_row_or_named_as_logs_are_data(tf, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/0.log").write_text('{"items": [{"s": 1}]}\n' * 2)
    (tmp_path / "data/1.jsonl").write_text('{"items": [{"s": 2}]}\n')
    assert [row["items/s"] for row in convert(tf, tmp_path, tmp_path / "data")[0]] == [
        [1],
        [1],
        [2],
    ]


def test_the_notes_in_a_folder_are_no_tables(tf, tmp_path):
    (tmp_path / "data").mkdir()
    for name, text in {
        "part.csv": CLEAN,
        "README.md": "Prices\nof 2024\n",
        "LICENSE": "a\nb\n",
    }.items():
        (tmp_path / "data" / name).write_text(text)
    found, report = convert(tf, tmp_path, tmp_path / "data")
    same(found, ROWS)
    assert "passed over 2 other entries" in report["notices"][0]


def test_a_config_written_by_hand_may_have_comments_and_its_faults_are_located(tmp_path):
    np.savez(tmp_path / "w.npz", w=np.ones(1, np.float32))
    tfkeep("ckpt", "convert", tmp_path / "w.npz", "-o", tmp_path / "ckpt")
    config = tmp_path / "config.json"
    apply = ["ckpt", "apply", tmp_path / "ckpt", "--gradients", tmp_path / "w.npz"]
    apply += ["--config", config, "-o", tmp_path / "stepped"]
    config.write_text('{"name": "SGD",\n"learning_rate": 0.25,\n}')
    assert "line 3" in error_of(*apply)
    config.write_text('\ufeff// Slow\r\n{"name": "SGD", "learning_rate": 0.25}')
    tfkeep(*apply)
    tfkeep("ckpt", "convert", tmp_path / "stepped", "-o", tmp_path / "stepped.npz")
    assert np.load(tmp_path / "stepped.npz")["w"].tolist() == [0.75]

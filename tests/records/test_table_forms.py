"""One table, as spreadsheets, databases, Windows and other locales save it."""

import bz2
import csv
import gzip
import io
import json
import lzma
import random
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pytest

from tests.events.logs import loaded, scalars_of
from tests.records.helpers import convert, f32, refusal, rows, same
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
    "title with a comma": "Prices, by day, in euros\n" + CLEAN,
    "title above semicolons": "Prices\n\n" + CLEAN.replace(",", ";"),
    "many comments": "# a note, of many\n" * 5000 + CLEAN,
    "many titles": "Prices\n" * 100 + CLEAN,
    "a line of spaces": CLEAN.replace("2,b", "  \n2,b"),
    "German with tabs": GERMAN.replace(";", "\t"),
    "dash": missing_as("-"),
    "lower case": missing_as("none"),
    "MySQL": missing_as("\\N").replace(",", "\t"),
    "SAS": missing_as("."),
    "UCI": missing_as("?"),
    "spreadsheet error": missing_as("#DIV/0!"),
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


FRAMED = {
    "joined files": "\ufeff" + CLEAN.replace("2,b", "\ufeff" + HEADER + "2,b"),
    "psql": " step | name |  price\n------+------+---------\n    1 | Zoë  |      1.5\n"
    "    2 | b    | -1220.25\n    3 | c    |\n(3 rows)\n\n",
    "sqlcmd": missing_as("NULL").replace("\n", "\n----,----,-----\n", 1) + "\n(3 rows affected)\n",
    "Markdown": "|step|name|price|\n|--|:--|--:|\n| 1 | Zoë | 1.5 |\n|2|b|-1220.25|\n|3|c||\n",
}


@pytest.mark.parametrize("form", FRAMED)
def test_a_row_below_the_header_is_left_out_only_on_request(tf, tmp_path, form):
    assert "the header" in refusal(tmp_path, FRAMED[form])
    same(convert(tf, tmp_path, FRAMED[form], "--skip-bad-rows")[0], ROWS)


def zipped(name):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr(name, CLEAN)
    return content.getvalue()


DOUBTS = {
    "a header above wider rows": ("name,city\nal,rome,extra\nbo,1,2\ncy,3,4\n", "--header-line"),
    "no header": ("1,ann,30\n2,bob,41\n", "--no-header"),
    "no header, dates": ("2024-01-02,ann\n2024-01-03,bob\n", "--no-header"),
    "no header, words": ("spam,win now\nham,hi\nspam,free\nspam,call\n", "--no-header"),
    "no header, numbered files": ("img9.jpg,cat\nimg10.jpg,dog\n", "--no-header"),
    "no header, spaces after commas": ("39, State-gov, a b c d\n50, Self, e\n", "--no-header if"),
    "name of a column of pairs": ("tags\nred,big\nblue,old\ntan,new\n", "--header-line 1 or"),
    "words and numbers": ("product name\niPhone 12\nPixel 7\n", "--delimiter"),
    "no header, years": ("ann,1985\nbob,1990\n", "--no-header"),
    "no header, zero and one": ("0,1\n0,2\n1,2\n", "--no-header"),
    "no header, a gap": ("a.jpg,\nb.jpg,3\nc.jpg,4\n", "--no-header"),
    "years, as names or values": ("country,2019\nx,1\n", "--header-line 1"),
    "two delimiters": ("Price, EUR;Weight, kg\n1,5;2,25\n", '["Price, EUR", "Weight, kg"]'),
    "title or unnamed column": ("item,\nshirt,XL\nshoe,42\n", "--header-line 1 or --header-line 2"),
    "comment or name": ("# of items,price\n1,2\n", "--header-line 1 or --header-line 2"),
    "comment above one column": ("# loss by step\n0.5\n0.25\n", "--no-header"),
    "no header, two years": ("ann,1985,1990\nbob,1991,1999\n", "--no-header"),
    "no header, image sizes": ("a.jpg,1920,2048\nb.jpg,640,480\n", "--no-header"),
    "prose below a heading": ("Chapter One\nIt was a dark night.\nThe end\n", "not a table"),
    "title above one column": ("Report\nloss\n0.5\n0.25\n", "or 2 if it names the columns"),
    "title above whole numbers": ("Report\nv\n1\n2\n", "or 2 if it names the columns"),
    "two titles above one column": ("Report\nMay\nv\n1\n", "1 if it is data, or 3 if it names"),
    "title apart from words": ("Report\n\nname\nann\nbob\n", "1 if it is data, or 3 if it names"),
    "lists or two decimals": ("step;labels\n1;8,20\n2;3,4\n", "--decimal ,"),
    "lists or a whole number": ("step;labels\n1;5\n2;8,20\n", "--decimal ,"),
    "lists that end in 0": ("step;labels;p\n1;3,0;0,5\n2;5;0,25\n", "--decimal ,"),
    "no header, a word among numbers": ("n/d,7\n3.5,8\nn/d,9\n", "--no-header"),
    "title or one column": ("pair\nA|B\n1|2\n3|4\n", "--header-line 1 or --header-line 2"),
    "comment or header": ("#a,b\nx,y\n1,2\n", "--header-line 1 or --header-line 2"),
    "two tables": ("a,b\n1,2\n3,4\n\nx,y,z\n5,6,7\n", "--header-line 1 or --header-line 5"),
    "list or decimal": ("step\tlabels\n1\t8,20\n2\t27\n", "--decimal"),
    "two decimal marks": ("a;b\n1.5;2,5\n", "--decimal"),
    "TSV of text that never quotes": ('a\tb\n"so\tx\nand\ty\nend"\tz\n', "--no-quotes"),
    "Spark's quotes": ('step,text\n1,"a \\"b\\" c"\n', "--backslash-escapes"),
    "prose": ("It was a dark night.\nRain fell, and fell.\nThe end\n", "not a table"),
    "XML": ("<annotation>\n\t<name>cat</name>\n</annotation>\n", "not a table"),
    "COCO": ('{"images":[{"id":1}],"annotations":[{"id":2}]}', "jq -c '.images[]'"),
    "pandas' JSON with names": ('{"a":{"x":1,"y":2},"b":{"x":3,"y":4}}', "orient='records'"),
    "JSON of columns": ('{"a":[1,2],"b":[3,4]}', "orient='records'"),
    "no header, a late column": ("1;\n2;\n3;4\n", "--no-header"),
    "wider rows": ("a;b\nc;d\ne;f\ng;h;i\nj;k;l\n", "--header-line 1 or --header-line 4"),
    "units": ("a,b\nkg,m\n1,2\n3,4\n", 'line 2: this row, ["kg", "m"], may be data, units'),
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
        ("place,1/22/20\nx,1\n", {"place": [b"x"], "1/22/20": [1]}),
        (",a\n0,x\n", {"column_1": [0], "a": [b"x"]}),
        ("id,5,10\n1,2,3\n", {"id": [1], "5": [2], "10": [3]}),
        ("country,2019,2020\nx,1,2.5\n", {"country": [b"x"], "2019": [1], "2020": [2.5]}),
        ("GDP\nland,2010,2000\nx,1,2\n", {"land": [b"x"], "2010": [1], "2000": [2]}),
        (",0,1\n0,5,6\n1,7,8\n", {"column_1": [0], "0": [5], "1": [6]}),
        ("word,tag\nthe,DT\nword,NN\n", {"word": [b"the"], "tag": [b"DT"]}),
        ("chrom\n1\nX\n2\n", {"chrom": [b"1"]}),
        ("k;excel\na;8,25\nb;5\nc;3,4\n", {"k": [b"a"], "excel": [8.25]}),
        ("k;pandas\na;8,25\nb;5,0\nc;1e-05\n", {"k": [b"a"], "pandas": [8.25]}),
        ("k;fixed\na;8,50\nb;5,00\nc;NA\nd;3,45 \n", {"k": [b"a"], "fixed": [8.5]}),
        ("k;lists\na;8,20\nb;5\nc;1,2,3\n", {"k": [b"a"], "lists": [b"8,20"]}),
        ("# x,y\n1.5,2.5\n", {"x": [1.5], "y": [2.5]}),
        ("# x, y\n1.5,2.5\n", {"x": [1.5], "y": [2.5]}),
        ("# run 3\n# x\n1.5\n", {"x": [1.5]}),
        ("# note, by me\nname,city\nann,Rome\n", {"name": [b"ann"], "city": [b"Rome"]}),
        ("Source: x, y\n\nloss\n0.5\n", {"loss": [0.5]}),
        ("#,name\n1,ann\n", {"#": [1], "name": [b"ann"]}),
        ("#id,name\nx,ann\n", {"#id": [b"x"], "name": [b"ann"]}),
        ("#id,name\n#x,ann\n", {"#id": [b"#x"], "name": [b"ann"]}),
        ('"a" "b"\n"1" 1.5 "x y"\n', {"column_1": [1], "a": [1.5], "b": [b"x y"]}),
        ("full name\nAnn Lee\n", {"full name": [b"Ann Lee"]}),
        ("x\ty\ng1\t1.5\t2\ng2\t2.5\t3\n", {"column_1": [b"g1"], "x": [1.5], "y": [2]}),
        ('"a","b"\n"g1",1.5,2\n', {"column_1": [b"g1"], "a": [1.5], "b": [2]}),
        ("id,kind\nid1,cat\nid2,dog\n", {"id": [b"id1"], "kind": [b"cat"]}),
        ("a b c\n1 2.5 3\n", {"a": [1], "b": [2.5], "c": [3]}),
        ("#tag,user\n#ml,a\n#ai,b\nnone,c\n", {"#tag": [b"#ml"], "user": [b"a"]}),
        ("#tag,topic\n#ai,tech\n#cats,\nfoo,bar\n", {"#tag": [b"#ai"], "topic": [b"tech"]}),
        ("genres\nAction|Comedy\nDrama|War\nDrama\n", {"genres": [b"Action|Comedy"]}),
        ("id,genres\n1,A|B\n2,C|D\n", {"id": [1], "genres": [b"A|B"]}),
        ("labels\tp\n8,20\t0.5\n27\t1\n", {"labels": [b"8,20"], "p": [0.5]}),
        ("# x y\n1.5e+00 2.5e+00\n", {"x": [1.5], "y": [2.5]}),
        ("# run 3\n# x y\n   1.5   2.5\n  10.5  20.5\n", {"x": [1.5], "y": [2.5]}),
        ("Loss by step\n\nloss\n0.5\n", {"loss": [0.5]}),
        ("A\nB\nC\n\n# note\nname,city\nann,Rome\n", {"name": [b"ann"], "city": [b"Rome"]}),
        ('token\n" "\n', {"token": [b" "]}),
        ("token\n \nb\n", {"token": [b" "]}),
        ('a,b\n"",""\n1,2\n', {}),
        ("name,team\n--,--\nbob,red\n", {"name": [b"--"], "team": [b"--"]}),
        ("morse\n---\n.-\n", {"morse": [b"---"]}),
        (",a,b\n\nx,y,3\nq,1,2\n", {"column_1": [b"x"], "a": [b"y"], "b": [3]}),
        ("word,tag\nthe,DT\ncat,NN\n3,CD\n", {"word": [b"the"], "tag": [b"DT"]}),
        ("day,n\n2024-01-01,few\n2024-01-02,5\n", {"day": [b"2024-01-01"], "n": [b"few"]}),
        ("Customer list\nname,city\nAl,Rome\nBo,Oslo\n", {"name": [b"Al"], "city": [b"Rome"]}),
        ("n\n1e+08\n123456789\n", {"n": [10**8]}),
        ('[{"data": [{"a": 1}]}]', {"data/a": [1]}),
    ],
)
def test_what_only_resembles_a_doubt_is_read(tf, tmp_path, content, first):
    same(convert(tf, tmp_path, content)[0][:1], [first])


@pytest.mark.parametrize(
    ("name", "content", "options", "first"),
    [
        ("t", "1,5;2,5\n", ["--no-header", "--decimal=,"], {"column_1": [1.5], "column_2": [2.5]}),
        ("t", "# x,y\n1,2\n", ["--no-header"], {"column_1": [1], "column_2": [2]}),
        ("t", "# x,y\n1,2\n", ["--header-line=1"], {"# x": [1], "y": [2]}),
        ("t.tsv", "a\t1,2,3\n", ["--no-header"], {"column_1": [b"a"], "column_2": [b"1,2,3"]}),
        ("t.tsv", "text\nhi, you\nbye, you\n", [], {"text": [b"hi, you"]}),
        ("t.txt", "# note\n1 2\n3 4\n", ["--no-header"], {"column_1": [1], "column_2": [2]}),
        ("t.txt", "name age\nann 30\n", ["--delimiter", " "], {"name": [b"ann"], "age": [30]}),
        ("t", "x\ng\tu\nh\tv\n", ["--header-line=1"], {"column_1": [b"g"], "x": [b"u"]}),
        ("t.txt", "word\ncat\n", ["--header-line=1"], {"word": [b"cat"]}),
        ("t", "Report\nv\n1\n2\n", ["--header-line=2"], {"v": [1]}),
        ("t", "chrom\nX\n1\n2\n", ["--header-line=1"], {"chrom": [b"X"]}),
        ("t", "k;x\n1;8,50\n2;5\n", ["--decimal=,"], {"k": [1], "x": [8.5]}),
        ("t", "k;x\n1;8,50\n2;5\n", ["--type=x=bytes"], {"k": [1], "x": [b"8,50"]}),
        ("t", "x\n1,5\n2,25\n", ["--decimal=,"], {"x": [1.5]}),
        ("t", 'id\tcode\n1\t"if x:\n\ty"\n', ["--quotes"], {"id": [1], "code": [b"if x:\n\ty"]}),
    ],
)  # fmt: skip
def test_an_option_or_the_suffix_settles_a_doubt(tf, tmp_path, name, content, options, first):
    (tmp_path / name).write_text(content)
    same(convert(tf, tmp_path, tmp_path / name, *options)[0][:1], [first])


@pytest.mark.parametrize(("usual", "last"), [("5", "8,20"), ("8,20", "5"), ("3,4", "8,20")])
def test_the_last_row_can_show_that_commas_may_be_lists(tmp_path, usual, last):
    content = "k;labels\n" + f"a;{usual}\n" * 50_000 + f"a;{last}\n"
    assert '"8,20" in column "labels" may be a list' in refusal(tmp_path, content)


@pytest.mark.parametrize("text", ["cat\ndog\n", "Hello, world\nGoodbye, moon\n"])
def test_a_text_file_is_no_table_unless_it_has_columns(tmp_path, text):
    (tmp_path / "corpus.txt").write_text(text)
    assert "not a table" in refusal(tmp_path, tmp_path / "corpus.txt")


@pytest.mark.parametrize("index", [False, True])
def test_pandas_spaces_are_a_question_whatever_the_suffix(tf, tmp_path, index):
    path = tmp_path / "t.csv"
    pd.DataFrame({"name": ["bob", "al"], "age": [31, 42]}).to_csv(path, sep=" ", index=index)
    assert "--delimiter" in refusal(tmp_path, path)
    found, _ = convert(tf, tmp_path, path, "--delimiter", " ")
    assert [row["name"] + row["age"] for row in found] == [[b"bob", 31], [b"al", 42]]


@pytest.mark.parametrize("size", [2, 20000])
@pytest.mark.parametrize(("delimiter", "footer"), [(" ", "end"), (" ", "the end"), (",", "end")])
def test_savetxts_footer_is_a_bad_row(tf, tmp_path, size, delimiter, footer):
    path = tmp_path / "t.txt"
    values = np.arange(size * 2).reshape(-1, 2) / 4
    np.savetxt(path, values, delimiter=delimiter, header=f"x{delimiter}y", footer=footer)
    assert "--skip-bad-rows" in refusal(tmp_path, path)
    found, _ = convert(tf, tmp_path, path, "--skip-bad-rows")
    assert [row["x"] + row["y"] for row in found] == np.loadtxt(path, delimiter=delimiter).tolist()


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize("gap", [1, 150000])
def test_an_empty_line_in_one_column_is_missing_as_in_polars(tmp_path, line_end, gap):
    path = tmp_path / "t.csv"
    column = [1, *[None] * gap, 3, None, 4]
    text = pl.DataFrame({"y": column}).write_csv(line_terminator=line_end)
    path.write_text(text + line_end * gap, newline="")
    found = tfkeep("records", "convert", path, "-o", "-", "--format=jsonl").stdout
    assert [json.loads(line).get("y") for line in found.splitlines()] == column


def test_a_double_spaced_column_has_no_missing_values(tf, tmp_path):
    assert convert(tf, tmp_path, "y\r\r\n1\r\r\n2\r\r\n")[0] == [{"y": [1]}, {"y": [2]}]


def test_backslash_escapes_are_read_as_pythons_csv_writes_them(tf, tmp_path):
    rng = random.Random(0)
    texts = ["x" + "".join(rng.choices('a,"\\\n', k=rng.randrange(40))) for _ in range(500)]
    content = io.StringIO()
    writer = csv.writer(content, escapechar="\\", doublequote=False, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows([("id", "text"), *enumerate(texts)])
    found, _ = convert(tf, tmp_path, content.getvalue(), "--backslash-escapes")
    assert found == [{"id": [n], "text": [text.encode()]} for n, text in enumerate(texts)]


@pytest.mark.parametrize("row", [{"a": 1.5}, {"a": 1.5, "b": 2}])
def test_a_record_without_features_comes_back_from_csv(tmp_path, row):
    (tmp_path / "in.jsonl").write_text(f"{json.dumps(row)}\n{{}}\n")
    tfkeep("records", "convert", tmp_path / "in.jsonl", "-o", tmp_path / "t.csv")
    back = tfkeep("records", "convert", tmp_path / "t.csv", "-o", "-", "--format=jsonl").stdout
    assert list(map(json.loads, back.splitlines())) == [row, {}]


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
    (notice,) = convert(tf, tmp_path, "k,x\n1,about 3\n2,4\n3,5\n")[1]["notices"]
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


def test_words_beside_numbers_may_be_one_column(tf, tmp_path):
    (tmp_path / "t.txt").write_text("Product name\niPhone 12\nPixel 7\n")
    assert "--delimiter" in refusal(tmp_path, tmp_path / "t.txt")
    tfkeep("records", "convert", tmp_path / "t.txt", "--delimiter", ",", "-o", tmp_path / "out")
    assert rows(tf, tmp_path / "out")[0] == {"Product name": [b"iPhone 12"]}


SALES = pd.DataFrame({"g": list("aabb"), "v": [1.5, 2, 3, 4], "w": [1, 2, 3, 4]}).groupby("g")
PRICES = pd.DataFrame(
    [[184.5, 186], [183.5, 185]],
    pd.Index(["2024-01-02", "2024-01-03"], name="Date"),
    pd.MultiIndex.from_product([["Close", "High"], ["AAPL"]], names=["Price", "Ticker"]),
)


@pytest.mark.parametrize(
    ("content", "answer", "first"),
    [
        (
            "Report,Q1 export,\nname,city,age\nAl,Rome,3\n",
            "--header-line 2",
            {"name": "Al", "city": "Rome", "age": 3},
        ),
        (
            "Exported,yesterday\nregion,total\nN,5\nS,6\n",
            "--header-line 2",
            {"region": "N", "total": 5},
        ),
        ("Report\n2024-01-01\nv\n1\n2\n", "--header-line 3", {"v": 1}),
        (
            SALES.agg({"v": ["mean"], "w": ["sum"]}).to_csv(),
            "--header-rows 3",
            {"g": "a", "v": 1.75, "w": 3},
        ),
        (
            SALES.agg({"v": ["mean", "sum"]}).to_csv(),
            "--header-rows 3",
            {"g": "a", "v/mean": 1.75, "v/sum": 3.5},
        ),
        (PRICES.to_csv(), "--header-rows 3", {"Date": "2024-01-02", "Close": 184.5, "High": 186}),
        ("Name,Weight\n,kg\nA,1.5\nB,2.5\n", "--header-rows 2", {"Name": "A", "Weight": 1.5}),
        ("n,w\n,kg\n1,1.5\n2,2.5\n", "--header-rows 2", {"n": 1, "w": 1.5}),
        (
            "k,in,,out,\n,a,b,a,b\nx,1,2,3,4\n",
            "--header-rows 2",
            {"k": "x", "in/a": 1, "in/b": 2, "out/a": 3, "out/b": 4},
        ),
        ("k,x\na,few\nb,4\nc,5\n", "--header-line 1", {"k": "a", "x": "few"}),
    ],
)
def test_words_right_above_a_columns_numbers_are_a_question(tmp_path, content, answer, first):
    message = refusal(tmp_path, content)
    assert answer in message or f"or {answer[-1]} if it names the columns" in message
    convert_input = ["records", "convert", tmp_path / "input", "-o", "-", "--format=jsonl"]
    assert json.loads(tfkeep(*convert_input, *answer.split()).stdout.splitlines()[0]) == first


@pytest.mark.parametrize("options", [["0"], ["3"], ["2", "--no-header"]])
def test_a_header_has_some_of_the_tables_rows(tmp_path, options):
    assert "--header-rows" in refusal(tmp_path, "a,b\n1,2\n", "--header-rows", *options)


def test_a_comma_that_is_taken_for_a_decimal_mark_is_pointed_out(tf, tmp_path):
    content = "id;labels\n1;8,20\n2;3,15\n"
    (notice,) = convert(tf, tmp_path, content)[1]["notices"]
    assert 'decimal marks, as in "8,20"' in notice and "--type COLUMN=bytes" in notice
    found, report = convert(tf, tmp_path, content, "--type", "labels=bytes")
    assert (found[0]["labels"], report["notices"]) == ([b"8,20"], [])

"""The record files that tfkeep 0.2.0 wrote."""

import pytest
import tfkeep

from tests.support import TESTDATA

STORED = TESTDATA / "format-1" / "records"
# The rows that make_records.py gave it, in protobuf's text format.
RECORDS = [
    r"""context {
      feature { key: "id" value { int64_list { value: -1 } } }
      feature { key: "name" value { bytes_list { value: "é" } } }
      feature { key: "pair" value { float_list { value: [0.5, -1.25] } } }
      feature { key: "raw" value { bytes_list { value: "\000\377" } } } }""",
    """context {
      feature { key: "id" value { int64_list { value: 1099511627776 } } }
      feature { key: "pair" value { float_list { value: inf } } }
      feature { key: "raw" value { bytes_list {} } } }""",
    """context {
      feature { key: "id" value { int64_list { value: 2 } } }
      feature { key: "odd" value {} } }
    feature_lists { feature_list { key: "steps" value {
      feature { int64_list { value: 1 } } feature { int64_list { value: [2, 3] } } } } }""",
]


def assert_right(tf, payloads):
    from google.protobuf import text_format

    message = tf.train.SequenceExample
    expected = [text_format.Parse(text, message()) for text in RECORDS]
    assert [message.FromString(payload) for payload in payloads] == expected


@pytest.mark.parametrize(
    "name", ["plain.tfrecord", "packed.tfrecord.gz", "packed.tfrecord.zz", "set.tfrecord"]
)
def test_records_still_open(tf, name):
    assert_right(tf, tfkeep.read_records(STORED / name))


def test_an_index_still_opens(tf):
    assert_right(tf, tfkeep.IndexedRecords(STORED / "plain.tfrecord", STORED / "plain.idx"))


def test_tagged_json_still_converts(tf, tmp_path):
    tfkeep.convert_records(STORED / "tagged.jsonl", tmp_path / "back")
    assert_right(tf, tfkeep.read_records(tmp_path / "back"))

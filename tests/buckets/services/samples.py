"""Small files that TensorFlow wrote, and the verbs that read them."""

from tests.support import TESTDATA

RECORDS = TESTDATA / "records/examples.tfrecord"
RECORD_COUNT = 3
CHECKPOINT = TESTDATA / "checkpoints/plain"
LOG = TESTDATA / "events/version-2/events.out.tfevents.1"
FILES = [RECORDS, LOG, *CHECKPOINT.parent.glob("plain.*")]

# One for each way in which a name is looked up.
READERS = [
    (["ckpt", "stats"], CHECKPOINT),
    (["records", "show"], RECORDS),
    (["events", "export"], LOG),
    (["info"], CHECKPOINT),
]

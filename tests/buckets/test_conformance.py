"""The suite that every store must pass, tests/storage/store_test.cc, on each server."""

import json
import os
import re
import subprocess

from tests.support import BIN, ROOT


def test_the_server_passes_what_a_disk_passes(bucket, tmp_path):
    report = tmp_path / "report.json"
    # moto checks a condition and then writes, without a lock, so two that race can both win.
    bucket.proxy.one_at_a_time = bucket.kind == "moto"
    result = subprocess.run(
        [BIN / "storage_tests", "--gtest_filter=*EveryStore*", f"--gtest_output=json:{report}"],
        env=os.environ | bucket.environment | {"TFKEEP_TEST_BUCKET": bucket.url},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert result.returncode == 0, result.stdout + result.stderr

    (suite,) = json.loads(report.read_text())["testsuites"]
    source = (ROOT / "tests/storage/store_test.cc").read_text()
    assert {test["name"] for test in suite["testsuite"] if test["result"] == "COMPLETED"} == {
        f"{name}/{bucket.scheme}" for name in re.findall(r"TEST_P\(EveryStore, (\w+)", source)
    }
    assert bucket.proxy.log
    assert bucket.keys() == bucket.pending_uploads() == []

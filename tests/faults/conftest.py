import os
import shutil
from collections import defaultdict
from pathlib import Path

import pytest

from tests.faults.scene import Scene, snapshot

# scripts/sanitize gives each test only every Nth of its rows.
ROW_STRIDE = int(os.environ.get("TFKEEP_ROW_STRIDE", "1"))


def pytest_collection_modifyitems(config, items):
    """Each test starts at another row, so that every verb still meets several kinds of fault."""
    cases = defaultdict(list)
    for item in items:
        has_rows = item.path.parent == Path(__file__).parent and "row" in item.fixturenames
        if has_rows or item.get_closest_marker("rows"):
            cases[item.function].append(item)
    left_out = {
        case
        for start, of_a_test in enumerate(cases.values())
        for number, case in enumerate(of_a_test, start)
        if number % ROW_STRIDE
    }
    config.hook.pytest_deselected(items=list(left_out))
    items[:] = [item for item in items if item not in left_out]


@pytest.fixture
def scene(inputs, tmp_path):
    """A folder with the inputs `old` and `new`, which the test must leave as they were."""
    root = shutil.copytree(inputs, tmp_path / "scene")
    yield Scene(root)
    for name in ("old", "new"):
        assert snapshot(root, name) == snapshot(inputs, name)
    assert {path.name for path in root.iterdir()} <= {"old", "new", "out"}
    shutil.rmtree(root)  # Quick while its files have not reached the disk.

import shutil

import pytest

from tests.faults.inputs import make_inputs
from tests.faults.scene import Scene, snapshot


@pytest.fixture(scope="session")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    make_inputs(folder / "old", 0, rows=5)
    make_inputs(folder / "new", 1)
    return folder


@pytest.fixture
def scene(inputs, tmp_path):
    """A folder with the inputs `old` and `new`, which the test must leave as they were."""
    root = shutil.copytree(inputs, tmp_path / "scene")
    yield Scene(root)
    for name in ("old", "new"):
        assert snapshot(root, name) == snapshot(inputs, name)
    assert {path.name for path in root.iterdir()} <= {"old", "new", "out"}
    shutil.rmtree(root)  # Quick while its files have not reached the disk.

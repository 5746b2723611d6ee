"""The linker takes two types of one name for the same, which corrupts memory without a warning."""

import re
from collections import defaultdict

from tests.support import ROOT

AREAS = [
    "base",
    "storage",
    "checkpoints",
    "info",
    "formats",
    "kernels",
    "tensor_bundle",
    "records",
    "events",
    "train",
    "cli",
    "python",
]
DEFINITION = r"(?:class|struct|enum class) (\w+)(?: final)? [:{]"


def types_in(source):
    """The qualified names of the types that it defines outside any class or unnamed namespace."""
    scopes = []
    for line in source.read_text().splitlines():
        if opened := re.fullmatch(r"namespace ?([\w:]*) \{.*", line):
            scopes.append(opened[1])
        elif line.startswith("}  // namespace"):
            scopes.pop()
        elif all(scopes) and (defined := re.match(DEFINITION, line)):
            yield "::".join([*scopes, defined[1]])


def test_no_two_types_have_one_name():
    places = defaultdict(set)
    for area in AREAS:
        for source in [*(ROOT / area).rglob("*.h"), *(ROOT / area).rglob("*.cc")]:
            for name in types_in(source):
                places[name].add(str(source.relative_to(ROOT)))
    assert places["tfkeep::Checkpoint"] == {"tensor_bundle/include/tfkeep/checkpoint.h"}
    assert {name: files for name, files in places.items() if len(files) > 1} == {}

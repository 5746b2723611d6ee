"""The rules of docs/architecture.md that no compiler checks."""

import re
import subprocess
from collections import Counter, defaultdict
from pathlib import Path

import pytest

from tests.support import ROOT

# Each includes only those before it.
AREAS = [
    "base",
    "storage",
    "formats",
    "kernels",
    "tensor_bundle",
    "checkpoints",
    "records",
    "events",
    "train",
    "info",
    "cli",
    "python",
]
TYPE = r"(?:class|struct|enum class) (\w+)(?: final)?( [:{]|;)"

LISTED = subprocess.check_output(
    ["git", "ls-files", "--cached", "--others", "--exclude-standard"], cwd=ROOT, text=True
)
FILES = [Path(name) for name in LISTED.splitlines() if (ROOT / name).is_file()]
SOURCES = {
    path: (ROOT / path).read_text()
    for path in FILES
    if path.parts[0] in AREAS and path.suffix in (".h", ".cc", ".cu", ".cuh")
}
PUBLIC = {path: text for path, text in SOURCES.items() if "include" in path.parts}


def types_in(text):
    """(scope, name, is defined) of each type outside any class or unnamed namespace."""
    scopes = []
    for line in text.splitlines():
        if opened := re.fullmatch(r"namespace ?((?:[\w:]|inline )*) \{.*", line):
            scopes.append(opened[1].replace("inline ", ""))
        elif line.startswith("}  // namespace"):
            scopes.pop()
        elif all(scopes) and (found := re.match(TYPE, line)):
            yield "::".join(scopes), found[1], found[2] != ";"


def test_no_folder_holds_more_than_25_files():
    counts = Counter(path.parent for path in FILES if path.parts[0] != "testdata")
    assert {folder: count for folder, count in counts.items() if count > 25} == {}


def test_an_area_includes_only_those_before_it():
    homes = {f"<tfkeep/{path.name}>": path.parts[0] for path in PUBLIC}
    upward = [
        (path, header)
        for path, text in SOURCES.items()
        for header in re.findall(r"#include (\S+)", text)
        if homes.get(header, header[1:].split("/")[0]) in AREAS[AREAS.index(path.parts[0]) + 1 :]
    ]
    assert homes["<tfkeep/error.h>"] == "base" and upward == []


def test_private_types_are_in_their_area_and_no_two_have_one_name():
    """The linker takes two types of one name for the same, and silently corrupts memory."""
    places = defaultdict(set)
    for path, text in SOURCES.items():
        for scope, name, is_defined in types_in(text):
            if is_defined and scope:
                places[scope, name].add(path)
                assert path in PUBLIC or scope.split("::")[1:2] == [path.parts[0]], (path, name)
    assert ("tfkeep::storage", "Store") in places
    assert {name: paths for name, paths in places.items() if len(paths) > 1} == {}


def test_no_public_header_names_a_private_type():
    types = [each for text in PUBLIC.values() for each in types_in(text) if each[0] == "tfkeep"]
    defined = {name for _, name, is_defined in types if is_defined}
    assert "Checkpoint" in defined and {name for _, name, _ in types} <= defined
    private = rf'#include "|namespace ({"|".join(AREAS)})\b|\b({"|".join(AREAS)})::'
    assert [path for path, text in PUBLIC.items() if re.search(private, text)] == []


@pytest.mark.parametrize(
    ("pattern", "allowed"),
    [
        # Only the store picks the local one.
        (r'#include "storage/local/', ["storage/store.cc"]),
        (r"#include <(dirent|sys/(file|stat|statfs|xattr))\.h>|<fstream>|\binode\b", []),
        (
            r"(?<![\w.>:])(::|std::|std::filesystem::)?(renameat2?|unlink|flock|lstat"
            r"|create_(director(y|ies)|hard_link|symlink)|equivalent|relative"
            r"|is_(directory|regular_file|symlink)|(recursive_)?directory_iterator|exists"
            r"|weakly_canonical|file_size|last_write_time|fopen)\("
            r"|(std|filesystem)::(rename|remove|remove_all)\(|(?<!\w)::link\(",
            # The module shares no store with the program.
            ["storage/services/settings.cc", "storage/services/web.cc"],
        ),
    ],
)
def test_only_the_local_store_touches_the_disk(pattern, allowed):
    found = {str(path) for path, text in SOURCES.items() if re.search(pattern, text)}
    assert any(path.startswith("storage/local/") for path in found)
    assert {path for path in found if not path.startswith("storage/local/")} <= set(allowed)

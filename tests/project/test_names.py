"""A class's name says which class it is, wherever it is read."""

import ast
from collections import defaultdict
from pathlib import Path

import arena

PACKAGE = Path(arena.__file__).parent


def test_no_two_classes_share_a_name():
    files = defaultdict(list)
    for file in sorted(PACKAGE.rglob("*.py")):
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.ClassDef):
                files[node.name.lstrip("_")].append(str(file.relative_to(PACKAGE)))
    assert "Leaderboard" in files
    assert {name: places for name, places in files.items() if len(places) > 1} == {}

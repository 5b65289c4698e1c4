"""The keys of every command's JSON, the columns of exports, and the attributes of results."""

import dataclasses
import json
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

import arena
from tests.release.pins import check

LINES = {
    "demo": "demo --judge {one} --max-side 32",
    "run": "run set --judge {one}",
    "dry run": "run set --judge {one} --dry-run",
    "leaderboard": "leaderboard --by kind --matrix --head-to-head good poor --anchor fair",
    "control": "leaderboard texts.csv --control length",
    "human": "leaderboard --human votes.csv",
    "compare": "compare arena.duckdb s.csv#noise --by kind",
    "best": "best set/outputs/good/p0.png set/outputs/poor/p1.png --prompt sun --judge {one}",
    "best of a folder": "best set --judge {one}",
    "audit": "audit set --judge {one} --pointwise --votes 2",
    "mesh": "mesh people --judge {one} --by kind",
    "mesh of given bodies": "mesh people --bodies bodies",
    "probe": "probe grasp --judge {one} --frames 1",
    "import": "import genarena/arena --db imported.duckdb",
}
FAILING = {
    "baseline": ("leaderboard --baseline good", 4),
    "failed run": ("run long.csv --judge {one}", 3),
    "status": ("status", 0),
}


def paths(value, path=""):
    """Every key or attribute that leads into `value`, and the type that it ends in."""
    if isinstance(value, Mapping):
        children = {f"{path}[{key}]": item for key, item in value.items()}.items()
    elif dataclasses.is_dataclass(value) or hasattr(value, "_fields"):
        names = [name for name in dir(value) if name[0] != "_"]
        children = [(f"{path}.{name}", getattr(value, name)) for name in names]
    elif isinstance(value, list | tuple):
        children = [(f"{path}[]", item) for item in value]
    elif isinstance(value, bool | str):
        return {f"{path}: {type(value).__name__}"}
    else:
        return {f"{path}: number"} if isinstance(value, int | float) else {path}
    return {path}.union(*(paths(item, place) for place, item in children))


def described(value):
    """A key that was null may gain a value, and a method may be called anything."""
    found = paths(value)
    return dict.fromkeys(sorted(found | {path.rpartition(": ")[0] for path in found}), 1)


def test_json_keys(old, command, servers):
    found = {}
    for name, (line, code) in ({name: (line, 0) for name, line in LINES.items()} | FAILING).items():
        printed = command(f"{line} --json".format(one=servers[0].url), code)
        found[name] = described(json.loads(printed))
    for table in ("battles", "verdicts", "failures"):
        command(f"export --table {table} --out {table}.csv")
        found[f"export {table}"] = dict.fromkeys(pd.read_csv(f"{table}.csv"), 1)
    command("export --sample 1 --out sheet.csv")
    found["export sheet"] = dict.fromkeys(pd.read_csv("sheet.csv"), 1)
    check("json", found)


def test_attributes_of_results(old, command, servers):
    candidates = sorted(Path("set/outputs/good").iterdir())[:3]
    board = arena.leaderboard(by="kind")
    results = {
        "leaderboard": board,
        "control": arena.leaderboard("texts.csv", control="length"),
        "human": arena.leaderboard(human="votes.csv"),
        "head to head": board.head_to_head("good", "poor"),
        "compare": arena.compare("arena.duckdb", "s.csv#noise"),
        "best": arena.best_of("sun", candidates, judge=servers[0].url),
    }
    found = {name: described(result) for name, result in results.items()}
    for name in ("leaderboard", "compare", "best"):
        found[f"{name} to_dict"] = described(results[name].to_dict())
        found[f"{name} to_pandas"] = dict.fromkeys(results[name].to_pandas(), 1)
    check("results", found)

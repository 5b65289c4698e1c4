"""A database that the release wrote: it opens whole, and nothing in it is paid for again."""

import json
from pathlib import Path

import pytest

import arena
from tests.release.pins import check

# What made `old.tar.xz`, in this order, with `run people --judge mesh:anatomy` second. Then a
# person voted twice in the viewer and undid one.
COMMANDS = {
    "mesh": "mesh people --judge {one}",
    "grasp": "run answers.csv --judge grasp",
    "scores": "run set --judge scores:s.csv#clip",
    "embedded": "run people --judge local",
    "panel": "run set --judge {one} --judge {other} --panel --max-side 32 --schedule ring",
    "pointwise panel": "run set --judge {one} --judge {other} --panel --protocol pointwise",
    "pointwise": "run set --judge {one} --protocol pointwise --max-side 48",
    "reasoned": "run set --judge {other} --protocol reasoned --votes 2 --budget 40",
    "best": "best set/outputs/good/p0.png set/outputs/poor/p1.png --prompt sun --judge {one} "
    "--db arena.duckdb",
    "audit": "audit set --judge {one} --rubric anatomy",
    "pairwise": "run set --judge {one}",
}


def ratings(board):
    return {row["model"]: round(row["rating"], 2) for row in board["models"]}


def test_every_command_repeats_with_no_call(old, command, servers):
    one, other = servers
    for name, line in COMMANDS.items():
        result = json.loads(command(f"{line} --json".format(one=one.url, other=other.url)))
        assert (one.count, other.count, result.get("calls", 0)) == (0, 0, 0), name
        assert not result.get("failures"), name


def test_another_schedule_uses_the_stored_verdicts(old, command, servers):
    """A repeated run need not look a verdict up. This one must find each of them."""
    one, other = servers
    for name in ("embedded", "pointwise panel", "pointwise", "pairwise"):
        line = f"{COMMANDS[name]} --schedule round-robin --json"
        result = json.loads(command(line.format(one=one.url, other=other.url)))
        assert (one.count, other.count, result["calls"]) == (0, 0, 0), name


@pytest.mark.parametrize("upgraded", [False, True])
def test_it_opens_whole(old, command, servers, upgraded):
    if upgraded:
        command(COMMANDS["pairwise"].format(one=servers[0].url))
    status = json.loads(command("status --json"))
    counts = ("judge", "verdicts", "prompt_tokens", "completion_tokens", "models", "prompts")
    found = {"votes": status["human_votes"]}
    for judge in status["judges"]:
        found[judge["fingerprint"]] = {name: judge[name] for name in counts}
        if judge["source"]:
            board = arena.leaderboard(old, judge=judge["fingerprint"]).to_dict()
            found[judge["fingerprint"]] |= {"battles": board["battles"], "ratings": ratings(board)}
    command("export --table votes --out votes.jsonl")
    found["vote"] = json.loads(Path("votes.jsonl").read_text())
    found["mesh"] = ratings(arena.leaderboard(f"{old}#anatomy").to_dict())
    check("database", found)


def test_rankings_by_the_open_front_end_say_not_to_rely_on_them(old):
    for board in (
        arena.leaderboard(old, judge="mesh:anatomy"),
        arena.leaderboard(f"{old}#anatomy"),
    ):
        (found,) = [f for f in board.to_dict()["findings"] if f["kind"] == "unproven_judge"]
        assert found["undermines"] and "added limbs" in found["message"]

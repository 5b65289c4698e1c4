"""Actors on a real two-node Ray cluster."""

import asyncio
import socket
import subprocess
import sys
from contextlib import closing

import pytest

from arena.core.errors import InputError, JudgeError, VerdictError
from arena.core.tasks import wait_for
from arena.jobs import run as engine
from arena.judges.backends.actors import ActorPool
from arena.judges.backends.actors.cluster import _slots
from arena.judges.loading import load_judge
from arena.judges.spec import JudgeSpec
from tests.fakes import write_outputs
from tests.ray_cluster import Probe, two_nodes
from tests.tiny_models import write_rubric
from tests.train.pictures import write_set


def node(name, alive=True, **resources):
    return {"NodeID": name, "NodeManagerAddress": name, "Alive": alive, "Resources": resources}


def test_one_actor_for_each_gpu_or_else_each_node():
    nodes = [node("head", CPU=2), node("big", CPU=16, GPU=2), node("dead", False, CPU=1, GPU=1)]

    def shares(use_gpus, cores=None):
        slots = _slots(nodes, use_gpus, cores)
        return [(slot.node, slot.cpus, slot.gpus) for slot in slots]

    assert shares(True) == [("big", 8, 1), ("big", 8, 1)]
    assert shares(False) == [("head", 2, 0), ("big", 16, 0)]
    assert shares(False, 6) == [("head", 2, 0), ("big", 6, 0), ("big", 6, 0)]
    with pytest.raises(JudgeError, match="Add a worker node"):
        _slots([node("head")], True, None)


def test_a_bad_or_dead_address_is_named():
    pytest.importorskip("ray")
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))  # Bound and not listening, so that it refuses.
        dead = f"127.0.0.1:{ours.getsockname()[1]}"
        for address, kind, message in (
            ("no-port", InputError, "Use HOST:PORT"),
            (dead, JudgeError, f"Cannot join the Ray cluster at {dead}"),
        ):
            with closing(ActorPool(address, Probe, ())) as pool, pytest.raises(kind, match=message):
                wait_for(pool.call("where"))


@pytest.fixture(scope="module")
def cluster():
    pytest.importorskip("ray")
    with two_nodes() as nodes:
        yield nodes


@pytest.fixture
def pool(cluster):
    with closing(ActorPool(cluster.address, Probe, ())) as made:
        yield made


def together(calls):
    async def gathered():
        return await asyncio.gather(*calls)

    return wait_for(gathered())


@pytest.mark.real
def test_both_nodes_work_and_a_prompt_keeps_to_one(pool, tmp_path):
    met = together(pool.call("meet", tmp_path, 2, affinity=key) for key in "ab")
    assert len(set(met)) == 2
    assert together(pool.call("where", affinity=key) for key in "ab" * 5) == met * 5

    with pytest.raises(VerdictError, match="no verdict"):
        wait_for(pool.call("fail", VerdictError("no verdict")))
    with pytest.raises(JudgeError, match="A Ray actor failed: a bug"):
        wait_for(pool.call("fail", ValueError("a bug")))


DEATHS = """
import pathlib, sys
from arena.core.tasks import wait_for
from arena.core.errors import VerdictError
from arena.judges.backends.actors import ActorPool
from tests.ray_cluster import Probe

pool = ActorPool(sys.argv[1], Probe, ())
try:
    wait_for(pool.call("die"))
except VerdictError as error:
    print(str(error).partition(":")[0])
print(wait_for(pool.call("die_once", pathlib.Path(sys.argv[2]))))
pool.close()
"""


@pytest.mark.real
def test_a_call_outlives_its_actor_unless_it_kills_every_one(cluster, tmp_path):
    """In a process of its own, to see that Ray's reports of the deaths stay off stdout."""
    command = [sys.executable, "-c", DEATHS, cluster.address, tmp_path / "died"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.stdout == "3 Ray actors died on this call\nsurvived\n", done.stderr


@pytest.mark.real
@pytest.mark.parametrize("kind", ["clip", "python"])
def test_scorers_give_the_ratings_of_one_process(cluster, tiny, tmp_path, kind):
    outputs = write_set(tmp_path / "set", 12)
    (tmp_path / "own.py").write_text("def score(text, image): return image.getpixel((0, 0))[0]")
    name = f"clip:{tiny('clip')}" if kind == "clip" else f"python:{tmp_path / 'own.py'}:score"
    ratings = []
    for db, options in (("ray.duckdb", {"ray": cluster.address}), ("alone.duckdb", {})):
        with load_judge(name, **options) as judge:
            board = engine.run(outputs, judge=judge, schedule="round-robin", db=tmp_path / db)
        assert (board.calls, board.failed) == (36, 0)
        ratings.append({row.model: row.rating for row in board.models})
    assert ratings[0] == pytest.approx(ratings[1], abs=0.01)


# Last, since it leaves the cluster with one node.
@pytest.mark.real
def test_ratings_equal_one_process_although_a_node_dies(cluster, tiny, tmp_path, caplog):
    outputs = write_outputs(tmp_path / "set", ("a", "b", "c", "d"), prompts=30)
    rubric, killed = str(write_rubric(tmp_path)), []

    def run(db, progress=None, **options):
        spec = JudgeSpec((f"local:{tiny()}",), rubric=rubric, **options)
        rules = {"schedule": "round-robin", "db": tmp_path / db, "progress": progress}
        return engine.run(outputs, judge=spec, **rules)

    def kill_midway(done, total):
        if done >= 12 and not killed:
            killed.append(done)
            cluster.kill_worker_node()

    spread, alone = run("ray.duckdb", kill_midway, ray=cluster.address), run("alone.duckdb")
    assert "Lost a Ray actor" in caplog.text
    assert (spread.battles, spread.failed, spread.calls) == (180, 0, 360)
    assert [row.model for row in spread.models] == [row.model for row in alone.models]
    for ours, theirs in zip(spread.models, alone.models, strict=True):
        expected = pytest.approx((theirs.rating, theirs.low, theirs.high), abs=0.01)
        assert (ours.rating, ours.low, ours.high) == expected

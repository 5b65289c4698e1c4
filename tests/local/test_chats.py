"""`local:` as users reach it."""

import asyncio
import os
import shutil
import subprocess
import sys
import threading
import time
from contextlib import closing
from typing import get_args

import pytest

from arena.core.content import Task
from arena.core.errors import InputError
from arena.jobs import run as engine
from arena.judges.backends.actors.thread import ThreadActor, stop_if_cancelled
from arena.judges.backends.local.chat import LocalChat
from arena.judges.loading import load_judge
from arena.judges.spec import PROTOCOLS
from arena.judges.vlm import embedded
from arena.judges.vlm.chat import Question
from arena.judges.vlm.rubric import load_rubric
from tests.fakes import write_outputs
from tests.tiny_models import write_rubric


@pytest.mark.parametrize(
    ("protocol", "calls"), [("pairwise", 12), ("reasoned", 24), ("pointwise", 6)]
)
def test_a_run_and_a_free_rerun(tiny, tmp_path, protocol, calls):
    outputs = write_outputs(tmp_path / "set", prompts=2)
    options = {
        "judge": f"local:{tiny()}",
        "rubric": write_rubric(tmp_path),
        "protocol": protocol,
        "schedule": "round-robin",
        "db": tmp_path / "arena.duckdb",
    }
    first, second = engine.run(outputs, **options), engine.run(outputs, **options)
    assert (first.battles, first.failed, first.calls, second.calls) == (6, 0, calls, 0)
    assert len({row.rating for row in first.models}) == 3
    assert first.models == second.models


def test_new_weights_in_the_same_folder_are_a_new_judge(tiny, tmp_path):
    folder = shutil.copytree(tiny(), tmp_path / "model")

    def fingerprint(**options):
        with load_judge(f"local:{folder}", **options) as judge:
            return judge.fingerprint

    before = fingerprint()
    assert fingerprint(device="cpu") == fingerprint(ray="127.0.0.1:1") == before
    os.utime(folder / "model.safetensors", (1, 1))
    assert fingerprint() != before


def test_making_the_judge_imports_no_torch():
    code = (
        "import sys; from arena.judges.loading import load_judge; load_judge('local').close();"
        "sys.exit(bool({'torch', 'transformers', 'ray'} & set(sys.modules)))"
    )
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)


def test_a_missing_extra_prints_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with closing(LocalChat("any/model")) as chat, pytest.raises(InputError, match=r"\[local\]"):
        asyncio.run(chat.ask(Question(("?",))))


def test_an_unknown_device_is_refused_at_once():
    with pytest.raises(InputError, match="Use cpu, cuda"):
        LocalChat("any/model", device="gpu")


def test_cancelling_a_call_stops_it_and_leaves_the_actor_usable():
    started = threading.Event()

    class Model:
        def endless(self):
            started.set()
            while True:
                stop_if_cancelled()
                time.sleep(0.01)

        def short(self):
            return "done"

        def close(self):
            pass

    async def cancel_one(actor):
        endless = asyncio.create_task(actor.call("endless"))
        await asyncio.to_thread(started.wait)
        endless.cancel()
        return await asyncio.wait_for(actor.call("short"), 60)

    with closing(ThreadActor(Model, ())) as actor:
        assert asyncio.run(cancel_one(actor)) == "done"


@pytest.mark.parametrize("task", get_args(Task))
def test_the_embedded_judge_has_every_protocol_for_every_task(task):
    rubric, protocol = embedded.defaults(embedded.MODEL, task)
    assert set(load_rubric(rubric).forms) == set(PROTOCOLS)
    with load_judge("local") as judge:
        assert judge.for_task(task).name == f"{embedded.MODEL} ({rubric}, {protocol})"


def test_larger_models_keep_the_usual_rubrics():
    assert embedded.defaults("HuggingFaceTB/SmolVLM2-2.2B-Instruct", "image") is None

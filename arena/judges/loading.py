"""From what the user wrote to a judge."""

import logging
import math
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import fields, replace
from typing import Any

from arena.core.content import Task
from arena.core.errors import InputError
from arena.judges.adaptable import AnyTaskJudge, for_task
from arena.judges.panel import Panel
from arena.judges.protocol import BaseJudge, Judge
from arena.judges.spec import JudgeSpec
from arena.judges.vlm import embedded
from arena.judges.vlm.chat import Chat
from arena.judges.vlm.judge import vlm_judge
from arena.judges.vlm.rubric import PROTOCOLS, load_rubric

log = logging.getLogger(__name__)

_ANY_VLM = {"protocol", "rubric", "temperature", "max_side", "frames"}
# The options that each kind of judge reads.
_OPTIONS = {
    "server": _ANY_VLM | {"model", "concurrency", "timeout"},
    "vllm": _ANY_VLM | {"model", "concurrency", "timeout", "vllm_executable", "vllm_args"},
    "local": _ANY_VLM | {"model", "device", "ray"},
    "mesh": {"ray"},
    "scores": set(),
    "grasp": set(),
}
_ALL_OPTIONS = [f.name for f in fields(JudgeSpec) if any(f.name in o for o in _OPTIONS.values())]


def load_judge(
    judge: str | Sequence[str] | None = None,
    *,
    model: str | None = None,
    protocol: str | None = None,
    rubric: str | os.PathLike[str] | None = None,
    temperature: float | None = None,
    max_side: int | None = None,
    frames: int | None = None,
    concurrency: int | None = None,
    timeout: float | None = None,
    panel: bool = False,
    device: str | None = None,
    ray: str | None = None,
    vllm_executable: str | os.PathLike[str] | None = None,
    vllm_args: str | None = None,
) -> BaseJudge:
    """Make a judge to use many times. End it with `close()`, or use it in a `with` block.

    `judge` is a server's URL (several are replicas, or members if `panel` is set), `vllm:MODEL`,
    `local:MODEL`, `scores:FILE#COLUMN`, `mesh:anatomy`, `mesh:interaction` or `grasp`. With none,
    it is OPENAI_BASE_URL(S) if set, else the embedded model. The options are the command line's.
    Without `rubric`, one is picked from the content. Models and servers start at the first call.
    """
    spec = JudgeSpec(
        judges=judge_names(judge),
        model=model,
        protocol=protocol,
        rubric=None if rubric is None else os.fspath(rubric),
        temperature=temperature,
        max_side=max_side,
        frames=frames,
        concurrency=concurrency,
        timeout=timeout,
        panel=panel,
        device=device,
        ray=ray,
        vllm_executable=None if vllm_executable is None else os.fspath(vllm_executable),
        vllm_args=vllm_args,
    )
    return open_judge(spec)


@contextmanager
def using_judge(
    judge: Judge | JudgeSpec | str | Sequence[str] | None, task: Task
) -> Iterator[Judge]:
    """The judge with its rubric and fingerprint fixed for `task`. Closes only what it opened."""
    if isinstance(judge, Judge):
        yield for_task(judge, task)
        return
    spec = judge if isinstance(judge, JudgeSpec) else JudgeSpec(judges=judge_names(judge))
    with open_judge(spec) as opened:
        yield for_task(opened, task)


def open_chat(spec: JudgeSpec) -> Chat:
    """The model behind a VLM judge, for questions of one's own. The caller closes it."""
    spec = _checked(spec)
    kind, rest = _parse(spec.judges[0])
    if spec.panel or kind not in ("server", "vllm", "local"):
        raise InputError("This needs one VLM as its judge: a URL, vllm:MODEL or local:MODEL.")
    if kind == "server":
        from arena.judges.backends.server.client import ServerChat

        return ServerChat.connect(spec)
    if rest and spec.model not in (None, rest):
        raise InputError(f"{kind}:{rest} and --model {spec.model} name two models. Give one.")
    if kind == "vllm":
        from arena.judges.backends.server.launch import VllmChat

        return VllmChat(rest or spec.model, spec)
    from arena.judges.backends.local import local_chat

    return local_chat(rest or spec.model or embedded.MODEL, device=spec.device, ray=spec.ray)


def open_judge(spec: JudgeSpec) -> BaseJudge:
    """The judge for any task; `for_task` narrows it. The caller closes it."""
    spec = _checked(spec)
    if spec.panel:
        return _open_panel(spec)
    kind, rest = _parse(spec.judges[0])
    if kind == "scores":
        from arena.judges.scores import ScoresJudge

        return ScoresJudge(rest)
    if kind == "mesh":
        from arena.suites.mpie.judge import MeshJudge

        return MeshJudge(rest, spec)
    if kind == "grasp":
        from arena.suites.grasp.judge import GraspJudge

        return GraspJudge()
    return _open_vlm(spec)


def _open_vlm(spec: JudgeSpec) -> BaseJudge:
    rubric = None if spec.rubric is None else load_rubric(spec.rubric)
    with ExitStack() as on_error:
        chat = on_error.enter_context(closing(open_chat(spec)))
        judge = vlm_judge(chat, rubric, spec.protocol, spec) if rubric else AnyTaskJudge(chat, spec)
        on_error.pop_all()
    if chat.model == embedded.MODEL:
        log.warning(embedded.WARNING)
    return judge


def _open_panel(spec: JudgeSpec) -> Panel:
    with ExitStack() as on_error:
        members = []
        for name in spec.judges:
            kind, rest = _parse(name)
            unread: dict[str, Any] = dict.fromkeys(set(_ALL_OPTIONS) - _OPTIONS[kind])
            if kind != "server" and rest:
                unread["model"] = None
            member = open_judge(replace(spec, judges=(name,), panel=False, **unread))
            members.append(on_error.enter_context(member))
        if len({member.fingerprint for member in members}) < len(members):
            raise InputError("Two members of the panel are the same judge. Drop one, or --panel.")
        on_error.pop_all()
    return Panel(members)


def judge_names(judge: object) -> tuple[str, ...]:
    """What a caller passed as `judge`, in the form of `JudgeSpec.judges`."""
    names = () if judge is None else (judge,) if isinstance(judge, str) else judge
    if not isinstance(names, Sequence) or not all(isinstance(name, str) for name in names):
        raise InputError(
            f"A {type(judge).__name__} is not a judge. Give a URL, a name such as 'local', or an "
            "object with `fingerprint` and an async `compare(prompt, first, second)`."
        )
    return tuple(names)


def _parse(name: str) -> tuple[str, str]:
    """The kind of judge, and what follows its colon."""
    kind, _, rest = name.partition(":")
    if kind.lower() in ("http", "https"):
        return "server", rest
    if kind in ("vllm", "local") or (kind in ("scores", "mesh") and rest) or name == "grasp":
        return kind, rest
    shown = name.partition("?")[0].rpartition("@")[2]  # A mistyped URL may hold a key.
    raise InputError(
        f"{shown!r} is not a judge. Use a URL such as http://127.0.0.1:8000/v1, vllm:MODEL, "
        "local:MODEL, scores:FILE#COLUMN, mesh:anatomy, mesh:interaction or grasp."
    )


def _checked(spec: JudgeSpec) -> JudgeSpec:
    """With the default judge filled in, and every option known to be read by some judge."""
    default = os.environ.get("OPENAI_BASE_URLS") or os.environ.get("OPENAI_BASE_URL") or "local"
    lists = (re.split(r"\s*,\s*(?=https?://|$)", name.strip()) for name in spec.judges or [default])
    spec = replace(spec, judges=tuple(name for names in lists for name in names if name) or ("",))
    kinds = sorted({_parse(name)[0] for name in spec.judges})
    if spec.panel and len(spec.judges) < 2:
        raise InputError("A panel needs two judges or more. Repeat --judge, or drop --panel.")
    if not spec.panel and len(spec.judges) > 1 and kinds != ["server"]:
        raise InputError("Only URLs can be replicas of one judge. For several judges, add --panel.")
    for option in _ALL_OPTIONS:
        if getattr(spec, option) is not None and not any(option in _OPTIONS[k] for k in kinds):
            raise InputError(
                f"{_flag(option)} does not apply to a {' or '.join(kinds)} judge. Leave it out."
            )
    _check_values(spec)
    return spec


def _check_values(spec: JudgeSpec) -> None:
    if spec.protocol not in (None, *PROTOCOLS):
        raise InputError(f"{spec.protocol!r} is not a protocol. Use: {', '.join(PROTOCOLS)}.")
    for option in ("max_side", "frames", "concurrency"):
        value = getattr(spec, option)
        if value is not None and not (isinstance(value, int) and value > 0):
            raise InputError(f"{_flag(option)} is {value!r}. Give a whole number above 0.")
    if spec.timeout is not None and not 0 < spec.timeout < math.inf:
        raise InputError(f"--timeout is {spec.timeout}. Give a number of seconds above 0.")
    if spec.temperature is not None and not 0 <= spec.temperature <= 2:
        raise InputError(f"--temperature is {spec.temperature}. Give a number from 0 to 2.")


def _flag(option: str) -> str:
    return "--" + option.replace("_", "-")

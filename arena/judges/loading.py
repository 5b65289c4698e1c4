"""From what the user wrote to a judge."""

import inspect
import logging
import os
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import Any

from arena.core.errors import InputError
from arena.judges import registry
from arena.judges.interface import BaseJudge, adapt
from arena.judges.panel import Panel
from arena.judges.spec import OPTIONS, JudgeSpec, flag_of, names_in
from arena.judges.vlm import embedded
from arena.judges.vlm.chat import Chat
from arena.judges.vlm.judge import AnyTaskJudge, vlm_judge
from arena.judges.vlm.rubric import load_rubric

log = logging.getLogger(__name__)


def load_judge(judge: str | Sequence[str] | None = None, **options: Any) -> BaseJudge:
    """Make a judge to use many times. End it with `close()`, or use it in a `with` block.

    `judge` is what `--judge` takes. Several URLs are replicas, unless `panel` makes each judge a
    member of a panel. The options are the command line's: see `arena run --help`. Without
    `rubric`, one is picked from the content. Models and servers start at the first call.
    """
    return open_judge(JudgeSpec.of(judge, **options))


def _show_options(function: Any) -> None:
    """Put each option in the signature, for `help` and for completion in notebooks."""
    signature = inspect.signature(function)
    options = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=option.default)
        for name, option in OPTIONS.items()
    ]
    function.__signature__ = signature.replace(parameters=[signature.parameters["judge"], *options])


_show_options(load_judge)


def open_judge(spec: JudgeSpec) -> BaseJudge:
    """The judge for any task, which `for_task` narrows. The caller closes it."""
    spec = checked(spec)
    if spec.panel:
        return Panel(open_members(spec))
    kind, argument = registry.parse(spec.judges[0])
    if not kind.reads("vlm"):
        return adapt(kind.load()(argument, spec))
    rubric = None if spec.rubric is None else load_rubric(spec.rubric)
    with ExitStack() as on_error:
        chat = on_error.enter_context(closing(open_chat(spec)))
        judge = vlm_judge(chat, rubric, spec.protocol, spec) if rubric else AnyTaskJudge(chat, spec)
        on_error.pop_all()
    return judge


def open_chat(spec: JudgeSpec) -> Chat:
    """The model behind a VLM judge. The caller closes it."""
    spec = checked(spec)
    kind, model = registry.parse(spec.judges[0])
    if spec.panel or not kind.reads("vlm"):
        raise InputError("This needs one VLM as its judge: a URL, vllm:MODEL or local:MODEL.")
    if model and spec.model not in (None, model):
        raise InputError(f"{spec.judges[0]} and --model {spec.model} name two models. Give one.")
    chat: Chat = kind.load()(model or spec.model or "", spec)
    if chat.model == embedded.MODEL:
        log.warning(embedded.WARNING)
    return chat


def open_members(spec: JudgeSpec) -> list[BaseJudge]:
    """Each of `spec.judges` as a judge of its own, with those of the options that it reads."""
    with ExitStack() as on_error:
        members = [on_error.enter_context(open_judge(_member(spec, n))) for n in spec.judges]
        if len({member.fingerprint for member in members}) < len(members):
            raise InputError("Two members of the panel are the same judge. Drop one, or --panel.")
        on_error.pop_all()
    return members


def _member(spec: JudgeSpec, name: str) -> JudgeSpec:
    kind, argument = registry.parse(name)
    unread: dict[str, Any] = {o: None for o in spec.given() if not kind.reads(OPTIONS[o].group)}
    if argument:
        unread["model"] = None
    return replace(spec, judges=(name,), panel=False, **unread)


def checked(spec: JudgeSpec) -> JudgeSpec:
    """With the default judge filled in. Refuses an option that none of the judges reads."""
    default = os.environ.get("OPENAI_BASE_URLS") or os.environ.get("OPENAI_BASE_URL") or "local"
    spec = replace(spec, judges=spec.judges or names_in(default) or ("",))
    kinds = {registry.parse(name)[0] for name in spec.judges}
    if spec.panel and len(spec.judges) < 2:
        raise InputError("A panel needs two judges or more. Repeat --judge, or drop --panel.")
    if not spec.panel and len(spec.judges) > 1 and kinds != {registry.SERVER}:
        raise InputError("Only URLs can be replicas of one judge. For several judges, add --panel.")
    for option in spec.given():
        if not any(kind.reads(OPTIONS[option].group) for kind in kinds):
            names = " or ".join(sorted(kind.name for kind in kinds))
            raise InputError(f"{flag_of(option)} does not apply to a {names} judge. Leave it out.")
    return spec

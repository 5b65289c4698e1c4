"""From what the user wrote to a judge."""

import inspect
import logging
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import Any

from arena.core.errors import InputError
from arena.judges import keys, registry
from arena.judges.interface import BaseJudge, adapt
from arena.judges.panel import Panel
from arena.judges.spec import FLAGS, NEEDS, OPTIONS, JudgeSpec, flag_of, names_in
from arena.judges.vlm import embedded
from arena.judges.vlm.chat import Chat
from arena.judges.vlm.choosing import judge_of
from arena.judges.vlm.rubric import load_rubric

log = logging.getLogger(__name__)

_DEEPEST_FILE = 8


def load_judge(judge: object = None, **options: Any) -> BaseJudge:
    """Make a judge to use many times. End it with `close()`, or use it in a `with` block.

    `judge` is what `--judge` takes, or a function `score(prompt, image)`. Several URLs are
    replicas, unless `panel` makes each judge a member of a panel. The options are the command
    line's: see `arena run --help`. Without `rubric`, one is picked from the content. Models and
    servers start at the first call.
    """
    if names_in(judge) is not None:
        return open_judge(JudgeSpec.of(judge, **options))
    given = judge if isinstance(judge, Sequence) else [judge]
    own = [adapt(each) for each in given if names_in(each) is None]
    spec = JudgeSpec.of([each for each in given if names_in(each) is not None], **options)
    if spec.panel != (len(given) > 1):
        raise InputError("A panel is two judges or more, with panel=True.")
    spec = replace(spec, panel=False)
    _check_options(spec, kinds_of(spec))
    loaded = Panel([*open_members(spec), *own]) if len(given) > 1 else own[0]
    return _limited(loaded, spec)


def _show_options(function: Any) -> None:
    """Put each option in the signature, for `help` and for completion in notebooks."""
    signature = inspect.signature(function)
    options = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=option.default)
        for name, option in FLAGS.items()
    ]
    function.__signature__ = signature.replace(parameters=[signature.parameters["judge"], *options])


_show_options(load_judge)


def open_judge(spec: JudgeSpec) -> BaseJudge:
    """The judge for any task, which `for_task` narrows. The caller closes it."""
    spec = checked(spec)
    if spec.panel:
        return _limited(Panel(open_members(spec)), spec)
    kind, argument = registry.parse(spec.judges[0])
    if not kind.reads("vlm"):
        return _limited(adapt(kind.load()(argument, spec)), spec)
    rubrics = [load_rubric(name) for name in spec.rubrics]
    with ExitStack() as on_error:
        judge = judge_of(on_error.enter_context(closing(open_chat(spec))), rubrics, spec)
        on_error.pop_all()
    return _limited(judge, spec)


def open_chat(spec: JudgeSpec) -> Chat:
    """The model behind a VLM judge. The caller closes it."""
    spec = checked(spec)
    kind, model = registry.parse(spec.judges[0])
    if spec.panel or not kind.reads("vlm"):
        raise InputError(f"This needs one VLM as its judge. Name it with {registry.NAME_A_VLM}.")
    if model and spec.model not in (None, model):
        raise InputError(f"{spec.judges[0]} and --model {spec.model} name two models. Give one.")
    chat: Chat = kind.load()(model or spec.model or "", spec)
    if chat.model == embedded.MODEL:
        log.warning(embedded.WARNING)
    return chat


def open_members(spec: JudgeSpec) -> list[BaseJudge]:
    """Each of `spec.judges` as a judge of its own, with its key and the options that it reads."""
    urls = [name for name in spec.judges if registry.parse(name)[0] is registry.SERVER]
    if spec.key_env and spec.judges and kinds_of(spec) <= set(registry.HOSTED):
        raise InputError("In a panel each provider has its own key. Set key_env in a judge file.")
    dealt = keys.for_urls(urls, spec.key_env if urls else None)
    with ExitStack() as on_error:
        specs = [replace(_member(spec, name), keys=dealt.get(name)) for name in spec.judges]
        members = [on_error.enter_context(open_judge(each)) for each in specs]
        if len({member.fingerprint for member in members}) < len(members):
            raise InputError("Two members of the panel are the same judge. Drop one, or --panel.")
        on_error.pop_all()
    return members


def checked(spec: JudgeSpec) -> JudgeSpec:
    """With the default judge filled in, a judge file read, and the options checked."""
    if not spec.judges:
        urls = keys.default_urls()
        if not urls and (asked := [name for name in spec.given() if NEEDS[name] == "vlm"]):
            raise InputError(
                f"{flag_of(asked[0])} is for a VLM. Name one with {registry.NAME_A_VLM}."
            )
        spec = replace(spec, judges=urls or (registry.DEFAULT.name,))
    for _ in range(_DEEPEST_FILE):
        if len(spec.judges) > 1 or spec.panel or not _is_file(spec.judges[0]):
            break
        described = registry.FILE.load()(spec.judges[0], spec)
        spec = replace(described, **spec.given(), votes=spec.votes, db=spec.db)
    kinds = kinds_of(spec)
    if spec.panel and len(spec.judges) < 2:
        raise InputError("A panel needs two judges or more. Repeat --judge, or drop --panel.")
    only_urls = all(registry.parse(name)[0] is registry.SERVER for name in spec.judges)
    if not spec.panel and len(spec.judges) > 1 and not only_urls:
        raise InputError("Only URLs can be replicas of one judge. For several judges, add --panel.")
    _check_options(spec, kinds)
    return spec


def _is_file(name: str) -> bool:
    return registry.parse(name)[0] is registry.FILE


def kinds_of(spec: JudgeSpec, depth: int = 0) -> set[registry.Kind]:
    """The kinds of its judges, looking into judge files."""
    kinds = set()
    for name in spec.judges:
        if not _is_file(name):
            kinds.add(registry.parse(name)[0])
        elif depth < _DEEPEST_FILE:
            kinds |= kinds_of(registry.FILE.load()(name, spec), depth + 1)
        else:
            raise InputError(f"{name} names itself as a judge, or names a file that does.")
    return kinds


def _check_options(spec: JudgeSpec, kinds: set[registry.Kind]) -> None:
    if unread := unread_options(spec, kinds):
        names = " or ".join(sorted(kind.name for kind in kinds)) or "loaded"
        raise InputError(f"{flag_of(unread[0])} does not apply to a {names} judge. Leave it out.")


def unread_options(spec: JudgeSpec, kinds: set[registry.Kind]) -> list[str]:
    groups = {group for kind in kinds for group in kind.groups.split()}
    needs = {option: NEEDS[option].split() for option in spec.given()}
    return [option for option in needs if needs[option] and groups.isdisjoint(needs[option])]


def _member(spec: JudgeSpec, name: str) -> JudgeSpec:
    spec = replace(spec, judges=(name,), panel=False, max_cost=None)
    dropped = unread_options(spec, kinds_of(spec))
    if registry.parse(name)[1]:  # It names its own model.
        dropped.append("model")
    if _is_file(name) and checked(JudgeSpec((name,))).key_env:  # The panel's key is another's.
        dropped.append("key_env")
    if kinds_of(spec) & set(registry.HOSTED):
        dropped += ["key_env", "key_header", "headers"]
    defaults: dict[str, Any] = {option: OPTIONS[option].default for option in dropped}
    return replace(spec, **defaults)


def _limited(judge: BaseJudge, spec: JudgeSpec) -> BaseJudge:
    limits = [spec.max_cost, *(member.max_cost for member in judge.members)]
    judge.max_cost = min((limit for limit in limits if limit is not None), default=None)
    return judge

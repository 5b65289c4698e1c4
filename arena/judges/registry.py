"""The kinds of judge. Each is imported only when it is used."""

from collections.abc import Callable, Iterable
from pkgutil import resolve_name
from typing import Any, NamedTuple

from arena.core.errors import InputError
from arena.judges.providers import PROVIDERS
from arena.judges.spec import JudgeSpec

DEFAULT_HELP = "Without it: OPENAI_BASE_URL(S), else default, which judges images, edits and video."
NAME_A_VLM = (
    f"--judge URL (a server), --judge PROVIDER:MODEL ({', '.join(PROVIDERS)}), "
    "--judge vllm (on a GPU) or --judge local:MODEL"
)


class Kind(NamedTuple):
    """One kind of judge.

    usage: how `--judge` names it. Brackets mark an argument that may be left out.
    opener: a function, or `module:function` under `arena`, of the text after the colon and the
        spec. It returns a judge, or a `Chat` if the kind reads the group `vlm`.
    groups: the groups of options that it reads.
    listed: whether help and errors offer it.
    """

    usage: str
    opener: str | Callable[[str, JudgeSpec], Any]
    groups: str = ""
    listed: bool = True

    @property
    def name(self) -> str:
        return self.usage.partition(":")[0].rstrip("[")

    def reads(self, group: str) -> bool:
        return not group or group in self.groups.split()

    def load(self) -> Callable[[str, JudgeSpec], Any]:
        if callable(self.opener):
            return self.opener
        opener: Callable[[str, JudgeSpec], Any] = resolve_name(f"arena.{self.opener}")
        return opener


SERVER = Kind("URL", "judges.backends.server.client:ServerChat.connect", "vlm http url")
# Its opener gives a spec, which then takes the file's place.
FILE = Kind("FILE.toml", "judges.files:read_judge_file")
DEFAULT = Kind("default", "judges.scorers.default:DefaultJudge", "device ray")
HOSTED = tuple(
    Kind(f"{name}:MODEL", "judges.backends.server.client:ServerChat.hosted", "vlm http url")
    for name in PROVIDERS
)
KINDS = [
    SERVER,
    FILE,
    *HOSTED,
    Kind("vllm[:MODEL]", "judges.backends.server.launch:VllmChat", "vlm http launch"),
    Kind("local[:MODEL]", "judges.backends.local.chat:open_chat", "vlm device ray"),
    Kind("clip:MODEL", "judges.scorers.clip:ClipJudge", "device ray"),
    Kind("trained[:FILE]", "judges.scorers.trained:open_trained", "device ray"),
    Kind("python:FILE:NAME", "judges.scorers.python:python_judge", "ray python"),
    Kind("scores:FILE#COLUMN", "judges.scores:ScoresJudge"),
    DEFAULT,
]


def offer(kinds: Iterable[Kind]) -> None:
    """Add the suites' judges. Suites are a room above this one, so `import arena` hands them in."""
    KINDS.extend(kinds)


def usage() -> str:
    *others, last = (kind.usage for kind in KINDS if kind.listed)
    return f"{', '.join(others)} or {last}"


def parse(name: str) -> tuple[Kind, str]:
    """The kind of a judge, and what follows its colon."""
    prefix, _, argument = name.partition(":")
    if prefix.lower() in ("http", "https"):
        return SERVER, ""
    for kind in KINDS[2:]:
        if prefix == kind.name and ("[" in kind.usage or bool(argument) == (":" in kind.usage)):
            return kind, argument
    if name.lower().endswith(".toml"):
        return FILE, name
    if prefix in PROVIDERS:
        raise InputError(f"Name the model too, as in {prefix}:{PROVIDERS[prefix].example}.")
    shown = name.partition("?")[0].rpartition("@")[2]  # A mistyped URL may hold a key.
    raise InputError(
        f"{shown!r} is not a judge. Use {usage()}. A URL looks like http://127.0.0.1:8000/v1."
    )

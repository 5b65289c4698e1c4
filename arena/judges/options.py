"""`--judge` and the judge's options, as the group that every judging job takes."""

from typing import TYPE_CHECKING, Any

from arena.core.options import TEXT, Option, OptionGroup, several
from arena.judges import registry
from arena.judges.spec import FLAGS, JudgeSpec

if TYPE_CHECKING:
    from arena.judges.interface import Judge


def _described(judge: Any = None, **given: Any) -> "Judge | JudgeSpec":
    from arena.judges.runner import describe

    return describe(judge, **given)


_ABOUT = f"{registry.usage()}. Repeat a URL for replicas. {registry.DEFAULT_HELP}"
_OPTIONS = {"judge": Option("JUDGE", _ABOUT, several(TEXT)), **FLAGS}
JUDGE = OptionGroup("Judge options", _OPTIONS, _described)

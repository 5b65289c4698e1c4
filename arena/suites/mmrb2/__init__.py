"""MMRB2: its benchmark pairs and judgement files."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from arena.suites.suite import Suite

if TYPE_CHECKING:
    from arena.core.preferences import Opinion, Pair
    from arena.core.verdicts import Verdict


class Mmrb2(Suite):
    def read_pairs(self, path: Path) -> list[Pair] | None:
        from arena.suites.mmrb2.files import load_pairs

        return load_pairs(path)

    def read_verdicts(self, path: Path, read: Callable[[str], Verdict | None]) -> Opinion | None:
        from arena.suites.mmrb2.files import load_judgements

        return load_judgements(path, read)


SUITE = Mmrb2()

"""Which stored judge a judge is.

A judge's name and options do not say everything: a hub model moves to a new revision, a machine
computes in another precision, a scorer loads new weights. So its stored settings have two more
keys. `named` is the fingerprint of its name and options, and `build` is what was found behind them.
A fact that is unknown on either side contradicts nothing, so a judge that was stored without a
build keeps its fingerprint, and takes the first build that it is run with.
"""

import asyncio
import copy
import logging
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from arena.core.content import Dataset
from arena.core.hashing import digest_json
from arena.core.secrets import unsigned
from arena.judges import rescoring
from arena.judges.interface import BaseJudge
from arena.judges.panel import Composite
from arena.storage.judges import amend_judge, stored_judges

log = logging.getLogger(__name__)


def named(judge: BaseJudge) -> str:
    """The fingerprint of its name and options. A key among them is left out: keys change."""
    if isinstance(judge, Composite):
        return judge.of_members([_as(m, named(m), {}) for m in judge.members]).fingerprint
    if (body := judge.settings.get("extra_body")) == unsigned(body):
        return judge.fingerprint
    settings = {**judge.settings, "extra_body": unsigned(body)}
    if not settings["extra_body"]:
        del settings["extra_body"]
    return digest_json(settings)


def has_name_of(judge: BaseJudge, fingerprint: str, settings: Mapping[str, Any]) -> bool:
    """Whether a stored judge had this one's name and options, whatever its build."""
    return fingerprint == judge.fingerprint or settings.get("named", fingerprint) == named(judge)


@dataclass(frozen=True)
class Identities:
    """The judges of one database.

    shown: the job's outputs, of which a few may be scored again.
    dry: write nothing, and call no judge.
    witnessed: where no output of the job can be scored again, use those that were kept for this.
    """

    db: Path
    shown: Dataset | None
    dry: bool
    witnessed: bool

    async def settled(self, judge: BaseJudge) -> BaseJudge:
        """The judge, under the fingerprint that its verdicts have or will have in the database."""
        name = named(judge)
        if isinstance(judge, Composite):
            whole = judge.of_members([await self.settled(member) for member in judge.members])
            fingerprint = whole.fingerprint
            return whole if fingerprint == name else _as(whole, fingerprint, {"named": name})
        stored = await asyncio.to_thread(stored_judges, self.db)
        namesakes = {
            fingerprint: settings.get("build", {})
            for fingerprint, settings in stored.items()
            if has_name_of(judge, fingerprint, settings)
        }
        build: dict[str, Any] = await asyncio.to_thread(judge.build)
        for fingerprint in sorted(namesakes, key=lambda each: namesakes[each] != build):
            known = namesakes[fingerprint]
            if await self._is_same(judge, build, fingerprint, known):
                same = _built(judge, fingerprint, known | build)
                amended = {key: same.settings.get(key) for key in ("named", "build")}
                if not self.dry and any(
                    stored[fingerprint].get(k) != v for k, v in amended.items()
                ):
                    await asyncio.to_thread(amend_judge, self.db, fingerprint, amended)
                return same
        if namesakes:
            log.info(
                "%s has other weights or another precision now: it is a new judge.", judge.name
            )
            if judge.opaque:
                build["weights"] = len(namesakes) + 1
        return _built(judge, digest_json([name, build]) if build else name, build)

    async def _is_same(
        self, judge: BaseJudge, build: Mapping[str, Any], fingerprint: str, known: Mapping[str, Any]
    ) -> bool:
        if any(known.get(fact, value) != value for fact, value in build.items()):
            return False
        if self.dry or not judge.opaque:
            return True
        samples = await asyncio.to_thread(rescoring.stored, self.db, fingerprint, judge, self.shown)
        if not samples and self.witnessed:
            samples = await asyncio.to_thread(rescoring.witnesses, self.db, fingerprint)
        return await rescoring.agrees(judge, samples)


def _built(judge: BaseJudge, fingerprint: str, build: Mapping[str, Any]) -> BaseJudge:
    name = named(judge)
    if not build and fingerprint == name == judge.fingerprint:
        return judge
    return _as(judge, fingerprint, {"named": name, "build": build})


def _as(judge: BaseJudge, fingerprint: str, more: Mapping[str, Any]) -> BaseJudge:
    """A copy, since a loaded judge may serve several databases. It shares the model."""
    twin = copy.copy(judge)
    twin.stored_as, twin.settings = fingerprint, {**judge.settings, **more}
    return twin

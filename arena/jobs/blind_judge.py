"""Finding a judge that gives the same answer whatever it is shown, before it has cost much.

Such a judge ties every match, since its two orders cancel. So do two models whose outputs are
nearly the same. A few control matches tell these cases apart: an output against one that was made
for another prompt, which any working judge can tell from it.
"""

from contextlib import suppress

import numpy as np

from arena.core.errors import JudgeError, VerdictError
from arena.core.tasks import together
from arena.jobs.run_setup import Lineup
from arena.judges.meter import BudgetSpentError
from arena.matchmaking.interface import ScheduledMatch, as_matches
from arena.storage.runs import Run

_ENOUGH_VERDICTS = 48
_CONTROLS = 4
_TIE = 2.5e-4  # A share this near to a half is a margin under 0.001 in log-odds.


class BlindJudgeError(JudgeError):
    """The judge tells nothing apart."""


class BlindnessWatch:
    """Hears a run's first battles. It is over at the first one that is no tie."""

    def __init__(self, lineup: Lineup, run: Run) -> None:
        self._lineup, self._referee = lineup, lineup.referees[-1]
        self._tied: list[ScheduledMatch] = []
        self._verdicts: set[tuple[str, str, str]] = set()
        prompt, output = lineup.roster.prompts[0], lineup.roster.outputs[0]
        # A table of scores or a rule may well tie for a long time, and costs nothing.
        self._over = bool(self._referee.judge.annotation(prompt, output))
        self._over |= bool(run.settled.all() or (np.abs(run.shares - 0.5) > _TIE).any())
        if not self._over:
            for match in as_matches(run.history[np.isfinite(run.shares)]):
                self.hear(match, 0.5)
        # A run that is repeated looks twice as far, in case the ties were bad luck.
        self._enough = max(_ENOUGH_VERDICTS, 2 * len(self._verdicts))

    def room(self, usual: int) -> int:
        """How many matches may be in flight."""
        return usual if self._over else min(usual, (self._enough - len(self._verdicts) + 1) // 2)

    def hear(self, match: ScheduledMatch, share: float) -> None:
        if self._over or np.isnan(share):
            return
        self._over = abs(share - 0.5) > _TIE
        if keys := self._referee.keys(*self._lineup.roster.contestants(match)):
            self._tied.append(match)
            self._verdicts.update(key[:3] for key in keys)

    async def check(self, *, final: bool = False) -> None:
        """Raises BlindJudgeError once there are enough ties, and the controls tie too."""
        if self._over or len(self._verdicts) < (_ENOUGH_VERDICTS if final else self._enough):
            return
        self._over = True
        places = np.flatnonzero(self._lineup.playable)
        controls = [
            (a, int(places[(np.searchsorted(places, a) + len(places) // 2) % len(places)]))
            for a, _ in sorted(self._tied)[:: len(self._tied) // _CONTROLS][:_CONTROLS]
        ]
        if not any(await together(map(self._is_decided, controls))):
            raise BlindJudgeError(
                f"The judge {self._referee.judge.name} tells nothing apart: all "
                f"{len(self._tied):,} battles were ties, as were {len(controls)} controls against "
                "outputs for other prompts. Its answer does not seem to depend on what it is "
                "shown. Use another --judge, --protocol or --rubric; "
                "`arena export --table verdicts` has its replies."
            )

    async def _is_decided(self, match: ScheduledMatch) -> bool:
        with suppress(VerdictError, BudgetSpentError):
            battle = await self._referee.battle(*self._lineup.roster.contestants(match))
            return abs(battle.share - 0.5) > _TIE
        return False

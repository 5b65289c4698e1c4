"""Finding a judge that gives the same answer whatever it is shown, before it has cost much.

Such a judge ties every match, but for the jitter of its arithmetic, since its two orders cancel.
So does a working judge on two models whose outputs are nearly the same, and a strongly biased one
may have margins no larger than that jitter. Three signs acquit a judge:

- Its margins, however small, depend on the models.
- It tells an output from a control, which is one that was made for another prompt.
- Its margins add up: a against b is a against the control, less b against the control.
"""

import math

import numpy as np
from scipy.special import fdtrc

from arena.core.errors import JudgeError, VerdictError
from arena.core.tasks import together
from arena.core.verdicts import Battle
from arena.jobs.run_setup import Lineup
from arena.judges.meter import BudgetSpentError
from arena.matchmaking.interface import ScheduledMatch
from arena.storage.runs import Run

_ENOUGH_VERDICTS = 48
_TIE, _JITTER = 0.001, 0.1  # Margins in log-odds.
# The matches that get a control: exact ties need few, and jitter needs enough to add up.
_FEW_CONTROLS, _MANY_CONTROLS = 2, 12


class BlindJudgeError(JudgeError):
    """The judge tells nothing apart."""


class BlindnessWatch:
    """Hears a run's first battles. It is over at the first one that the judge clearly decides."""

    def __init__(self, lineup: Lineup, run: Run) -> None:
        self._lineup, self._roster, self._referee = lineup, lineup.roster, lineup.referees[-1]
        self._margins: dict[ScheduledMatch, float] = {}
        self._verdicts: set[tuple[str, str, str]] = set()
        # A table of scores or a rule may well tie for a long time, and costs nothing.
        stored = self._referee.judge.annotation(*self._roster.entrant(0))
        self._over = bool(stored or run.settled.all())
        for a, b in run.history:
            if self._over:
                break
            self.hear((int(a), int(b)))
        # A run that is repeated looks twice as far, in case the ties were bad luck.
        self._enough = max(_ENOUGH_VERDICTS, 2 * len(self._verdicts))

    def room(self, usual: int) -> int:
        """How many matches may be in flight."""
        return usual if self._over else min(usual, (self._enough - len(self._verdicts) + 1) // 2)

    def hear(self, match: ScheduledMatch) -> None:
        if self._over:
            return
        referee, shown = self._referee, self._roster.contestants(match)
        if (battle := referee.recall(*shown)) and (keys := referee.keys(*shown)):
            self._margins[match] = margin = _margin(battle)
            self._verdicts.update(key[:3] for key in keys)
            positions = {verdict.log_odds > 0 for verdict in referee.stored(*shown) if verdict}
            one_answer = len(positions) == 1 and not referee.judge.paid_by_output
            self._over = abs(margin) > (_JITTER if one_answer else _TIE)

    async def check(self, *, final: bool = False) -> None:
        """Raises BlindJudgeError once there are enough ties and nothing acquits the judge."""
        if self._over or len(self._verdicts) < (_ENOUGH_VERDICTS if final else self._enough):
            return
        self._over = True
        matches = sorted(self._margins)
        margins = np.array([self._margins[match] for match in matches])
        jitter = np.abs(margins).max()
        if jitter > _TIE and self._follow_the_models(matches):
            return
        count = _MANY_CONTROLS if jitter > _TIE else _FEW_CONTROLS
        chosen = matches[:: len(matches) // count][:count]
        triangles = np.array(await together(map(self._triangle, chosen)))
        triangles = triangles[np.isfinite(triangles).all(axis=1)]
        # A control that failed, or that the budget refused, is no evidence against the judge.
        if 2 * len(triangles) <= count or np.abs(triangles).max() > max(_TIE, 2 * jitter):
            return
        if jitter > _TIE and 2 * np.sum(triangles.sum(axis=1) ** 2) < np.sum(triangles**2):
            return
        raise BlindJudgeError(
            f"The judge {self._referee.judge.name} tells nothing apart: it decided none of "
            f"{len(matches):,} matches, nor {2 * len(triangles)} controls against outputs for "
            "other prompts. Its answer does not seem to depend on what it is shown. Tip: Use "
            "another --judge, --protocol or --rubric; `arena export --table verdicts` has its "
            "replies."
        )

    def _follow_the_models(self, matches: list[ScheduledMatch]) -> bool:
        """An F-test of one level for each model."""
        margins = np.array([self._margins[match] for match in matches])
        sides = np.eye(len(self._roster.dataset.models))[self._roster.model[np.array(matches)]]
        design = sides[:, 0] - sides[:, 1]
        levels, _, used, _ = np.linalg.lstsq(design, margins, rcond=None)
        explained, spare = np.sum((design @ levels) ** 2), len(margins) - used
        left = max(margins @ margins - explained, 1e-300)
        return bool(spare and fdtrc(used, spare, explained / used / (left / spare)) < 0.01)

    async def _triangle(self, match: ScheduledMatch) -> list[float]:
        """The margins from a to b, to a control and back to a. If real, they add up to 0."""
        prompt, a, b = self._roster.contestants(match)
        places = np.flatnonzero(self._lineup.playable)
        far = places[(np.searchsorted(places, match[0]) + len(places) // 2) % len(places)]
        control, margins = self._roster.entrant(int(far))[1], [self._margins[match]]
        try:
            for pair in ((b, control), (control, a)):
                margins.append(_margin(await self._referee.battle(prompt, *pair)))
        except (VerdictError, BudgetSpentError):
            return [math.nan] * 3
        return margins


def _margin(battle: Battle) -> float:
    """A win without log-odds counts as one unit."""
    return 2 * battle.share - 1 if math.isnan(battle.margin) else battle.margin

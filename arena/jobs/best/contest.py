"""One prompt's candidates before a referee: their matches, calls, ties and failures."""

import logging
import math
from collections import Counter
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import Any, Literal, TypeVar

from arena.core.content import Output, Prompt
from arena.core.errors import InputError, VerdictError
from arena.core.hashing import digest_json
from arena.core.verdicts import VerdictKey
from arena.jobs.best.judging import Judging
from arena.jobs.best.results import Match, Selection
from arena.judges.protocol import name_of
from arena.judges.referee import output_key
from arena.suites.grasp.judge import GraspJudge

logger = logging.getLogger(__name__)

T = TypeVar("T")
OnFailure = Literal["raise", "skip"]


def check_choice(name: str, value: object, choices: Sequence[str]) -> None:
    if value not in choices:
        raise InputError(f"{name} is {value!r}. Use one of: {', '.join(choices)}.")


def check_count(name: str, value: Any, least: int = 1, *, optional: bool = False) -> None:
    if optional and value is None:
        return
    if not (hasattr(value, "__index__") and value >= least):
        raise InputError(f"{name} is {value!r}. Give a whole number, at least {least}.")


class Contest:
    """Candidates are known by index. Lots hash their content, so their order has no say."""

    def __init__(
        self,
        judging: Judging,
        prompt: Prompt,
        on_failure: OnFailure,
        seed: int,
        name: Callable[[int], str] = "candidate {}".format,
    ) -> None:
        self._name = name
        self.judging = judging
        self.prompt = prompt
        self.outputs: dict[int, Output] = {}
        self.keys: list[str] = []
        self.matches: dict[frozenset[int], Match] = {}
        self.calls = 0
        self.errors: list[str] = []
        self._terms: list[dict[str, float]] = []
        self._on_failure = on_failure
        self._seed = int(seed)

    def enter(self, *outputs: Output) -> None:
        judge = self.judging.referee.judge
        self.judging.showing(self.prompt, *outputs)
        for output in outputs:
            self.outputs[len(self.keys)] = output
            self.keys.append(output_key(judge, self.prompt, output))
            self._terms.append(
                judge.terms(self.prompt, output) if isinstance(judge, GraspJudge) else {}
            )

    def draw(self) -> list[int]:
        """Every index, in an order drawn by lot. Copies draw lots of their own."""
        seen: Counter[str] = Counter()
        lots = []
        for key in self.keys:
            lots.append(self._lot(key, str(seen[key])))
            seen[key] += 1
        return sorted(range(len(lots)), key=lots.__getitem__)

    async def play(self, a: int, b: int, round_: int, *, on_tie: int | None = None) -> Match:
        """Judge both orders, once. Unless `on_tie` names who goes on, a lot decides a tie."""
        pair = frozenset((a, b))
        if pair not in self.matches:
            self.matches[pair] = await self._play(a, b, round_, on_tie)
        return self.matches[pair]

    async def score(self, index: int) -> float | None:
        """A pointwise judge's score, or None if it failed."""
        self.calls += self.judging.claim([VerdictKey(self.prompt.digest, self.keys[index], "", 0)])
        try:
            verdicts = await self.judging.referee.scores(self.prompt, self.outputs[index])
        except VerdictError as error:
            self._fail(self._name(index), error)
            return None
        return fmean(verdict.log_odds for verdict in verdicts)

    def warn_of_failures(self) -> None:
        if self.errors:
            logger.warning(
                "%s The pick rests on the other verdicts and on chance (%d failed).",
                self.errors[0], len(self.errors),
            )  # fmt: skip

    def selection(
        self,
        top: Sequence[T],
        order: Sequence[int],
        scores: Sequence[float | None],
        **settings: object,
    ) -> Selection[T]:
        bracket = sorted(self.matches.values(), key=lambda match: (match.round, match.a, match.b))
        judge = self.judging.referee.judge
        named = {"judge": name_of(judge), "seed": self._seed}
        best = order[0]
        rivals = [index for index in order if self.keys[index] != self.keys[best]]
        if scores[best] is not None:
            tied = any(scores[index] == scores[best] for index in rivals)
        else:
            tied = any(m.winner == best and m.share == 0.5 and m.loser in rivals for m in bracket)
        return Selection(
            top=tuple(top),
            order=tuple(order),
            bracket=tuple(bracket),
            scores=tuple(scores),
            terms=tuple(self._terms),
            tied=tied,
            calls=self.calls,
            failed=len(self.errors),
            settings=named | settings,
        )

    async def _play(self, a: int, b: int, round_: int, on_tie: int | None) -> Match:
        referee, outputs = self.judging.referee, (self.outputs[a], self.outputs[b])
        both = sorted((self.keys[a], self.keys[b]))
        drawn = min(a, b, key=lambda index: self._lot(self.keys[index], *both))
        self.calls += self.judging.claim(referee.keys(self.prompt, *outputs))
        try:
            battle = await referee.battle(self.prompt, *outputs)
        except VerdictError as error:
            self._fail(f"{self._name(a)} and {self._name(b)}", error)
            judged = [index for index in (a, b) if self._judged(index, round_)]
            winner = judged[0] if len(judged) == 1 else drawn
            return Match(round_, a, b, winner, None, error=str(error))
        if battle.share == 0.5:
            winner = drawn if on_tie is None else on_tie
        else:
            winner = a if battle.share > 0.5 else b
        margin = None if math.isnan(battle.margin) else battle.margin
        return Match(round_, a, b, winner, battle.share, margin)

    def _judged(self, index: int, before: int) -> bool:
        """A candidate that the judge has never been able to read must not oust one that it has."""
        return any(
            index in pair and match.round < before and match.share is not None
            for pair, match in self.matches.items()
        )

    def _fail(self, who: str, error: VerdictError) -> None:
        where = f" of prompt {self.prompt.id}" if self.prompt.id else ""
        message = f"The judge gave no verdict on {who}{where}: {error}"
        if self._on_failure == "raise":
            raise VerdictError(message, error.reply) from None
        self.errors.append(message)

    def _lot(self, *keys: str) -> str:
        return digest_json([self._seed, self.prompt.digest, *keys])

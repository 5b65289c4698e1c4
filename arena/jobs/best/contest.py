"""One prompt's candidates under judgement: their matches, calls, ties and failures."""

import logging
import math
from collections import Counter
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

from arena.core import images, video
from arena.core.content import Output, Prompt, Task
from arena.core.convert import to_dataset
from arena.core.errors import InputError, JudgeError, VerdictError
from arena.core.hashing import digest_json
from arena.core.verdicts import Verdict
from arena.jobs.best.options import ContestOptions
from arena.jobs.best.results import BracketMatch, Selection
from arena.judges.meter import BudgetSpentError
from arena.judges.referee import Referee
from arena.judges.runner import Commons, Runner
from arena.judges.vlm.rubric import task_of

logger = logging.getLogger(__name__)

T = TypeVar("T")


def warn_of_failures(errors: Sequence[str]) -> None:
    if errors:
        logger.warning(_failure_note(errors))


def _failure_note(errors: Sequence[str]) -> str:
    return f"{errors[0]} The pick rests on the other verdicts and on chance ({len(errors)} failed)."


@dataclass
class Batch:
    """What the contests of one call share. A verdict is charged to the first that asks for it."""

    runner: Runner
    referee: Referee
    referees: Sequence[Referee]  # One for each rubric and criterion. The last is `referee`.
    seed: int
    on_failure: str
    charged: set[object] = field(default_factory=set)
    in_memory: set[str] = field(default_factory=set)


@asynccontextmanager
async def open_batch(
    options: ContestOptions,
    groups: Sequence[tuple[Prompt, Sequence[Output]]],
    on_failure: str,
    *,
    task: Task | None = None,
    keep: bool = True,
    commons: Commons | None = None,
) -> AsyncIterator[Batch]:
    """With `keep` the judge outlives the batch. Nothing else does, so a loop's memory is flat."""
    prompts, shown = [prompt for prompt, _ in groups], to_dataset(groups)
    task = task or task_of(prompts, (output for _, outputs in groups for output in outputs))
    async with Runner(options.judge, db=options.db, keep=keep, commons=commons) as runner:
        referees = await runner.referees(task, {prompt.digest for prompt in prompts}, shown=shown)
        if len(referees) > 1 and not getattr(options, "weights", None):
            raise InputError(
                "Several rubrics or criteria need a reward's weights. Give one, or weigh these: "
                f"{', '.join(each.judge.rubric for each in referees)}."
            )
        for referee in referees:
            referee.judge.check(prompts)
        batch = Batch(runner, referees[-1], referees, options.seed, on_failure)
        try:
            yield batch
        finally:
            _uncache(batch.in_memory)


def _uncache(digests: set[str]) -> None:
    """A loop's samples never come again, and would only fill the caches meant for files."""
    prepare: Any
    for prepare in (images.picture, video.frames):
        with prepare.cache_lock:
            for key in [key for key in prepare.cache if key[0] in digests]:
                del prepare.cache[key]


class Contest:
    """Candidates are known by index. Lots hash their content, so their order does not matter."""

    def __init__(self, batch: Batch, prompt: Prompt, names: Sequence[str] = ()) -> None:
        self._batch, self._names = batch, names
        self.referee = batch.referee
        self.prompt = prompt
        self.outputs: dict[int, Output] = {}
        self.keys: list[str] = []
        self.matches: dict[frozenset[int], BracketMatch] = {}
        self.calls = 0
        self.errors: list[str] = []
        self._terms: list[dict[str, float]] = []

    def enter(self, *outputs: Output) -> None:
        shown = (media for each in (self.prompt, *outputs) for media in each.media)
        self._batch.in_memory.update(media.digest for media in shown if media.data)
        for output in outputs:
            self.outputs[len(self.keys)] = output
            self.keys.append(self.referee.judge.key(self.prompt, output))
            self._terms.append(self.referee.judge.terms(self.prompt, output))

    def draw(self) -> list[int]:
        """Every index, in an order drawn by lot. Copies draw lots of their own."""
        seen: Counter[str] = Counter()
        lots = []
        for key in self.keys:
            lots.append(self._lot(key, str(seen[key])))
            seen[key] += 1
        return sorted(range(len(lots)), key=lots.__getitem__)

    async def play(self, a: int, b: int, round_: int, *, on_tie: int | None = None) -> BracketMatch:
        """Judge both orders, once. Unless `on_tie` names who goes on, a lot decides a tie."""
        pair = frozenset((a, b))
        if pair not in self.matches:
            self.matches[pair] = await self._play(a, b, round_, on_tie)
        return self.matches[pair]

    async def score(self, index: int) -> Verdict | None:
        """A pointwise judge's score, or None if it failed."""
        try:
            with self._charging(self.outputs[index]):
                return (await self.referee.verdicts(self.prompt, self.outputs[index]))[0]
        except (VerdictError, BudgetSpentError) as error:
            self._fail(self._name(index), error)
            return None

    def selection(
        self,
        top: Sequence[T],
        order: Sequence[int],
        scores: Sequence[float | None],
        notes: Sequence[str],
        **settings: object,
    ) -> Selection[T]:
        bracket = sorted(self.matches.values(), key=lambda match: (match.round, match.a, match.b))
        best = order[0]
        rivals = [index for index in order if self.keys[index] != self.keys[best]]
        if scores[best] is not None:
            tied = any(scores[index] == scores[best] for index in rivals)
        else:
            tied = any(m.winner == best and m.share == 0.5 and m.loser in rivals for m in bracket)
        own = [_failure_note(self.errors)] if self.errors else []
        if tied:
            own.append("The judge found another candidate as good as the winner.")
        return Selection(
            top=tuple(top),
            order=tuple(order),
            bracket=tuple(bracket),
            scores=tuple(scores),
            terms=tuple(self._terms),
            tied=tied,
            calls=self.calls,
            errors=tuple(self.errors),
            settings={"judge": self.referee.judge.name, "seed": self._batch.seed, **settings},
            notes=(*own, *notes),
            id=self.prompt.id,
            names=tuple(self._names),
        )

    async def _play(self, a: int, b: int, round_: int, on_tie: int | None) -> BracketMatch:
        outputs = self.outputs[a], self.outputs[b]
        both = sorted((self.keys[a], self.keys[b]))
        drawn = min(a, b, key=lambda index: self._lot(self.keys[index], *both))
        try:
            with self._charging(*outputs):
                battle = await self.referee.battle(self.prompt, *outputs)
        except (VerdictError, BudgetSpentError) as error:
            self._fail(f"{self._name(a)} and {self._name(b)}", error)
            judged = [index for index in (a, b) if self._judged(index, round_)]
            winner = judged[0] if len(judged) == 1 else drawn
            return BracketMatch(round_, a, b, winner, None, error=str(error))
        if battle.share == 0.5:
            winner = drawn if on_tie is None else on_tie
        else:
            winner = a if battle.share > 0.5 else b
        margin = None if math.isnan(battle.margin) else battle.margin
        return BracketMatch(round_, a, b, winner, battle.share, margin)

    @contextmanager
    def _charging(self, *outputs: Output) -> Iterator[None]:
        """Count the calls that these outputs need, but for those that a budget prevents."""
        unpaid = self.referee.unpaid(self.prompt, *outputs)
        own = {key: calls for key, calls in unpaid.items() if key not in self._batch.charged}
        self._batch.charged.update(own)
        self.calls += sum(own.values())
        try:
            yield
        except BudgetSpentError:
            self.calls -= sum(own.get(key, 0) for key in self.referee.unpaid(self.prompt, *outputs))
            raise

    def _judged(self, index: int, before: int) -> bool:
        """After a failure, a candidate with an earlier verdict goes on before one without."""
        return any(
            index in pair and match.round < before and match.share is not None
            for pair, match in self.matches.items()
        )

    def _fail(self, who: str, error: JudgeError) -> None:
        where = f" of prompt {self.prompt.id}" if self.prompt.id else ""
        message = f"The judge gave no verdict on {who}{where}: {error}"
        if self._batch.on_failure == "raise":
            raise VerdictError(message, error.reply) if isinstance(error, VerdictError) else error
        self.errors.append(message)

    def _name(self, index: int) -> str:
        return self._names[index] if self._names else f"candidate {index}"

    def _lot(self, *keys: str) -> str:
        return digest_json([self._batch.seed, self.prompt.digest, *keys])

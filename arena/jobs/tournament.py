"""One run's matches: from the schedule, past the referee, into the ledger."""

import asyncio
import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from arena.core.content import Dataset, Output, Prompt
from arena.core.errors import InputError, JudgeError, VerdictError, listed
from arena.core.verdicts import Battle, VerdictKey
from arena.judges.protocol import Judge, PointwiseJudge
from arena.judges.referee import BudgetSpentError, Referee, output_key
from arena.matchmaking.interface import Field, Goal, History, Match, Schedule, Stop
from arena.matchmaking.schedules import make_schedule
from arena.storage.ledger import PlayedMatch, StoredLedger
from arena.storage.runs import Run

Progress = Callable[[int, int], None]

# A judge that fails on this many prompts in a row is broken; one that fails on a few is not.
_HOPELESS_PROMPTS = 20


@dataclass(frozen=True)
class Rules:
    """Everything that decides which matches a run plays."""

    schedule: str = "adaptive"
    budget: int | None = None
    precision: float | None = None
    top: int | None = None
    baseline: str | None = None
    votes: int = 1
    seed: int = 0

    def __post_init__(self) -> None:
        for name, least in (("budget", 0), ("top", 1), ("votes", 1), ("seed", 0)):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, int) and value >= least):
                raise InputError(f"{name} is {value!r}. Give a whole number, {least} or more.")
        if self.precision is not None and not 0 < self.precision < math.inf:
            raise InputError(f"precision is {self.precision}. Give a number of points above 0.")

    def goal(self, models: tuple[str, ...], matches: int | None = None) -> Goal:
        if self.baseline is not None and self.baseline not in models:
            raise InputError(f"The baseline {self.baseline!r} is none of: {listed(models, 30)}.")
        baseline = None if self.baseline is None else models.index(self.baseline)
        return Goal(matches, self.precision, self.top, baseline, self.seed)

    def check(self, dataset: Dataset) -> None:
        """Let the schedule refuse these rules before the database hears of the run."""
        present = np.ones((1, len(dataset.models)), dtype=bool)
        none, nothing = np.empty(0, dtype=np.int64), np.empty(0)
        field = Field(present, present, History(none, none, none, nothing, nothing))
        make_schedule(self.schedule, field, self.goal(dataset.models))


class Tournament:
    """Plays a schedule. Matches of earlier runs that lack a verdict are played again first."""

    def __init__(
        self, dataset: Dataset, judge: Judge, ledger: StoredLedger, rules: Rules, run: Run
    ) -> None:
        self.referee = Referee(judge, ledger, votes=rules.votes, budget=rules.budget)
        self.last_failure: str | None = None
        self._dataset, self._ledger, self._rules, self._run = dataset, ledger, rules, run
        self._verdict_cost = rules.votes * self.referee.calls_per_verdict
        self._pointwise = isinstance(judge, PointwiseJudge)
        self._failing: set[int] = set()
        self._held_back = False
        self._schedule, self._retries = self._plan()

    @property
    def stop(self) -> Stop:
        """Why the schedule ended."""
        if self._run.repeats:
            return Stop(**self._run.repeats)
        if self._held_back:
            return Stop("budget", f"The budget of {self._rules.budget:,} calls is spent.")
        assert self._schedule.stop, "the schedule is waiting for a match that it never handed out"
        return self._schedule.stop

    async def play(self, progress: Progress | None = None) -> None:
        """Keep the judge's slots full until the schedule has nothing more."""
        # Twice the slots, so that the next call is ready the moment that one returns.
        room = 2 * self.referee.concurrency
        running: set[asyncio.Task[None]] = set()
        ended: asyncio.Queue[asyncio.Task[None]] = asyncio.Queue()
        retries, handed_out = len(self._retries), 0
        try:
            while (batch := self._next(room - len(running))) or running:
                handed_out += len(batch)
                for match, new in batch:
                    if new and (battle := self.referee.recall(*self._contestants(match))):
                        self._record(match, battle)
                    else:
                        task = asyncio.create_task(self._play(match, new))
                        task.add_done_callback(ended.put_nowait)
                        running.add(task)
                await asyncio.sleep(0)  # A long replay must not keep Ctrl-C or replies waiting.
                while not ended.empty() or (running and not batch):
                    task = await ended.get()
                    running.remove(task)
                    task.result()
                    if ended.empty():
                        break
                if progress:
                    progress(handed_out - len(running), retries + self._schedule.most)
        finally:
            for task in running:
                task.cancel()
            await asyncio.gather(*running, return_exceptions=True)

    def count_calls(self) -> tuple[int, int]:
        """The fewest and the most calls that `play` would make. Uses the tournament up."""
        needed: set[VerdictKey] = set()
        counted = handed_out = 0
        while batch := self._next(1000):
            for match, new in batch:
                handed_out += new
                contestants = self._contestants(match)
                if new and (battle := self.referee.recall(*contestants)):
                    self._schedule.tell(match, battle)
                needed.update(k for k in self.referee.keys(*contestants) if not self._ledger.get(k))
            if len(needed) > 1_000_000:  # Repeats lie close together, so old keys can go.
                counted, needed = counted + len(needed), set()
        least = (counted + len(needed)) * self.referee.calls_per_verdict
        undecided = 0 if self._schedule.stop else self._schedule.most - handed_out
        most = least + 2 * undecided * self._verdict_cost
        if self._pointwise:
            most = min(most, len(self._dataset.outputs) * self._verdict_cost)
        elif undecided:  # Any stored verdict may turn out to serve a match that is certain to come.
            certain = 2 * (self._schedule.least - handed_out) * self._rules.votes
            least += max(0, certain - self._ledger.size) * self.referee.calls_per_verdict
        budget = most if self._rules.budget is None else self._rules.budget
        return min(least, budget), min(most, budget)

    def _next(self, limit: int) -> list[tuple[Match, bool]]:
        """Up to `limit` matches, each with whether it is new to the arena."""
        if self._retries:
            return [(self._retries.popleft(), False) for _ in range(min(limit, len(self._retries)))]
        return [(match, True) for match in self._schedule.ask(limit)] if limit > 0 else []

    async def _play(self, match: Match, new: bool) -> None:
        battle = None
        try:
            battle = await self.referee.battle(*self._contestants(match))
        except (VerdictError, BudgetSpentError) as error:
            self.last_failure = str(error)
        if new:
            self._record(match, battle)

    def _record(self, match: Match, battle: Battle | None) -> None:
        prompt, a, b = self._contestants(match)
        names = self._dataset.models[match.a], self._dataset.models[match.b]
        keys = output_key(self.referee.judge, prompt, a), output_key(self.referee.judge, prompt, b)
        self._ledger.played(PlayedMatch(self._run.number, prompt.id, *names, prompt.digest, *keys))
        self._schedule.tell(match, battle)
        if battle:
            self._failing.clear()
        else:
            self._failing.add(match.prompt)
        if len(self._failing) >= _HOPELESS_PROMPTS:
            raise JudgeError(
                f"Every match on the last {_HOPELESS_PROMPTS} prompts failed, so the run stopped. "
                f"The last cause: {self.last_failure}\n`arena status` shows the replies."
            )

    def _contestants(self, match: Match) -> tuple[Prompt, Output, Output]:
        prompt, models = self._dataset.prompts[match.prompt], self._dataset.models
        outputs = self._dataset.outputs
        return prompt, outputs[prompt.id, models[match.a]], outputs[prompt.id, models[match.b]]

    def _plan(self) -> tuple[Schedule, deque[Match]]:
        dataset, rules = self._dataset, self._rules
        present = np.array(
            [
                [(p.id, model) in dataset.outputs for model in dataset.models]
                for p in dataset.prompts
            ]
        )
        fresh = present.copy()
        fresh[tuple(self._run.settled.T)] = False
        history, retries = self._recall_history()
        matches = None
        if self._pointwise:
            fresh = self._affordable(fresh)
        elif rules.budget is not None:
            # Matches made under other settings count as spent, so a budget raised from 100 to 300
            # buys 200 more calls. New outputs in a finished arena get the whole budget.
            reopened = fresh[history.prompt, history.a] & fresh[history.prompt, history.b]
            spent = int(np.sum(reopened | np.isnan(history.share)))
            matches = max(0, rules.budget // (2 * self._verdict_cost) - spent)
        field, goal = Field(present, fresh, history), rules.goal(dataset.models, matches)
        return make_schedule(rules.schedule, field, goal, free=self._pointwise), retries

    def _recall_history(self) -> tuple[History, deque[Match]]:
        rows = self._run.history
        results = np.full((len(rows), 2), np.nan)
        retries: deque[Match] = deque()
        for index, row in enumerate(rows):
            match = Match(*row.tolist())
            if battle := self.referee.recall(*self._contestants(match)):
                results[index] = battle.share, battle.margin
            else:
                retries.append(match)
        return History(rows[:, 0], rows[:, 1], rows[:, 2], results[:, 0], results[:, 1]), retries

    def _affordable(self, fresh: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """A pointwise judge is paid by the output, so its budget buys a sample of whole prompts."""
        if self._rules.budget is None:
            return fresh
        order = np.random.default_rng(self._rules.seed).permutation(len(fresh))
        beyond = order[
            np.cumsum(fresh[order].sum(axis=1)) * self._verdict_cost > self._rules.budget
        ]
        self._held_back = bool(fresh[beyond].any())
        fresh[beyond] = False
        return fresh

"""Playing one run's matches: the schedule picks them and the referee judges them."""

import asyncio
import math
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from numbers import Integral, Real

import numpy as np
from numpy.typing import NDArray

from arena.core.content import Dataset, Output, Prompt
from arena.core.errors import InputError, VerdictError, listed
from arena.core.verdicts import Battle
from arena.judges.meter import BudgetSpentError
from arena.judges.referee import Referee, Unpaid
from arena.matchmaking.interface import Field, Goal, History, Schedule, ScheduledMatch, Stop
from arena.matchmaking.schedules import make_schedule
from arena.storage.ledger import PlayedMatch
from arena.storage.runs import Run

Progress = Callable[[int, int], None]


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
            if isinstance(value, Integral) and int(value) >= least:
                object.__setattr__(self, name, int(value))  # JSON does not take NumPy's numbers.
            elif value is not None or name in ("votes", "seed"):
                raise InputError(f"{name} is {value!r}. Give a whole number, {least} or more.")
        points: object = self.precision
        if isinstance(points, Real) and 0 < float(points) < math.inf:
            object.__setattr__(self, "precision", np.asarray(points).item())
        elif points is not None:
            raise InputError(f"precision is {points!r}. Give a number of points above 0.")

    def goal(self, models: tuple[str, ...], matches: int | None = None) -> Goal:
        if self.baseline is not None and self.baseline not in models:
            raise InputError(f"The baseline {self.baseline!r} is none of: {listed(models, 30)}.")
        baseline = None if self.baseline is None else models.index(self.baseline)
        return Goal(matches, self.precision, self.top, baseline, self.seed)

    def check(self, dataset: Dataset) -> None:
        """Let the schedule refuse these rules before the run is recorded."""
        present = np.ones((1, len(dataset.models)), dtype=bool)
        none, nothing = np.empty(0, dtype=np.int64), np.empty(0)
        field = Field(present, present, History(none, none, none, nothing, nothing))
        make_schedule(self.schedule, field, self.goal(dataset.models))


class Tournament:
    """Plays a schedule. Matches of earlier runs that lack a verdict are played again first."""

    def __init__(self, dataset: Dataset, referee: Referee, rules: Rules, run: Run) -> None:
        self._dataset, self._referee, self._rules, self._run = dataset, referee, rules, run
        self._verdict_cost = rules.votes * referee.judge.calls_per_verdict
        self._pointwise = referee.judge.paid_by_output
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
        room = 2 * self._referee.judge.concurrency
        running: set[asyncio.Task[None]] = set()
        ended: asyncio.Queue[asyncio.Task[None]] = asyncio.Queue()
        retries, handed_out = len(self._retries), 0
        try:
            while (batch := self._next(room - len(running))) or running:
                handed_out += len(batch)
                for match, new in batch:
                    if new and (battle := self._referee.recall(*self._contestants(match))):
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
        needed: Unpaid = {}
        counted = handed_out = 0
        while batch := self._next(1000):
            for match, new in batch:
                handed_out += new
                contestants = self._contestants(match)
                if new and (battle := self._referee.recall(*contestants)):
                    self._schedule.tell(match, battle)
                needed |= self._referee.unpaid(*contestants)
            if len(needed) > 1_000_000:  # Repeats lie close together, so old keys can go.
                counted, needed = counted + sum(needed.values()), {}
        least = counted + sum(needed.values())
        undecided = 0 if self._schedule.stop else self._schedule.most - handed_out
        most = least + 2 * undecided * self._verdict_cost
        if self._pointwise:
            most = min(most, len(self._dataset.outputs) * self._verdict_cost)
        elif undecided:  # Any stored verdict may turn out to serve a match that is certain to come.
            certain = 2 * (self._schedule.least - handed_out) * self._rules.votes
            least += (
                max(0, certain - self._referee.ledger.size) * self._referee.judge.calls_per_verdict
            )
        budget = most if self._rules.budget is None else self._rules.budget
        return min(least, budget), min(most, budget)

    def _next(self, limit: int) -> list[tuple[ScheduledMatch, bool]]:
        """Up to `limit` matches, each with whether it is new to the arena."""
        if self._retries:
            return [(self._retries.popleft(), False) for _ in range(min(limit, len(self._retries)))]
        return [(match, True) for match in self._schedule.ask(limit)] if limit > 0 else []

    async def _play(self, match: ScheduledMatch, new: bool) -> None:
        battle = None
        with suppress(VerdictError, BudgetSpentError):
            battle = await self._referee.battle(*self._contestants(match))
        if new:
            self._record(match, battle)

    def _record(self, match: ScheduledMatch, battle: Battle | None) -> None:
        prompt, a, b = self._contestants(match)
        names = self._dataset.models[match.a], self._dataset.models[match.b]
        keys = self._referee.judge.key(prompt, a), self._referee.judge.key(prompt, b)
        self._referee.ledger.played(
            PlayedMatch(self._run.number, prompt.id, *names, prompt.digest, *keys)
        )
        self._schedule.tell(match, battle)

    def _contestants(self, match: ScheduledMatch) -> tuple[Prompt, Output, Output]:
        prompt, models = self._dataset.prompts[match.prompt], self._dataset.models
        outputs = self._dataset.outputs
        return (
            prompt,
            outputs[prompt.id, models[match.a], ""],
            outputs[prompt.id, models[match.b], ""],
        )

    def _plan(self) -> tuple[Schedule, deque[ScheduledMatch]]:
        dataset, rules = self._dataset, self._rules
        present = np.array(
            [
                [(p.id, model, "") in dataset.outputs for model in dataset.models]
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

    def _recall_history(self) -> tuple[History, deque[ScheduledMatch]]:
        rows = self._run.history
        results = np.full((len(rows), 2), np.nan)
        retries: deque[ScheduledMatch] = deque()
        for index, row in enumerate(rows):
            match = ScheduledMatch(*row.tolist())
            if battle := self._referee.recall(*self._contestants(match)):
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

"""Playing one run's matches: the schedule picks them and the referees judge them."""

import asyncio
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from arena.core.errors import VerdictError
from arena.core.tasks import together
from arena.jobs.blind_judge import BlindnessWatch
from arena.jobs.run_setup import Lineup, goal_of
from arena.judges.meter import BudgetSpentError
from arena.judges.referee import Referee, Unpaid
from arena.matchmaking.fixed import Fixed
from arena.matchmaking.interface import (
    COMPLETE,
    Field,
    Mask,
    Schedule,
    ScheduledMatch,
    Stop,
    as_matches,
)
from arena.matchmaking.layers import Layers
from arena.matchmaking.schedules import make_schedule
from arena.ranking.design import Ints
from arena.storage.ledger import PlayedMatch
from arena.storage.runs import Run


class _Repairs(Fixed):
    """Earlier matches that lack a battle. It keeps their results, for the schedule that follows."""

    def __init__(self, pairs: Ints) -> None:
        super().__init__([pairs], len(pairs), COMPLETE)
        self.pairs, self.shares = pairs, dict.fromkeys(as_matches(pairs), math.nan)

    def tell(self, match: ScheduledMatch, share: float) -> None:
        self.shares[match] = share


class Tournament:
    """Plays the repairs, then the schedule. `runs` go with `lineup.referees`.

    Every referee judges every match, and at the same time, so that a server reads the pictures once
    for all criteria.
    """

    def __init__(self, lineup: Lineup, runs: Sequence[Run]) -> None:
        self._lineup, self._roster, self._referees = lineup, lineup.roster, lineup.referees
        self._runs, self._options = runs, lineup.options
        own = np.array([model in lineup.own for model in self._roster.dataset.models])
        # A model that joined under another of the board's judges is new to this one.
        own |= ~np.isin(np.arange(len(own)), self._roster.model[runs[-1].seen])
        self.models = [self._roster.dataset.models[place] for place in np.flatnonzero(own)]
        self._own: Mask = own[self._roster.model] & lineup.playable
        self._fresh: Mask = self._own & ~runs[-1].settled
        calls = sum(referee.judge.calls_per_verdict for referee in self._referees)
        self._verdict_cost = self._options.votes * calls
        self._paid_by_output = all(referee.judge.paid_by_output for referee in self._referees)
        self._repairs = _Repairs(self._unfinished_matches())
        self._watch = BlindnessWatch(lineup, runs[-1])
        self._spent: str | None = None  # Set when no more can be paid for.
        self._held_back = False
        self._done = 0

    async def play(self) -> Stop:
        """Returns why the run ended."""
        await self._work(self._repairs)
        if self._repairs_reopen() and any(map(math.isfinite, self._repairs.shares.values())):
            self._fresh = self._own
        schedule = await asyncio.to_thread(self._schedule, self._fresh)
        await self._work(schedule)
        await self._watch.check(final=True)

        repeats = self._runs[-1].repeats
        if self._spent or self._held_back:
            return Stop("budget", self._spent or "The budget is spent.")
        if self._options.shard:
            return Stop("complete", f"Shard {self._options.shard_name} is judged.")
        if repeats and not self._fresh.any():
            return Stop(**repeats)
        assert schedule.stop, "the schedule is waiting for a match that it never handed out"
        return schedule.stop

    def count_calls(self) -> tuple[int, int]:
        """The fewest and the most calls that `play` would make."""
        schedule, needed = self._schedule(self._fresh), Unpaid()
        least = handed_out = 0
        for source in (self._repairs, schedule):
            while (batch := source.ask(1000)) or source.due:
                for match in batch:
                    handed_out += source is schedule
                    if (shares := self._recall(match)) is not None:
                        source.tell(match, shares[-1])
                    for referee in self._referees if shares is None else ():
                        needed |= referee.unpaid(*self._roster.contestants(match))
                if source.due:
                    source.plan()
                if len(needed) > 1_000_000:  # Repeats lie close together, so old keys can go.
                    least, needed = least + sum(needed.values()), {}
        least += sum(needed.values())
        undecided = 0 if schedule.stop else schedule.most - handed_out
        reopened = self._schedule(self._own).most if self._repairs_reopen() else 0
        most = least + 2 * (undecided + reopened) * self._verdict_cost
        if self._paid_by_output:
            most = min(most, len(self._roster) * self._verdict_cost)
        elif undecided:  # Any stored verdict may turn out to serve a match that is certain to come.
            certain = 2 * (schedule.least - handed_out) * self._options.votes
            for referee in self._referees:
                if not referee.judge.paid_by_output:
                    least += max(0, certain - referee.ledger.size) * referee.judge.calls_per_verdict
        budget = most if self._options.budget is None else self._options.budget
        return min(least, budget), min(most, budget)

    async def _work(self, schedule: Schedule) -> None:
        """Keep the judge's slots full until the schedule has nothing more."""
        # Twice the slots, so that the next call is ready the moment that one returns.
        room = 2 * self._referees[-1].judge.concurrency
        running: set[asyncio.Task[None]] = set()
        ended: asyncio.Queue[asyncio.Task[None]] = asyncio.Queue()
        planning: asyncio.Task[None] | None = None
        before = self._done

        def start(task: asyncio.Task[None]) -> asyncio.Task[None]:
            task.add_done_callback(ended.put_nowait)
            running.add(task)
            return task

        try:
            while True:
                await self._watch.check()
                if not self._spent and planning not in running and schedule.due:
                    planning = start(asyncio.create_task(asyncio.to_thread(schedule.plan)))
                free = 0 if self._spent else self._watch.room(room) - len(running)
                batch = schedule.ask(free) if free > 0 else []
                if not (batch or running):
                    return
                for match in batch:
                    if (shares := self._recall(match)) is not None:
                        self._record(schedule, match, shares)
                    else:
                        start(asyncio.create_task(self._play(schedule, match)))
                await asyncio.sleep(0)  # A long replay must not keep Ctrl-C or replies waiting.
                while not ended.empty() or (running and not batch):
                    task = await ended.get()
                    running.remove(task)
                    task.result()
                    if ended.empty():
                        break
                if self._options.progress:
                    self._options.progress(self._done, before + schedule.most)
        finally:
            for task in running:
                task.cancel()
            await asyncio.gather(*running, return_exceptions=True)

    def _recall(self, match: ScheduledMatch) -> list[float] | None:
        """Each referee's share, if all are stored."""
        shares = []
        for referee in self._referees:
            if (battle := referee.recall(*self._roster.contestants(match))) is None:
                return None
            shares.append(battle.share)
        return shares

    async def _play(self, schedule: Schedule, match: ScheduledMatch) -> None:
        """A match that the budget cuts short is no failure. It is left for a later run."""

        async def share(referee: Referee) -> float:
            try:
                return (await referee.battle(*self._roster.contestants(match))).share
            except VerdictError:
                return math.nan
            except BudgetSpentError as error:
                self._spent = str(error)
                return math.inf

        one, *others = self._referees
        shares = await together(map(share, self._referees)) if others else [await share(one)]
        if math.inf not in shares:
            self._record(schedule, match, shares)

    def _record(self, schedule: Schedule, match: ScheduledMatch, shares: list[float]) -> None:
        prompt, a, b = self._roster.contestants(match)
        (_, model_a, sample_a), (_, model_b, sample_b) = map(self._roster.name, match)
        for referee, run, earlier in zip(self._referees, self._runs, self._earlier, strict=True):
            if not _is_among(match[0] * len(self._roster) + match[1], earlier):
                hashes = prompt.digest, referee.judge.key(prompt, a), referee.judge.key(prompt, b)
                names = prompt.id, model_a, model_b
                referee.ledger.played(PlayedMatch(run.number, *names, *hashes, sample_a, sample_b))
        schedule.tell(match, shares[-1])
        self._watch.hear(match)
        self._done += 1

    @cached_property
    def _earlier(self) -> list[Ints]:
        return [self._codes(run.history) for run in self._runs]

    def _codes(self, pairs: Ints) -> Ints:
        return pairs[:, 0] * len(self._roster) + pairs[:, 1]

    def _unfinished_matches(self) -> Ints:
        """Those that failed, and those that a rubric or criterion joined too late to judge."""
        leading = self._runs[-1].history
        parts = [run.history[np.isnan(run.shares)] for run in self._runs]
        for run in self._runs[:-1]:
            parts.append(leading[~np.isin(self._codes(leading), self._codes(run.history))])
        pairs = np.unique(np.concatenate(parts), axis=0)
        return np.asarray(pairs[(self._lineup.playable & self._lineup.assigned)[pairs].all(axis=1)])

    def _repairs_reopen(self) -> bool:
        """Whether the last run chose to stop on results that the repairs may complete."""
        run = self._runs[-1]
        if self._options.schedule != "adaptive" or not run.repeats:
            return False
        return run.repeats["reason"] != "budget" and bool(np.isnan(run.shares).any())

    def _schedule(self, fresh: Mask) -> Schedule:
        lineup, options, run, repairs = self._lineup, self._options, self._runs[-1], self._repairs
        others = ~np.isin(self._codes(run.history), self._codes(repairs.pairs))
        field = Field(
            self._roster.prompt,
            self._roster.model,
            fresh,
            lineup.playable,
            lineup.assigned,
            content=lineup.content,
            cluster=lineup.cluster,
            n_models=len(self._roster.dataset.models),
            history=np.concatenate([run.history[others], repairs.pairs]),
            shares=np.concatenate([run.shares[others], list(repairs.shares.values())]),
            seed=lineup.seed,
        )
        matches = None
        if options.budget is not None and self._paid_by_output:
            field = self._affordable(field, options.budget)
        elif options.budget is not None:
            # Matches made under other settings count as spent, so a budget raised from 100 to 300
            # buys 200 more calls. New outputs in a finished arena get the whole budget.
            spent = int(fresh[run.history[others]].all(axis=1).sum()) + len(repairs.pairs)
            matches = max(0, options.budget // (2 * self._verdict_cost) - spent)
        goal = goal_of(options, self._roster.dataset.models, matches)
        return make_schedule(options.schedule, field, goal, free=self._paid_by_output)

    def _affordable(self, field: Field, budget: int) -> Field:
        """Where the judge is paid by the output, a budget buys whole layers of random prompts."""
        layers = Layers(field, self._options.seed)
        cost = np.cumsum(layers.fresh[layers.order].sum(axis=1)) * self._verdict_cost
        rows = layers.order[cost > budget]
        paid = np.ones_like(field.fresh)
        paid[layers.output[rows][layers.fresh[rows]]] = False
        self._held_back = not paid.all()
        return replace(field, fresh=field.fresh & paid, playable=field.playable & paid)


def _is_among(value: int, ordered: Ints) -> bool:
    place = ordered.searchsorted(value)
    return bool(place < len(ordered) and ordered[place] == value)

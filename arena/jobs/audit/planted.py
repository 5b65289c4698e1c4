"""An audit without labels: the judge chooses between outputs and damaged copies of them."""

import asyncio
import math
import time
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from statistics import fmean

from arena.core.content import Dataset, Task
from arena.core.convert import to_dataset
from arena.core.errors import InputError, JudgeError, VerdictError, listed
from arena.core.findings import Finding
from arena.core.hashing import digest_json
from arena.core.media_files import FileIndex
from arena.core.plain import Result
from arena.core.tasks import map_concurrently, wait_for
from arena.core.usage import NO_USAGE
from arena.core.verdicts import Verdict, tie_of, verdict_of_scores
from arena.inputs.layouts.registry import load_dataset
from arena.jobs.audit.copies import PlantedPair, Planter
from arena.jobs.audit.options import PLANTED_PROMPTS, AuditOptions
from arena.jobs.run import Plan
from arena.judges.estimates import cpu_seconds, leaves
from arena.judges.meter import BudgetSpentError
from arena.judges.referee import Referee, Unpaid
from arena.judges.runner import Runner
from arena.judges.vlm.rubric import task_of
from arena.planted import tallies
from arena.planted.faults import FAULTS
from arena.planted.tallies import FaultTally, HarmlessTally, PlantedTrial
from arena.storage.database import sole_run
from arena.storage.files import file_index
from arena.storage.findings import save_findings
from arena.storage.planted import load_trials, save_trials
from arena.suites import SUITES

_BATCH = 8  # Prompts whose copies are in memory together.
_EXAMPLES = 4  # Missed pairs that are kept of each fault.
_NOT_SUFFICIENT = (
    "Passing is necessary, not sufficient: your models' real faults are subtler than these. "
    "Only people's votes show whether a judge ranks as they would."
)


@dataclass(frozen=True)
class JudgeTally:
    """`seconds` and `cost` are what its verdicts took when they were first given."""

    judge: str
    planted: list[FaultTally]
    harmless: list[HarmlessTally]
    seconds: float
    cost: float | None


@dataclass(frozen=True)
class PlantedAudit(Result):
    """How a judge fares on planted faults. The guide to judges defines each figure.

    judges: this one first, and then every other that was audited on these outputs.
    findings: what boards will say of this judge, from all of its audits.
    failed: the pairs that the judge failed on, or had no budget left for.
    calls, cost, seconds: what this audit took, which is nothing for stored verdicts.
    """

    outputs: str
    judge: str
    prompts: int
    planted: list[FaultTally]
    harmless: list[HarmlessTally]
    judges: list[JudgeTally] = field(repr=False)
    findings: list[Finding]
    calls: int
    failed: int
    cost: float | None
    seconds: float
    notes: list[str]
    _missed: list[tuple[PlantedPair, float]] = field(repr=False)

    @property
    def prefers_damage(self) -> bool:
        return any(finding.undermines for finding in self.findings)


def audit_planted(options: AuditOptions) -> PlantedAudit | Plan:
    kept = None if options.dry_run else options.db
    with file_index(kept) if kept else nullcontext(FileIndex()) as files:
        dataset = load_dataset(
            options.benchmark,
            options.prompts,
            layout=options.layout,
            reading=options.reading,
            files=files,
            ranked=False,
            suites=SUITES,
        )
    sitting = _Sitting(options, dataset)
    with sole_run(kept) if kept else nullcontext():
        return wait_for(sitting.plan()) if options.dry_run else wait_for(sitting.audit())


class _Sitting:
    """One judge before one set of outputs."""

    def __init__(self, options: AuditOptions, dataset: Dataset) -> None:
        self._options, self._dataset = options, dataset
        self._task: Task = dataset.task or task_of(dataset.prompts, dataset.outputs.values())
        self._planter = Planter(dataset, self._task, options.seed)
        self._prompts = self._planter.prompts[: options.limit or PLANTED_PROMPTS]
        self._runner = Runner(
            options.judge, db=options.db, votes=options.votes, dry=options.dry_run
        )
        self._audited = digest_json(sorted(output.digest for output in dataset.outputs.values()))
        self._trials: list[PlantedTrial] = []
        self._missed: list[tuple[PlantedPair, float]] = []
        self._notes = [f"Left out: {problem}" for problem in dataset.problems]
        self._seconds, self._spent = 0.0, False

    async def plan(self) -> Plan:
        outputs, calls, usage, seconds, note = 0, 0, NO_USAGE, 0.0, ""
        async with self._runner:
            async for referee, pairs in self._batches():
                unpaid: Unpaid = {}
                for pair in pairs:
                    unpaid |= referee.unpaid(pair.prompt, pair.original, pair.copy)
                shown, needed = _as_dataset(pairs), sum(unpaid.values())
                part, note = await referee.estimate(shown, needed)
                seconds += cpu_seconds(referee.judge, shown, needed, referee.votes)
                outputs += len(shown.outputs)
                calls += needed
                usage += part
        return Plan(
            board="",
            judge=referee.judge.name,
            models=len(self._dataset.models),
            prompts=len(self._prompts),
            outputs=outputs,
            preview=(f"Prompts whose outputs get faults: {len(self._prompts):,}.",),
            least_calls=calls,
            most_calls=calls,
            tokens=usage.prompt_tokens + usage.completion_tokens,
            cost=usage.cost,
            note=note,
            seconds=seconds or None,
        )

    async def audit(self) -> PlantedAudit:
        async with self._runner as runner:
            async for referee, pairs in self._batches():
                await self._ask(referee, pairs)
            stated = await asyncio.to_thread(referee.judge.findings, self._dataset)
        if runner.last_failure:
            self._notes.append(f"Run again to retry the failed calls. Last: {runner.last_failure}")
        if all(trial.lead is None for trial in self._trials):
            raise JudgeError(f"The judge gave no verdict. {self._notes[-1]}")
        self._notes += [finding.message for finding in stated]
        return await asyncio.to_thread(self._conclude, referee)

    async def _batches(self) -> AsyncIterator[tuple[Referee, list[PlantedPair]]]:
        referee = None
        for start in range(0, len(self._prompts), _BATCH):
            made = await map_concurrently(
                lambda prompt: asyncio.to_thread(self._planter.pairs, prompt),
                self._prompts[start : start + _BATCH],
                2,
            )
            if pairs := [pair for own in made for pair in own]:
                referee = referee or await self._referee(pairs)
                yield referee, pairs
            if self._spent:
                return
            if self._options.progress:
                self._options.progress(start + len(made), len(self._prompts))
        if referee is None:
            raise InputError(f"{self._options.benchmark} has no output that can take a fault.")

    async def _referee(self, pairs: list[PlantedPair]) -> Referee:
        # A scorer is known by its scores on the outputs or, if it has only audited, on the copies.
        outputs = {**self._dataset.outputs, **_as_dataset(pairs).outputs}
        shown = Dataset(self._dataset.prompts, self._dataset.models, outputs)
        referee, *others = await self._runner.referees(self._task, shown=shown)
        if others:
            raise InputError("--planted audits one rubric at a time. Give one, and no --criteria.")
        referee.judge.check(self._prompts)
        if not referee.judge.covers(pairs[0].prompt, pairs[0].copy):
            raise InputError(
                f"{referee.judge.name} cannot score a damaged copy, since it knows outputs only "
                "by name. Audit the scorer itself, as --judge python:FILE:NAME."
            )
        return referee

    async def _ask(self, referee: Referee, pairs: list[PlantedPair]) -> None:
        async def lead(pair: PlantedPair) -> float | None:
            try:
                return await _lead(referee, pair)
            except VerdictError:
                return None
            except BudgetSpentError as error:
                if not self._spent:
                    self._notes.append(f"{error} Run again to go on, or give a lower --limit.")
                self._spent = True
                return None

        started, before = time.perf_counter(), self._runner.usage.cost or 0
        new = [bool(referee.unpaid(pair.prompt, pair.original, pair.copy)) for pair in pairs]
        leads = await map_concurrently(lead, pairs, 2 * referee.concurrency)
        seconds, cost = time.perf_counter() - started, self._runner.usage.cost
        self._seconds += seconds
        paid = [is_new and ahead is not None for is_new, ahead in zip(new, leads, strict=True)]
        for pair, ahead, is_paid in zip(pairs, leads, paid, strict=True):
            part = is_paid / max(1, sum(paid))
            trial = PlantedTrial(
                kind=self._planter.kind,
                fault=pair.fault.name,
                strength=pair.strength,
                prompt=pair.prompt.digest,
                copy=pair.copy.digest,
                lead=ahead,
                seconds=part * seconds,
                cost=None if cost is None else part * (cost - before),
                trained_on=any(pair.fault.name in j.trained_on for j in leaves(referee.judge)),
            )
            self._trials.append(trial)
            if ahead is not None and ahead <= 0 and not pair.fault.harmless:
                self._keep_example(pair, ahead)

    def _keep_example(self, pair: PlantedPair, lead: float) -> None:
        kept = Counter(each.fault.name for each, _ in self._missed)
        if pair.strength == "plain" and kept[pair.fault.name] < _EXAMPLES:
            self._missed.append((pair, lead))

    def _conclude(self, referee: Referee) -> PlantedAudit:
        """Store the trials, and derive the judge's findings from these and all earlier ones."""
        judge, db = referee.judge, self._options.db
        own = judge.fingerprint, judge.name, self._audited
        stored = {own: self._trials}
        if db:
            save_trials(db, judge.fingerprint, self._audited, self._trials)
            stored = load_trials(db)
        audits = {key[2]: trials for key, trials in stored.items() if key[0] == judge.fingerprint}
        findings = tallies.findings_on(judge.name, audits.values())
        if db:
            kinds = tallies.PREFERS, tallies.MISSES
            save_findings(db, findings, judge=judge.fingerprint, kinds=kinds)
        first_time = {(t.prompt, t.copy): t for t in audits[self._audited]}
        trials = [first_time.get((t.prompt, t.copy), t) for t in self._trials]
        mine = _tally(judge.name, trials)
        others = [
            _tally(name if name != judge.name else f"{name} ({fingerprint[:8]})", theirs)
            for (fingerprint, name, audited), theirs in stored.items()
            if audited == self._audited and fingerprint != judge.fingerprint
        ]
        return PlantedAudit(
            outputs=str(self._options.benchmark),
            judge=judge.name,
            prompts=len({trial.prompt for trial in trials}),
            planted=mine.planted,
            harmless=mine.harmless,
            judges=[mine, *others],
            findings=findings,
            calls=self._runner.calls,
            failed=sum(trial.lead is None for trial in trials),
            cost=self._runner.usage.cost,
            seconds=self._seconds,
            notes=[*self._notes, *self._caveats(mine.planted), _NOT_SUFFICIENT],
            _missed=self._missed,
        )

    def _caveats(self, planted: Sequence[FaultTally]) -> list[str]:
        faults, tried = FAULTS[self._planter.kind], {trial.fault for trial in self._trials}
        named = {
            "The judge was trained on these, so catching them shows less": [
                each.fault for each in planted if each.trained_on
            ],
            "Too few prompts to be sure of": [
                each.fault for each in planted if each.sight == "unsure"
            ],
            "These may miss the person, and make no finding": [
                each.fault for each in planted if faults[each.fault].rough
            ],
            "No output could take": [
                name
                for name, fault in faults.items()
                if not (name in tried or fault.harmless or fault.rough)
            ],
        }
        return [f"{text}: {listed(names, 20)}." for text, names in named.items() if names]


async def _lead(referee: Referee, pair: PlantedPair) -> float:
    """How far the original is ahead, over both orders: in scores, log-odds or else wins.

    Scores that a board would tie, tie here too.
    """
    if referee.judge.pointwise:
        said = await referee.verdicts(pair.prompt, pair.original, pair.copy)
        if not said:
            return 0.0
        sides = said[: referee.votes], said[referee.votes :]
        original, copy = (Verdict(fmean(vote.log_odds for vote in side)) for side in sides)
        return verdict_of_scores(original, copy, tie_of(referee.judge.settings)).log_odds
    battle = await referee.battle(pair.prompt, pair.original, pair.copy)
    return 2 * battle.share - 1 if math.isnan(battle.margin) else battle.margin


def _as_dataset(pairs: list[PlantedPair]) -> Dataset:
    return to_dataset((pair.prompt, (pair.original, pair.copy)) for pair in pairs)


def _tally(judge: str, trials: list[PlantedTrial]) -> JudgeTally:
    costs = [trial.cost for trial in trials if trial.cost is not None]
    return JudgeTally(
        judge=judge,
        planted=tallies.tally_faults(trials),
        harmless=tallies.tally_harmless(trials),
        seconds=sum(trial.seconds for trial in trials),
        cost=sum(costs) if costs else None,
    )

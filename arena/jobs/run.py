"""The main job: read the outputs, play the matches, store the verdicts, rank."""

import asyncio
import logging
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack, asynccontextmanager
from dataclasses import asdict, dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from arena.core.blocking import wait_for
from arena.core.content import Dataset
from arena.core.errors import InputError, JudgeError, listed
from arena.formats.layouts.registry import load_dataset
from arena.jobs import leaderboard as boards
from arena.jobs.tournament import Progress, Rules, Tournament
from arena.judges.loading import judge_names, using_judge
from arena.judges.protocol import BaseJudge, Judge, name_of
from arena.judges.referee import output_key
from arena.judges.spec import JudgeSpec
from arena.judges.vlm.rubric import task_of
from arena.ranking.results import Leaderboard
from arena.storage.battles import load_evidence
from arena.storage.database import sole_run
from arena.storage.files import load_file_index, save_file_index
from arena.storage.ledger import StoredLedger
from arena.storage.runs import Run, begin_run, finish_run

log = logging.getLogger(__name__)

Table: TypeAlias = str | PathLike[str] | pd.DataFrame


@dataclass(frozen=True)
class Job:
    """A run, as it was asked for."""

    outputs: Table
    prompts: Table | None
    judge: Judge | JudgeSpec
    rules: Rules
    db: Path


@dataclass(frozen=True)
class Plan:
    """What a run would do. The two counts differ where results decide the later matches."""

    judge: str
    models: int
    prompts: int
    outputs: int
    least_calls: int
    most_calls: int

    @property
    def summary(self) -> str:
        calls = f"{self.most_calls:,} judge calls"
        if self.least_calls != self.most_calls:
            calls = f"from {self.least_calls:,} to {calls}, depending on the verdicts"
        return f"For {self.outputs:,} outputs, this run would make {calls}."


def run(
    outputs: Table,
    *,
    prompts: Table | None = None,
    judge: Judge | str | Sequence[str] | None = None,
    model: str | None = None,
    protocol: str | None = None,
    rubric: str | PathLike[str] | None = None,
    schedule: str = "adaptive",
    budget: int | None = None,
    precision: float | None = None,
    top: int | None = None,
    baseline: str | None = None,
    votes: int = 1,
    seed: int = 0,
    db: str | PathLike[str] = "arena.duckdb",
) -> Leaderboard:
    """Judge models' outputs against each other and rank the models, as `arena run` does.

    `outputs` is a folder or a manifest table. `judge` is what `--judge` takes, a list of replicas,
    or a Judge. Verdicts are kept in `db`, so a repeated run makes no call. Matches whose calls
    failed are left out and counted in the result's `failed`.

    Raises InputError for bad input, and JudgeError if the judge cannot go on.
    """
    rules = Rules(schedule, budget, precision, top, baseline, votes, seed)
    described = _describe(judge, model, protocol, rubric)
    return wait_for(execute(Job(outputs, prompts, described, rules, Path(db))))


async def run_async(
    outputs: Table,
    *,
    prompts: Table | None = None,
    judge: Judge | str | Sequence[str] | None = None,
    model: str | None = None,
    protocol: str | None = None,
    rubric: str | PathLike[str] | None = None,
    schedule: str = "adaptive",
    budget: int | None = None,
    precision: float | None = None,
    top: int | None = None,
    baseline: str | None = None,
    votes: int = 1,
    seed: int = 0,
    db: str | PathLike[str] = "arena.duckdb",
) -> Leaderboard:
    """`run`, on the caller's event loop. Cancelling it keeps the finished verdicts."""
    rules = Rules(schedule, budget, precision, top, baseline, votes, seed)
    described = _describe(judge, model, protocol, rubric)
    return await execute(Job(outputs, prompts, described, rules, Path(db)))


async def execute(job: Job, progress: Progress | None = None) -> Leaderboard:
    """Carry a run out."""
    with sole_run(job.db):
        calls, last_failure = await _play(job, progress)
        evidence = await asyncio.to_thread(load_evidence, job.db)
    if evidence.battles is None or evidence.battles.empty:
        if last_failure:
            raise JudgeError(
                f"No battle could be judged. The last cause: {last_failure}\n"
                "`arena status` shows the replies."
            )
        raise InputError(f"No match was played. {evidence.settings['stop']['message']}")
    if last_failure:
        log.warning(
            "Matches without a battle: %s. Run again to retry them. The last cause: %s",
            *(f"{evidence.failed:,}", last_failure),
        )
    return replace(await asyncio.to_thread(boards.rank, evidence), calls=calls)


async def plan(job: Job) -> Plan:
    """Check everything and count the calls, without making one or changing the database."""
    async with _prepared(job, keep=False) as (dataset, judge, begun):
        ledger = StoredLedger(job.db, judge)
        ledger.load()
        calls = Tournament(dataset, judge, ledger, job.rules, begun).count_calls()
    sizes = len(dataset.models), len(dataset.prompts), len(dataset.outputs)
    return Plan(name_of(judge), *sizes, *calls)


async def _play(job: Job, progress: Progress | None) -> tuple[int, str | None]:
    """The calls made, and the cause of the last failure."""
    async with (
        _prepared(job, keep=True) as (dataset, judge, begun),
        StoredLedger(job.db, judge) as ledger,
    ):
        tournament = await asyncio.to_thread(Tournament, dataset, judge, ledger, job.rules, begun)
        await tournament.play(progress)
        notes = judge.notes(dataset) if isinstance(judge, BaseJudge) else ()
    await asyncio.to_thread(finish_run, job.db, begun.number, asdict(tournament.stop), notes)
    return tournament.referee.calls, tournament.last_failure


@asynccontextmanager
async def _prepared(job: Job, *, keep: bool) -> AsyncIterator[tuple[Dataset, Judge, Run]]:
    """The checked dataset, its judge, and the run's start in the database."""
    dataset = await asyncio.to_thread(_load, job, keep)
    task = dataset.task or task_of(dataset.prompts, dataset.outputs.values())
    wanted = job.judge
    if isinstance(wanted, JudgeSpec):
        wanted = replace(wanted, votes=job.rules.votes, db=job.db)
    with ExitStack() as stack:
        judge = await asyncio.to_thread(stack.enter_context, using_judge(wanted, task))
        dataset = _playable(dataset, judge)
        job.rules.check(dataset)
        if job.rules.votes > 1 and getattr(judge, "settings", {}).get("temperature") == 0:
            log.warning("At temperature 0 every vote is the same. Raise it, or cast one vote.")
        log.info(
            "%s models, %s prompts, judged by %s.",
            *(len(dataset.models), f"{len(dataset.prompts):,}", name_of(judge)),
        )
        begun = await asyncio.to_thread(
            begin_run,
            *(job.db, judge, dataset, partial(output_key, judge)),
            source="a DataFrame" if isinstance(job.outputs, pd.DataFrame) else str(job.outputs),
            settings=asdict(job.rules),
            votes=job.rules.votes,
            keep=keep,
        )
        if begun.absent:
            log.warning("Not in this run, but their verdicts are kept: %s.", listed(begun.absent))
        yield dataset, judge, begun


def _load(job: Job, keep: bool) -> Dataset:
    files = load_file_index(job.db)
    prompts = None if job.prompts is None else _table(job.prompts)
    dataset = load_dataset(_table(job.outputs), prompts, files=files)
    if dataset.problems:
        log.warning("Left out:\n  %s", listed(dataset.problems, 50, "\n  "))
    if keep:
        save_file_index(job.db, files)
    return dataset


def _table(given: Table) -> Path | pd.DataFrame:
    return given if isinstance(given, pd.DataFrame) else Path(given)


def _playable(dataset: Dataset, judge: Judge) -> Dataset:
    """Leave out what the judge can say nothing of, and make sure that a match is left."""
    if isinstance(judge, BaseJudge):
        prompts = {prompt.id: prompt for prompt in dataset.prompts}
        unknown = {k for k, out in dataset.outputs.items() if not judge.covers(prompts[k[0]], out)}
        if unknown:
            names = listed([f"{model}/{prompt}" for prompt, model in sorted(unknown)])
            log.warning("Left out, since %s has nothing on them: %s.", judge.name, names)
            kept = {key: output for key, output in dataset.outputs.items() if key not in unknown}
            dataset = replace(dataset, outputs=kept)
    if max(Counter(prompt for prompt, _ in dataset.outputs).values(), default=0) < 2:
        raise InputError(
            "No prompt has usable outputs from two models, so there is nothing to compare. "
            "Check that the models' files are named by the same prompt ids."
        )
    return dataset


def _describe(
    judge: Judge | str | Sequence[str] | None,
    model: str | None,
    protocol: str | None,
    rubric: str | PathLike[str] | None,
) -> Judge | JudgeSpec:
    if isinstance(judge, Judge):
        if model or protocol or rubric:
            raise InputError("This judge is loaded: give model, protocol and rubric to load_judge.")
        return judge
    return JudgeSpec(judge_names(judge), model, protocol, None if rubric is None else str(rubric))

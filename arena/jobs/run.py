"""The main job: read the outputs, play the matches, store the verdicts, rank."""

import asyncio
import logging
from collections import Counter
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeAlias

import pandas as pd

from arena.core.content import Dataset
from arena.core.errors import InputError, JudgeError, listed
from arena.core.tasks import wait_for
from arena.formats.layouts.registry import load_dataset
from arena.jobs.leaderboard import rank
from arena.jobs.tournament import Progress, Rules, Tournament
from arena.judges.interface import Judge
from arena.judges.referee import Referee
from arena.judges.runner import Runner, describe
from arena.judges.spec import JudgeSpec
from arena.judges.vlm.rubric import task_of
from arena.ranking.results import Leaderboard
from arena.storage.battles import load_evidence
from arena.storage.database import sole_run
from arena.storage.files import load_file_index, save_file_index
from arena.storage.runs import Run, begin_run, finish_run

log = logging.getLogger(__name__)

Table: TypeAlias = str | PathLike[str] | pd.DataFrame


@dataclass(frozen=True)
class RunRequest:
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
    db: str | PathLike[str] | None = "arena.duckdb",
) -> Leaderboard:
    """Judge models' outputs against each other and rank the models, as `arena run` does.

    `outputs` is a folder or a manifest table. `judge` is what `--judge` takes, a list of replicas,
    or a Judge. Verdicts are kept in `db`, so a repeated run makes no call; with None they are
    not kept. Matches whose calls failed are left out and counted in the result's `failed`.

    Raises InputError for bad input, and JudgeError if the judge cannot go on.
    """
    return wait_for(run_async(**locals()))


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
    db: str | PathLike[str] | None = "arena.duckdb",
) -> Leaderboard:
    """`run`, on the caller's event loop. Cancelling it keeps the finished verdicts."""
    rules = Rules(schedule, budget, precision, top, baseline, votes, seed)
    described = describe(judge, model=model, protocol=protocol, rubric=rubric)
    with TemporaryDirectory() if db is None else nullcontext("") as folder:
        path = Path(folder, "arena.duckdb" if db is None else db)
        return await execute_run(RunRequest(outputs, prompts, described, rules, path))


async def execute_run(request: RunRequest, progress: Progress | None = None) -> Leaderboard:
    """Carry a run out."""
    with sole_run(request.db):
        async with _runner(request) as runner:
            dataset, referee, begun = await _prepare(request, runner, keep=True)
            tournament = await asyncio.to_thread(Tournament, dataset, referee, request.rules, begun)
            await tournament.play(progress)
            notes = referee.judge.notes(dataset)
        stop = asdict(tournament.stop)
        await asyncio.to_thread(finish_run, request.db, begun.number, stop, notes)
        evidence = await asyncio.to_thread(load_evidence, request.db)
    if evidence.battles is None or evidence.battles.empty:
        if runner.last_failure:
            raise JudgeError(
                f"No battle could be judged. The last cause: {runner.last_failure}\n"
                "`arena status` shows the replies."
            )
        raise InputError(f"No match was played. {stop['message']}")
    if runner.last_failure:
        log.warning(
            "Matches without a battle: %s. Run again to retry them. The last cause: %s",
            *(f"{evidence.failed:,}", runner.last_failure),
        )
    return replace(await asyncio.to_thread(rank, evidence), calls=runner.calls)


async def plan_run(request: RunRequest) -> Plan:
    """Check everything and count the calls, without making one or changing the database."""
    async with _runner(request) as runner:
        dataset, referee, begun = await _prepare(request, runner, keep=False)
        calls = Tournament(dataset, referee, request.rules, begun).count_calls()
    sizes = len(dataset.models), len(dataset.prompts), len(dataset.outputs)
    return Plan(referee.judge.name, *sizes, *calls)


def _runner(request: RunRequest) -> Runner:
    rules = request.rules
    return Runner(request.judge, db=request.db, votes=rules.votes, budget=rules.budget)


async def _prepare(
    request: RunRequest, runner: Runner, *, keep: bool
) -> tuple[Dataset, Referee, Run]:
    """The checked dataset, its referee, and the run's start in the database."""
    dataset = await asyncio.to_thread(_load, request, keep)
    task = dataset.task or task_of(dataset.prompts, dataset.outputs.values())
    referee = await runner.referee(task)
    dataset, judge = _playable(dataset, referee), referee.judge
    request.rules.check(dataset)
    log.info(
        "%s models, %s prompts, judged by %s.",
        *(len(dataset.models), f"{len(dataset.prompts):,}", judge.name),
    )
    begun = await asyncio.to_thread(
        begin_run,
        *(request.db, judge, dataset, judge.key),
        source="a DataFrame" if isinstance(request.outputs, pd.DataFrame) else str(request.outputs),
        settings=asdict(request.rules),
        votes=request.rules.votes,
        keep=keep,
    )
    if begun.absent:
        log.warning("Not in this run, but their verdicts are kept: %s.", listed(begun.absent))
    return dataset, referee, begun


def _load(request: RunRequest, keep: bool) -> Dataset:
    files = load_file_index(request.db)
    prompts = None if request.prompts is None else _table(request.prompts)
    dataset = load_dataset(_table(request.outputs), prompts, files=files)
    if dataset.problems:
        log.warning("Left out:\n  %s", listed(dataset.problems, 50, "\n  "))
    if keep:
        save_file_index(request.db, files)
    return dataset


def _table(given: Table) -> Path | pd.DataFrame:
    return given if isinstance(given, pd.DataFrame) else Path(given)


def _playable(dataset: Dataset, referee: Referee) -> Dataset:
    """Leave out what the judge cannot score, and make sure that a match is left."""
    prompts = {prompt.id: prompt for prompt in dataset.prompts}
    outputs = ((key, prompts[key[0]], output) for key, output in dataset.outputs.items())
    if unknown := referee.left_out(outputs, lambda key: f"{key[1]}/{key[0]}"):
        kept = {key: output for key, output in dataset.outputs.items() if key not in unknown}
        dataset = replace(dataset, outputs=kept)
    if max(Counter(prompt for prompt, *_ in dataset.outputs).values(), default=0) < 2:
        raise InputError(
            "No prompt has usable outputs from two models, so there is nothing to compare. "
            "Check that the models' files are named by the same prompt ids."
        )
    return dataset


Job, execute = RunRequest, execute_run

"""The main job: read the outputs, play the matches, store the verdicts, rank."""

import asyncio
import inspect
import logging
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager, nullcontext
from dataclasses import asdict, dataclass, replace
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, ParamSpec, TypeAlias, TypeVar

import numpy as np
import pandas as pd

from arena.core.errors import InputError, JudgeError, listed
from arena.core.tasks import wait_for
from arena.core.usage import NO_USAGE
from arena.formats.choices import Columns
from arena.formats.layouts.listing import preview
from arena.jobs.blind_judge import BlindJudgeError
from arena.jobs.leaderboard import rank
from arena.jobs.run_request import RunRequest, RunSettings
from arena.jobs.run_setup import Lineup, arena_to_join, line_up
from arena.jobs.tournament import Progress, Tournament
from arena.judges.interface import Judge
from arena.judges.runner import Runner, describe
from arena.matchmaking.interface import Stop
from arena.ranking.results import Leaderboard
from arena.storage.battles import load_evidence
from arena.storage.database import sole_run
from arena.storage.runs import Run, finish_run, start_run

log = logging.getLogger(__name__)

P = ParamSpec("P")
T = TypeVar("T")
Place: TypeAlias = str | PathLike[str]

_FOLLOWED = Stop("complete", "It was judged on the same matches as the run's last rubric.")
_AFTER_TOP = (
    "--top stops once a lead is clear and tests the other models mostly against the leaders, so "
    "the first rating runs a little high and the intervals a little narrow. To publish every "
    "rating, run again without it: the verdicts are reused."
)


@dataclass(frozen=True)
class Plan:
    """What a run would do.

    least_calls, most_calls: they differ where results decide the later matches.
    tokens, cost: estimates for `most_calls`. The cost is in dollars, or None without a price.
    note: how rough those are.
    preview: a few prompts, with the files that were paired to them.
    """

    judge: str
    models: int
    prompts: int
    outputs: int
    least_calls: int
    most_calls: int
    tokens: int
    cost: float | None
    note: str
    preview: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return {**asdict(self), "preview": list(self.preview), "calls": 0}


@contextmanager
def _request(
    outputs: Place | pd.DataFrame | Mapping[str, Place],
    *,
    prompts: Place | pd.DataFrame | None = None,
    judge: Judge | str | Sequence[str] | None = None,
    model: str | None = None,
    protocol: str | None = None,
    rubric: Place | Sequence[Place] | None = None,
    criteria: bool = False,
    schedule: str = "adaptive",
    budget: int | None = None,
    max_cost: float | None = None,
    price: str | tuple[float, float] | None = None,
    precision: float | None = None,
    top: int | None = None,
    baseline: str | None = None,
    votes: int = 1,
    seed: int = 0,
    layout: str | None = None,
    columns: Columns = None,
    cluster: str | None = None,
    shard: str | None = None,
    add: bool = False,
    db: Place | None = "arena.duckdb",
) -> Iterator[RunRequest]:
    rules = RunSettings(schedule, budget, precision, top, baseline, votes, seed, cluster, shard)
    options = {"rubric": rubric, "criteria": criteria, "max_cost": max_cost, "price": price}
    described = describe(judge, model=model, protocol=protocol, **options)
    if not isinstance(outputs, str | PathLike | pd.DataFrame | Mapping):
        raise InputError(
            f"outputs is a {type(outputs).__name__}. Give a folder, a table, or a dict of folders."
        )
    given = {n: Path(f) for n, f in outputs.items()} if isinstance(outputs, Mapping) else outputs
    with TemporaryDirectory() if db is None else nullcontext("") as folder:
        path = Path(folder, "arena.duckdb" if db is None else db)
        yield RunRequest(_path(given), _path(prompts), described, rules, path, layout, columns, add)


def _path(given: Any) -> Any:
    return Path(given) if isinstance(given, str | PathLike) else given


def _arguments_of(model: Callable[P, object]) -> Callable[[Callable[..., T]], Callable[P, T]]:
    """Show `model`'s arguments to `help`, editors and type checkers as a function's own."""

    def show(function: Any) -> Any:
        result = inspect.signature(function).return_annotation
        function.__signature__ = inspect.signature(model).replace(return_annotation=result)
        return function

    return show


@_arguments_of(_request)
def run(*args: Any, **options: Any) -> Leaderboard:
    """Judge models' outputs against each other and rank the models, as `arena run` does.

    `outputs` is a folder, a manifest table, or a dict of folders by model. `judge` is what
    `--judge` takes, a list of replicas, or a Judge. The other arguments are the command's flags;
    `rubric` may be a list, and `columns` a dict. Verdicts are kept in `db`, so a repeated run makes
    no call; with None they are not kept. Matches whose calls failed are left out and counted in the
    result's `failed`.

    Raises InputError for bad input, and JudgeError if the judge cannot go on.
    """
    return wait_for(run_async(*args, **options))


@_arguments_of(_request)
async def run_async(*args: Any, **options: Any) -> Leaderboard:
    """`run`, on the caller's event loop. Cancelling it keeps the finished verdicts."""
    with _request(*args, **options) as request:
        return await execute_run(request)


@_arguments_of(_request)
def dry_run(*args: Any, **options: Any) -> Plan:
    """Check what `run` would be given, and estimate its calls, tokens and cost.

    It makes no judge call and changes nothing.
    """
    with _request(*args, **options) as request:
        return wait_for(plan_run(request))


async def execute_run(request: RunRequest, progress: Progress | None = None) -> Leaderboard:
    with sole_run(request.db):
        async with _begun(request, keep=True) as (runner, lineup, runs, tournament):
            try:
                stop = await tournament.play(progress)
            except BlindJudgeError as error:
                stop = Stop("blind", str(error))
            notes = [referee.judge.notes(lineup.roster.dataset) for referee in lineup.referees]
        await asyncio.to_thread(_finish, request, lineup, runs, stop, notes)
        evidence = await asyncio.to_thread(load_evidence, request.db)
    if stop.reason == "blind":
        raise JudgeError(stop.message)
    if evidence.battles is None or evidence.battles.empty:
        if runner.last_failure:
            raise JudgeError(
                f"No battle could be judged. The last cause: {runner.last_failure}\n"
                "`arena status` shows the replies."
            )
        if not request.rules.shard:  # With few prompts or a small budget, a shard may be empty.
            raise InputError(f"No match was played. {stop.message}")
    if runner.last_failure:
        log.warning(
            "Some matches have no battle. Run again to retry them. The last cause: %s",
            runner.last_failure,
        )
    return replace(await asyncio.to_thread(rank, evidence), calls=runner.calls)


async def plan_run(request: RunRequest) -> Plan:
    async with _begun(request, keep=False) as (runner, lineup, _, tournament):
        least, most = await asyncio.to_thread(tournament.count_calls)
        referees, given = lineup.referees, lineup.given
        each = sum(referee.judge.calls_per_verdict for referee in referees)
        usage, note = NO_USAGE, ""
        for referee in referees:
            part, note = await referee.estimate(
                given, most * referee.judge.calls_per_verdict // each
            )
            usage += part
    if runner.max_cost is not None and (usage.cost or 0) > runner.max_cost:
        note = f"{note} --max-cost would stop it at ${runner.max_cost:g}.".strip()
    roster = lineup.roster
    prompts, outputs = len(roster.dataset.prompts), int(lineup.assigned.sum())
    if request.rules.shard:
        prompts = len(np.unique(roster.prompt[lineup.assigned]))
    return Plan(
        *(referees[-1].judge.name, len(roster.dataset.models), prompts, outputs, least, most),
        *(usage.prompt_tokens + usage.completion_tokens, usage.cost, note, tuple(preview(given))),
    )


@asynccontextmanager
async def _begun(
    request: RunRequest, *, keep: bool
) -> AsyncIterator[tuple[Runner, Lineup, list[Run], Tournament]]:
    """A checked run, entered in the database if it is to be kept."""
    rules, joined = request.rules, await arena_to_join(request) if request.add else None
    if joined:
        cluster = rules.cluster or joined[0].settings.get("cluster")
        rules = replace(rules, votes=max(rules.votes, joined[0].votes), cluster=cluster)
    async with Runner(
        request.judge, db=request.db, votes=rules.votes, budget=rules.budget
    ) as runner:
        lineup = await line_up(replace(request, rules=rules), runner, joined, keep=keep)
        judges, dataset = [referee.judge for referee in lineup.referees], lineup.roster.dataset
        log.info(
            "%s models, %s prompts, judged by %s.",
            *(len(dataset.models), f"{len(dataset.prompts):,}", listed([j.name for j in judges])),
        )
        # Several rubrics are peers. One rubric's criteria are shown beside it.
        peers = len(getattr(request.judge, "rubrics", ())) > 1
        criteria = {judge.rubric: judge.fingerprint for judge in judges[: None if peers else -1]}
        runs = [
            await asyncio.to_thread(
                start_run,
                *(request.db, judge, lineup.roster),
                source=request.source,
                settings=rules.stored(runner.max_cost),
                criteria=criteria if judge is judges[-1] else {},
                adding=request.add,
                keep=keep,
            )
            for judge in judges
        ]
        if runs[-1].absent:
            log.warning(
                "Not in this run, but their verdicts are kept: %s.", listed(runs[-1].absent)
            )
        runner.count_as_spent(sum(each.spent for each in runs))
        yield runner, lineup, runs, await asyncio.to_thread(Tournament, lineup, runs, rules)


def _finish(
    request: RunRequest, lineup: Lineup, runs: list[Run], stop: Stop, notes: list[tuple[str, ...]]
) -> None:
    prompts: set[str] | None = None
    if stop.reason == "blind":
        prompts = set()
    elif request.rules.shard:
        prompts = {lineup.roster.names[place][0] for place in np.flatnonzero(lineup.assigned)}
    for each, own in zip(runs, notes, strict=True):
        ending, models = (stop, lineup.given.models) if each is runs[-1] else (_FOLLOWED, None)
        own += (_AFTER_TOP,) if request.rules.top else ()
        finish_run(request.db, each.number, asdict(ending), own, prompts=prompts, models=models)

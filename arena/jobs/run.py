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
from typing import Any, NamedTuple, ParamSpec, TypeAlias, TypeVar

import numpy as np
import pandas as pd

from arena.core.errors import InputError, JudgeError, listed
from arena.core.findings import NOTE, Finding
from arena.core.tasks import wait_for
from arena.core.usage import NO_USAGE
from arena.inputs.choices import Columns
from arena.inputs.layouts.listing import preview
from arena.jobs.blind_judge import BlindJudgeError
from arena.jobs.checks import check_outputs, prepare_videos, sharing_decodes
from arena.jobs.leaderboard import rank
from arena.jobs.run_board import Target, aim
from arena.jobs.run_request import RunRequest, RunSettings
from arena.jobs.run_setup import Lineup, line_up, ranking_to_continue
from arena.jobs.tournament import Progress, Tournament
from arena.judges.interface import Judge
from arena.judges.runner import Runner, describe
from arena.matchmaking.interface import Stop
from arena.ranking.results import Leaderboard
from arena.storage.battles import load_evidence
from arena.storage.boards import Edition, add_edition
from arena.storage.database import sole_run, writing
from arena.storage.findings import store_findings
from arena.storage.runs import Run, carry_runs, finish_run, start_run
from arena.storage.versions import store_edition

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

    board: str
    judge: str
    models: int
    prompts: int
    outputs: int
    preview: tuple[str, ...]
    least_calls: int = 0
    most_calls: int = 0
    tokens: int = 0
    cost: float | None = None
    note: str = ""

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return {**asdict(self), "preview": list(self.preview), "calls": 0}


class _Ending(NamedTuple):
    """Why a run ended, and the models that it dealt with."""

    stop: Stop
    models: list[str] | None


@contextmanager
def _request(
    outputs: Place | pd.DataFrame | Mapping[str, Place] | None = None,
    *,
    board: str | None = None,
    drop: str | Sequence[str] = (),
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
    if not isinstance(outputs, str | PathLike | pd.DataFrame | Mapping | None):
        raise InputError(
            f"outputs is a {type(outputs).__name__}. Give a folder, a table, or a dict of folders."
        )
    given = {n: Path(f) for n, f in outputs.items()} if isinstance(outputs, Mapping) else outputs
    with TemporaryDirectory() if db is None else nullcontext("") as folder:
        path = Path(folder, "arena.duckdb" if db is None else db)
        dropped = (drop,) if isinstance(drop, str) else tuple(drop)
        yield RunRequest(
            _path(given),
            _path(prompts),
            described,
            rules,
            path,
            layout,
            columns,
            add,
            board,
            dropped,
        )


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

    `outputs` is a folder, a manifest table, or a dict of folders by model; without it, the stored
    `board` is judged. `judge` is what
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
    with sole_run(request.db), sharing_decodes():
        target = await asyncio.to_thread(aim, request, keep=True)
        if _only_drops(request):
            edition = await asyncio.to_thread(_drop, request.db, target)
            return await asyncio.to_thread(_ranked, request.db, edition)
        async with _begun(request, target, keep=True) as (runner, lineup, runs, tournament):
            try:
                stop = await tournament.play(progress) if tournament else None
            except BlindJudgeError as error:
                stop = Stop("blind", str(error))
            ending = _Ending(
                stop or Stop("complete", lineup.idle or ""),
                tournament.models if tournament else None,
            )
        await asyncio.to_thread(_finish, request, target, lineup, runs, ending)
        if ending.stop.reason == "blind":
            raise JudgeError(ending.stop.message)
        board = await asyncio.to_thread(_ranked, request.db, runs[-1].ranking.edition)
    if not board.battles and runner.last_failure:
        raise JudgeError(
            f"No battle could be judged. The last cause: {runner.last_failure}\n"
            "`arena status` shows the replies."
        )
    # With few prompts or a small budget, a shard may be empty.
    if not (board.battles or request.rules.shard or lineup.idle):
        raise InputError(f"No match was played. {ending.stop.message}")
    if runner.last_failure:
        log.warning(
            "Some matches have no battle. Run again to retry them. The last cause: %s",
            runner.last_failure,
        )
    return replace(board, calls=runner.calls)


async def plan_run(request: RunRequest) -> Plan:
    target = await asyncio.to_thread(aim, request, keep=False)
    dataset, given = target.dataset, target.given or target.dataset
    plan = Plan(
        board=target.board,
        judge="",
        models=len(dataset.models),
        prompts=len(dataset.prompts),
        outputs=len(dataset.outputs),
        preview=tuple(preview(given)),
    )
    if _only_drops(request):
        return plan
    async with _begun(request, target, keep=False) as (runner, lineup, _, tournament):
        least, most = await asyncio.to_thread(tournament.count_calls) if tournament else (0, 0)
        each = sum(referee.judge.calls_per_verdict for referee in lineup.referees)
        usage, note = NO_USAGE, ""
        for referee in lineup.referees if tournament else ():
            calls = most * referee.judge.calls_per_verdict // each
            part, note = await referee.estimate(given, calls)
            usage += part
    limit = runner.max_cost and runner.max_cost / request.rules.part[1]
    if limit is not None and (usage.cost or 0) > limit:
        note = f"{note} --max-cost would stop it at ${limit:g}.".strip()
    if request.rules.shard:
        plan = replace(plan, prompts=len(np.unique(lineup.roster.prompt[lineup.assigned])))
    return replace(
        plan,
        judge=lineup.referees[-1].judge.name,
        outputs=int(lineup.assigned.sum()),
        least_calls=least,
        most_calls=most,
        tokens=usage.prompt_tokens + usage.completion_tokens,
        cost=usage.cost,
        note=note,
    )


def _only_drops(request: RunRequest) -> bool:
    return request.outputs is None and bool(request.drop) and not request.names_a_judge


def _drop(db: Path, target: Target) -> Edition:
    """Taking models off a board needs no judge: the others' battles stand."""
    last, findings = target.last, check_outputs(target.dataset, db)
    assert last
    models = {model: last.models[model] for model in target.dataset.models}
    with writing(db) as connection:
        edition = add_edition(
            connection, last.board, last.origin, last.prompts, models, last.judge, last.criteria
        )
        if edition != last:
            carry_runs(connection, last, edition)
            store_findings(connection, findings, edition)
    return edition


def _ranked(db: Path, edition: Edition) -> Leaderboard:
    return rank(load_evidence(db, board=edition.label))


@asynccontextmanager
async def _begun(
    request: RunRequest, target: Target, *, keep: bool
) -> AsyncIterator[tuple[Runner, Lineup, list[Run], Tournament | None]]:
    """A checked run, entered in the database if it is to be kept."""
    await asyncio.to_thread(prepare_videos, target.dataset, request.db, keep=keep)
    rules, continued = request.rules, await ranking_to_continue(request, target)
    if request.continues and target.rankings:
        rules = replace(rules, cluster=rules.cluster or target.rankings[0].settings.get("cluster"))
    if continued:
        rules = replace(rules, votes=max(rules.votes, continued[0].votes))
    request = replace(request, rules=rules)
    async with Runner(
        request.judge,
        db=request.db,
        votes=rules.votes,
        budget=rules.budget,
        share=1 / rules.part[1],
        dry=not keep,
    ) as runner:
        lineup = await line_up(request, target, runner, continued)
        log.info(
            "Board %s: %s models, %s prompts, judged by %s.",
            target.board,
            len(target.dataset.models),
            f"{len(target.dataset.prompts):,}",
            listed([referee.judge.name for referee in lineup.referees]),
        )
        settings = rules.stored(runner.max_cost)
        runs = await asyncio.to_thread(_start, request, target, lineup, settings, keep)
        runner.count_as_spent(sum(each.spent for each in runs))
        playing = None if lineup.idle else await asyncio.to_thread(Tournament, lineup, runs, rules)
        yield runner, lineup, runs, playing


def _start(
    request: RunRequest, target: Target, lineup: Lineup, settings: dict[str, Any], keep: bool
) -> list[Run]:
    judges = [referee.judge for referee in lineup.referees]
    # Several rubrics are peers. One rubric's criteria are shown beside it.
    peers = len(getattr(request.judge, "rubrics", ())) > 1
    if target.last and target.last.criteria.keys() == {judge.rubric for judge in judges}:
        peers = True
    criteria = {judge.rubric: judge.fingerprint for judge in (judges if peers else judges[:-1])}
    folders = target.given.folders if target.given else {}
    stated = _about_judges(lineup)  # Now too, for a run that is interrupted.
    with writing(request.db, keep=keep) as connection:
        edition = store_edition(
            connection,
            target.board,
            target.origin,
            target.dataset,
            judges[-1].fingerprint,
            criteria,
            kept=target.kept,
            folders={model: str(folder) for model, folder in folders.items()},
        )
        for fingerprint, findings in stated.items():
            store_findings(connection, _faults(findings), edition, fingerprint)
        return [
            start_run(
                connection,
                edition,
                judge,
                lineup.roster,
                source=request.source,
                settings=settings,
                adding=request.continues,
                assigned=lineup.assigned,
            )
            for judge in judges
        ]


def _about_judges(lineup: Lineup) -> dict[str, list[Finding]]:
    judges = (referee.judge for referee in lineup.referees)
    return {judge.fingerprint: list(judge.findings(lineup.roster.dataset)) for judge in judges}


def _faults(stated: list[Finding]) -> list[Finding]:
    return [finding for finding in stated if finding.kind != NOTE]


def _finish(
    request: RunRequest, target: Target, lineup: Lineup, runs: list[Run], ending: _Ending
) -> None:
    """The outputs are checked last, when the judge has decoded most of them anyway."""
    findings, edition = check_outputs(target.dataset, request.db), runs[-1].ranking.edition
    stated = _about_judges(lineup)
    prompts: set[str] | None = None
    if ending.stop.reason == "blind":
        prompts = set()
        blind = Finding("blind_judge", None, len(lineup.roster.names), ending.stop.message, True)
        stated[runs[-1].ranking.fingerprint].append(blind)
    elif request.rules.shard:
        prompts = {lineup.roster.names[place][0] for place in np.flatnonzero(lineup.assigned)}
    with writing(request.db) as connection:
        store_findings(connection, findings, edition)
        for each in runs:
            judge = each.ranking.fingerprint
            store_findings(connection, _faults(stated[judge]), edition, judge)
            notes = tuple(said.message for said in stated[judge] if said.kind == NOTE)
            notes += (_AFTER_TOP,) if request.rules.top else ()
            stop, models = (ending.stop, ending.models) if each is runs[-1] else (_FOLLOWED, None)
            finish_run(connection, each, asdict(stop), notes, prompts=prompts, models=models)

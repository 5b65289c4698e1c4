"""The main job: read the outputs, play the matches, rank."""

import asyncio
import logging
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from arena.core.errors import InputError, JudgeError, listed
from arena.core.options import DEFAULT_DB, public
from arena.core.plain import Result
from arena.core.tasks import wait_for
from arena.core.usage import NO_USAGE
from arena.inputs.layouts.listing import preview
from arena.jobs.blind_judge import BlindJudgeError
from arena.jobs.checks import prepare_videos, sharing_decodes
from arena.jobs.leaderboard import rank
from arena.jobs.run_board import Target, aim
from arena.jobs.run_options import RunOptions
from arena.jobs.run_setup import Lineup, line_up, ranking_to_continue
from arena.jobs.run_store import store_drop, store_finish, store_start
from arena.jobs.tournament import Tournament
from arena.judges.estimates import cpu_seconds
from arena.judges.runner import Runner
from arena.matchmaking.interface import Stop
from arena.ranking.results import Leaderboard
from arena.storage.battles import load_evidence
from arena.storage.boards import Edition
from arena.storage.database import sole_run
from arena.storage.memos import Memos
from arena.storage.runs import Run

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Plan(Result):
    """What a run would do.

    least_calls, most_calls: they differ where results decide the later matches.
    tokens, cost: estimates for `most_calls`. The cost is in dollars, or None without a price.
    note: how rough those are.
    seconds: a rough time for `most_calls` on this machine's CPU, for a judge that runs in process.
    preview: a few prompts, with the files that were paired to them.
    calls: those that the plan itself made, which is none.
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
    seconds: float | None = None
    calls: int = 0


@public(RunOptions, "outputs")
def run(options: RunOptions) -> Leaderboard:
    """Judge models' outputs against each other and rank the models, as `arena run` does.

    `outputs` may also be a DataFrame or a dict of folders by model, and `judge` a function or a
    Judge. With `db=None` no verdict is kept. Matches whose calls failed are left out and counted
    in the result's `failed`.

    Raises InputError for bad input, and JudgeError if the judge cannot go on.
    """
    return wait_for(play(options))


@public(RunOptions, "outputs")
async def run_async(options: RunOptions) -> Leaderboard:
    """`run`, on the caller's event loop. Cancelling it keeps the finished verdicts."""
    return await play(options)


@public(RunOptions, "outputs")
def dry_run(options: RunOptions) -> Plan:
    """Check what `run` would be given, and estimate its calls, tokens, cost and time.

    It makes no judge call and changes nothing.
    """
    with _database(options) as db:
        return wait_for(_plan(options, aim(options, db, keep=False)))


class _Played(NamedTuple):
    """`stop` is why the run ended, if it had to yield a battle."""

    edition: Edition
    calls: int = 0
    last_failure: str | None = None
    stop: Stop | None = None


async def play(options: RunOptions) -> Leaderboard:
    with _database(options) as db, sole_run(db):
        with sharing_decodes():
            played = await _played(options, db)
        board = await asyncio.to_thread(_ranked, db, played.edition)
    if not board.battles and played.last_failure:
        raise JudgeError(
            f"No battle could be judged. The last cause: {played.last_failure}\n"
            "`arena status` shows the replies."
        )
    if not board.battles and played.stop:
        raise InputError(f"No match was played. {played.stop.message}")
    if played.last_failure:
        log.warning(
            "Some matches have no battle. Run again to retry them. The last cause: %s",
            played.last_failure,
        )
    return replace(board, calls=played.calls)


async def _played(options: RunOptions, db: Path) -> _Played:
    """A function of its own, so that the outputs' memory is free again when they are ranked."""
    target = await asyncio.to_thread(aim, options, db, keep=True)
    if options.only_drops:
        return _Played(await asyncio.to_thread(store_drop, target))
    async with _begun(options, target, keep=True) as (runner, lineup, runs, tournament):
        try:
            stop = await tournament.play() if tournament else Stop("complete", lineup.idle or "")
        except BlindJudgeError as error:
            stop = Stop("blind", str(error))
    models = tournament.models if tournament else None
    await asyncio.to_thread(store_finish, target, lineup, runs, stop, models)
    if stop.reason == "blind":
        raise JudgeError(stop.message)
    # With few prompts or a small budget, a shard may be empty.
    owed = None if options.shard or lineup.idle else stop
    return _Played(runs[-1].ranking.edition, runner.calls, runner.last_failure, owed)


async def _plan(options: RunOptions, target: Target) -> Plan:
    dataset, given = target.dataset, target.given or target.dataset
    plan = Plan(
        board=target.board,
        judge="",
        models=len(dataset.models),
        prompts=len(dataset.prompts),
        outputs=len(dataset.outputs),
        preview=tuple(preview(given)),
    )
    if options.only_drops:
        return plan
    async with _begun(options, target, keep=False) as (runner, lineup, _, tournament):
        least, most = await asyncio.to_thread(tournament.count_calls) if tournament else (0, 0)
        each = sum(referee.judge.calls_per_verdict for referee in lineup.referees)
        usage, note, seconds = NO_USAGE, "", 0.0
        for referee in lineup.referees if tournament else ():
            calls = most * referee.judge.calls_per_verdict // each
            part, note = await referee.estimate(given, calls)
            usage += part
            seconds += await asyncio.to_thread(
                cpu_seconds, referee.judge, given, calls, referee.votes
            )
    limit = runner.max_cost and runner.max_cost / options.part[1]
    if limit is not None and (usage.cost or 0) > limit:
        note = f"{note} --max-cost would stop it at ${limit:g}.".strip()
    if options.shard:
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
        seconds=seconds or None,
    )


@contextmanager
def _database(options: RunOptions) -> Iterator[Path]:
    """A run that is to keep nothing still needs one while it lasts."""
    if options.db is not None:
        yield options.db
    else:
        with TemporaryDirectory() as folder:
            yield folder / DEFAULT_DB


def _ranked(db: Path, edition: Edition) -> Leaderboard:
    evidence = load_evidence(db, board=edition.label, remember=True)
    stored = {part: set(part.fits or ()) for part in (evidence, *evidence.criteria.values())}
    board = rank(evidence)
    for part, keys in stored.items():
        new = {key: fit for key, fit in (part.fits or {}).items() if key not in keys}
        Memos(edition.board, part.settings["fingerprint"]).save_fits(db, new)
    return board


@asynccontextmanager
async def _begun(
    options: RunOptions, target: Target, *, keep: bool
) -> AsyncIterator[tuple[Runner, Lineup, list[Run], Tournament | None]]:
    """A checked run, entered in the database if it is to be kept."""
    await asyncio.to_thread(prepare_videos, target.dataset, target.db, keep=keep)
    continued = await ranking_to_continue(options, target)
    if options.continues and target.rankings:
        earlier = target.rankings[0].settings
        options = replace(
            options,
            cluster=options.cluster or earlier.get("cluster"),
            same_seed=options.same_seed or "same_seed" in earlier,
        )
    if continued:
        options = replace(options, votes=max(options.votes, continued[0].votes))
    async with Runner(
        options.judge,
        db=target.db,
        votes=options.votes,
        budget=options.budget,
        share=1 / options.part[1],
        dry=not keep,
    ) as runner:
        lineup = await line_up(options, target, runner, continued)
        log.info(
            "Board %s: %s models, %s prompts, judged by %s.",
            target.board,
            len(target.dataset.models),
            f"{len(target.dataset.prompts):,}",
            listed([referee.judge.name for referee in lineup.referees]),
        )
        runs = await asyncio.to_thread(store_start, target, lineup, runner.max_cost, keep=keep)
        runner.count_as_spent(sum(each.spent for each in runs))
        playing = None if lineup.idle else await asyncio.to_thread(Tournament, lineup, runs)
        yield runner, lineup, runs, playing

"""One audit: from a benchmark and its judges to the findings."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import compress, zip_longest
from pathlib import Path
from pkgutil import resolve_name

from arena.agreement.audit import Findings, advantage, examine, is_hard
from arena.agreement.estimates import Estimate
from arena.core.errors import InputError, JudgeError, listed
from arena.core.media_files import FileIndex
from arena.core.preferences import Judgement, Opinion, Pair
from arena.core.verdicts import Verdict
from arena.jobs.audit import PAIR_WRITER, VERDICT_WRITER
from arena.jobs.audit.benchmarks import load_pairs, sampled
from arena.jobs.audit.live import ask_opinions, checked_matches
from arena.jobs.audit.stored import load_opinions
from arena.judges.interface import Judge
from arena.judges.loading import checked
from arena.judges.panel import pooled
from arena.judges.runner import Runner
from arena.judges.spec import JudgeSpec
from arena.storage.database import sole_run
from arena.storage.files import load_file_index, save_file_index


@dataclass(frozen=True)
class AuditRequest:
    """The options of `arena audit`. `judge` is used where there are no `verdicts`."""

    benchmark: Path
    judge: Judge | JudgeSpec
    db: Path
    verdicts: Sequence[str] = ()
    human: str | None = None
    prompts: Path | None = None
    votes: int = 1
    pointwise: bool = False
    limit: int | None = None
    seed: int = 0
    out: Path | None = None
    hard: Path | None = None


@dataclass(frozen=True)
class JudgeAudit:
    """`tasks` is empty where there is only one. `advantage` is over the audit's first judge."""

    judge: str
    overall: Findings
    tasks: dict[str, Findings]
    advantage: Estimate | None


@dataclass(frozen=True)
class Audit:
    """`pairs` have a winner and are scored; `ties` and `unlabelled` count the others.

    `failed` counts the pairs on which a call to a live judge failed.
    """

    benchmark: str
    pairs: int
    ties: int
    unlabelled: int
    judges: tuple[JudgeAudit, ...]
    hard: int | None
    calls: int
    failed: int
    notes: tuple[str, ...]


async def audit(
    request: AuditRequest, progress: Callable[[int, int], None] = lambda *_: None
) -> Audit:
    _check(request)
    files = (
        FileIndex() if request.verdicts else await asyncio.to_thread(load_file_index, request.db)
    )
    every, notes = await asyncio.to_thread(
        load_pairs, request.benchmark, human=request.human, prompts=request.prompts, files=files
    )
    # People's ties cannot be scored, so they are worth calls only to the filter.
    wanted = (
        ("a", "b", "tie", None) if request.hard else ("a", "b", None) if request.out else ("a", "b")
    )
    pairs = [pair for pair in every if pair.chosen in wanted]
    if not pairs:
        raise InputError(f"No pair of {request.benchmark} has a winner. Fill in people's choices.")
    pairs = sampled(pairs, request.limit, request.seed) if request.limit else pairs
    calls, extra = 0, list[Opinion]()
    if request.verdicts:
        members = load_opinions(request.verdicts, every)
    else:
        with sole_run(request.db):
            members, extra, calls = await _ask(request, pairs, files, notes, progress)
    opinions = [*([_panel(members)] if len(members) > 1 else []), *members, *extra]
    if request.out:
        resolve_name(VERDICT_WRITER)(opinions[0], request.out)
    scored = [pair for pair in pairs if pair.chosen in ("a", "b")]
    return Audit(
        benchmark=str(request.benchmark),
        pairs=len(scored),
        ties=sum(pair.chosen == "tie" for pair in every),
        unlabelled=sum(pair.chosen is None for pair in every),
        judges=tuple(_examine(scored, opinion, opinions[0]) for opinion in opinions if scored),
        hard=_keep_hard(pairs, members, request.hard, notes) if request.hard else None,
        calls=calls,
        failed=0 if request.verdicts else _failed_pairs(opinions),
        notes=tuple(notes),
    )


def _check(request: AuditRequest) -> None:
    if request.verdicts and (
        request.judge != JudgeSpec() or request.votes > 1 or request.pointwise
    ):
        raise InputError("Stored verdicts take no judge or judge's options. Give one or the other.")
    read = {
        path.resolve() for path in (request.benchmark, request.db, *map(Path, request.verdicts))
    }
    for path in filter(None, (request.out, request.hard)):
        if path.suffix.lower() != ".json" or path.resolve() in read:
            raise InputError(f"{path} will not be written. Name a .json file that is not in use.")
        read.add(path.resolve())


async def _ask(
    request: AuditRequest,
    pairs: list[Pair],
    files: FileIndex,
    notes: list[str],
    progress: Callable[[int, int], None],
) -> tuple[list[Opinion], list[Opinion], int]:
    """The opinions of the judge or the panel's members, the pointwise one, and the calls made."""
    matches, problems = await asyncio.to_thread(checked_matches, pairs, files, request.benchmark)
    await asyncio.to_thread(save_file_index, request.db, files)
    if problems:
        notes.append(f"Left out, and counted as missing: {listed(problems, 5, ' ')}")
    asked, calls, failure = [], 0, None
    # One after another, since the next judge may need the GPU.
    for judge in _judges(request):
        async with Runner(judge, db=request.db, votes=request.votes) as runner:
            asked.append(await ask_opinions(runner, matches, progress))
        calls, failure = calls + runner.calls, runner.last_failure or failure
    if not any(any(j.forward + j.reverse) for o in asked[0] for j in o.judgements.values()):
        raise JudgeError(
            f"The judge gave no verdict. {failure or 'It has nothing on these outputs.'}"
        )
    if failure:
        notes.append(f"Run again to retry the failed calls. The last cause: {failure}")
    return asked[0], [opinion for others in asked[1:] for opinion in others], calls


def _judges(request: AuditRequest) -> list[Judge | JudgeSpec]:
    judge = request.judge
    if not request.pointwise:
        return [judge]
    if not isinstance(judge, JudgeSpec) or judge.panel or judge.protocol == "pointwise":
        raise InputError("--pointwise compares a pairwise VLM with its own scores. Name one VLM.")
    return [judge, checked(replace(judge, protocol="pointwise"))]


def _panel(members: list[Opinion]) -> Opinion:
    """The verdicts that `judges.panel.Panel` gives, on the pairs that every member was asked."""

    def together(*orders: tuple[Verdict | None, ...]) -> tuple[Verdict | None, ...]:
        votes = list(zip_longest(*orders))[: min(map(len, orders))]
        return tuple(
            Verdict(pooled(list(filter(None, vote)))) if all(vote) else None for vote in votes
        )

    judgements = {}
    for pair in members[0].judgements:
        if all(pair in member.judgements for member in members):
            said = [member.as_verdicts(pair) for member in members]
            judgements[pair] = Judgement(
                together(*(j.forward for j in said)), together(*(j.reverse for j in said))
            )
    return Opinion(f"panel of {len(members)}", judgements)


def _examine(pairs: list[Pair], opinion: Opinion, first: Opinion) -> JudgeAudit:
    tasks: dict[str, list[Pair]] = {}
    for pair in pairs:
        tasks.setdefault(pair.task or "other", []).append(pair)
    return JudgeAudit(
        judge=opinion.judge,
        overall=examine(pairs, opinion),
        tasks={task: examine(part, opinion) for task, part in tasks.items() if len(tasks) > 1},
        advantage=None if opinion is first else advantage(pairs, opinion, first),
    )


def _keep_hard(pairs: list[Pair], members: list[Opinion], path: Path, notes: list[str]) -> int:
    found = [is_hard(pair, members) for pair in pairs]
    resolve_name(PAIR_WRITER)(list(compress(pairs, found)), path)
    notes.append(
        f"Wrote the {found.count(True):,} hard pairs to {path}; {found.count(False):,} were easy"
        + (f" and {found.count(None):,} had no verdict." if None in found else ".")
    )
    return found.count(True)


def _failed_pairs(opinions: list[Opinion]) -> int:
    return len(
        {
            pair
            for opinion in opinions
            for pair, judgement in opinion.judgements.items()
            if None in (*judgement.forward, *judgement.reverse)
        }
    )

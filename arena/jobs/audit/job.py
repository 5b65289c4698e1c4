"""One audit: from a benchmark and its judges to the findings."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import zip_longest
from pathlib import Path

from arena.agreement.audit import Findings, advantage, examine, is_hard
from arena.agreement.estimates import Estimate
from arena.core.errors import InputError, JudgeError, listed
from arena.core.media import FileIndex
from arena.core.preferences import Judgement, Opinion, Pair
from arena.core.verdicts import Verdict
from arena.jobs.audit.benchmarks import load_pairs, sampled
from arena.jobs.audit.live import Hearing, checked_matches
from arena.jobs.audit.stored import load_opinions
from arena.judges.loading import open_judge
from arena.judges.panel import Panel, pooled
from arena.judges.spec import JudgeSpec
from arena.storage.database import sole_run
from arena.storage.files import load_file_index, save_file_index
from arena.suites.mmrb2 import files as mmrb2


@dataclass(frozen=True)
class Job:
    """An audit, as it was asked for. `spec` is used where there are no `verdicts`."""

    benchmark: Path
    spec: JudgeSpec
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

    `failed` counts the pairs on which a live judge has still to be heard.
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


async def audit(job: Job, progress: Callable[[int, int], None] = lambda *_: None) -> Audit:
    _check(job)
    files = FileIndex() if job.verdicts else await asyncio.to_thread(load_file_index, job.db)
    every, notes = await asyncio.to_thread(
        load_pairs, job.benchmark, human=job.human, prompts=job.prompts, files=files
    )
    # People's ties cannot be scored, so they are worth calls only to the filter.
    wanted = ("a", "b", "tie", None) if job.hard else ("a", "b", None) if job.out else ("a", "b")
    pairs = [pair for pair in every if pair.chosen in wanted]
    if not pairs:
        raise InputError(f"No pair of {job.benchmark} has a winner. Fill in people's choices.")
    pairs = sampled(pairs, job.limit, job.seed) if job.limit else pairs
    calls, extra = 0, list[Opinion]()
    if job.verdicts:
        members = load_opinions(job.verdicts, every)
    else:
        with sole_run(job.db):
            members, extra, calls = await _hear(job, pairs, files, notes, progress)
    opinions = [*([_panel(members)] if len(members) > 1 else []), *members, *extra]
    if job.out:
        mmrb2.write_judgements(opinions[0], job.out)
    scored = [pair for pair in pairs if pair.chosen in ("a", "b")]
    return Audit(
        benchmark=str(job.benchmark),
        pairs=len(scored),
        ties=sum(pair.chosen == "tie" for pair in every),
        unlabelled=sum(pair.chosen is None for pair in every),
        judges=tuple(_examine(scored, opinion, opinions[0]) for opinion in opinions if scored),
        hard=_keep_hard(pairs, members, job.hard, notes) if job.hard else None,
        calls=calls,
        failed=0 if job.verdicts else _unheard(opinions),
        notes=tuple(notes),
    )


def _check(job: Job) -> None:
    if job.verdicts and (job.spec != JudgeSpec() or job.votes > 1 or job.pointwise):
        raise InputError("Stored verdicts take no judge or judge's options. Give one or the other.")
    if job.pointwise and (job.spec.panel or job.spec.protocol == "pointwise"):
        raise InputError("--pointwise sets one pairwise VLM against its own scores. Give one such.")
    read = {path.resolve() for path in (job.benchmark, job.db, *map(Path, job.verdicts))}
    for path in filter(None, (job.out, job.hard)):
        if path.suffix.lower() != ".json" or path.resolve() in read:
            raise InputError(f"{path} will not be written. Name a .json file that is not in use.")
        read.add(path.resolve())


async def _hear(
    job: Job,
    pairs: list[Pair],
    files: FileIndex,
    notes: list[str],
    progress: Callable[[int, int], None],
) -> tuple[list[Opinion], list[Opinion], int]:
    """The opinions of the judge or the panel's members, the pointwise one, and the calls made."""
    matches, problems = await asyncio.to_thread(checked_matches, pairs, files, job.benchmark)
    await asyncio.to_thread(save_file_index, job.db, files)
    if problems:
        notes.append(f"Left out, and counted as missing: {listed(problems, 5, ' ')}")
    spec = replace(job.spec, votes=job.votes, db=job.db)
    specs = [spec, replace(spec, protocol="pointwise")] if job.pointwise else [spec]
    with ExitStack() as stack:
        judges = [stack.enter_context(await asyncio.to_thread(open_judge, s)) for s in specs]
        groups = [judge.members if isinstance(judge, Panel) else (judge,) for judge in judges]
        total = sum(map(len, groups)) * sum(map(len, matches.values()))
        hearing = Hearing(job.db, job.votes, lambda done: progress(done, total))
        heard = []
        for judge, group in zip(judges, groups, strict=True):
            heard.append([await hearing.opinion(member, matches) for member in group])
            await asyncio.to_thread(judge.close)  # The next one may need its GPU.
    if not any(any(j.forward + j.reverse) for o in heard[0] for j in o.judgements.values()):
        cause = hearing.last_failure or "It has nothing on these outputs."
        raise JudgeError(f"The judge gave no verdict. {cause}")
    if hearing.last_failure:
        notes.append(f"Run again to retry the failed calls. The last cause: {hearing.last_failure}")
    return heard[0], heard[1] if job.pointwise else [], hearing.calls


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
    mmrb2.write_pairs([pair for pair, hard in zip(pairs, found, strict=True) if hard], path)
    notes.append(
        f"Wrote the {found.count(True):,} hard pairs to {path}; {found.count(False):,} were easy"
        + (f" and {found.count(None):,} had no verdict." if None in found else ".")
    )
    return found.count(True)


def _unheard(opinions: list[Opinion]) -> int:
    return len(
        {
            pair
            for opinion in opinions
            for pair, judgement in opinion.judgements.items()
            if None in (*judgement.forward, *judgement.reverse)
        }
    )

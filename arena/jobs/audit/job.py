"""One audit: from a benchmark and its judges to the findings."""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from itertools import compress, zip_longest
from pathlib import Path
from typing import NamedTuple

from arena.agreement.audit import advantage, examine, is_hard
from arena.core.errors import InputError, JudgeError, listed
from arena.core.media_files import FileIndex
from arena.core.preferences import Judgement, Opinion, Pair
from arena.core.tasks import wait_for
from arena.core.usage import NO_USAGE, Usage
from arena.core.verdicts import Verdict
from arena.core.writing import check_replaceable
from arena.jobs.audit.benchmarks import load_pairs, sampled
from arena.jobs.audit.live import Matches, ask, checked_matches
from arena.jobs.audit.options import AuditOptions
from arena.jobs.audit.results import Audit, JudgeAudit
from arena.jobs.audit.stored import load_opinions
from arena.judges.interface import Judge
from arena.judges.panel import pooled
from arena.judges.runner import Runner
from arena.judges.spec import JudgeSpec
from arena.storage.database import sole_run
from arena.storage.files import file_index
from arena.suites.mmrb2.files import write_judgements, write_pairs


class _Asked(NamedTuple):
    """`groups` has the opinions of a panel's members, or of a lone judge, for each rubric."""

    groups: list[list[Opinion]]
    calls: int = 0
    usage: Usage = NO_USAGE
    failed: int = 0


def audit_against_people(options: AuditOptions) -> Audit:
    _check_unused(options)
    path, stored, out, hard = options.benchmark, options.verdicts, options.out, options.hard
    kept = None if stored else options.db
    with (
        file_index(kept) if kept else nullcontext(FileIndex()) as files,
        options.reading.shared() as reading,
    ):
        every, notes = load_pairs(path, replace(options, reading=reading), files)
        pairs = _to_judge(every, options)
        if stored:
            asked = _Asked([load_opinions(stored, every, reading, options.board)])
        else:
            matches, problems = checked_matches(pairs, files, path)
            if problems:
                notes.append(f"Left out, and counted as missing: {listed(problems, 5, ' ')}")
    if not stored:
        with sole_run(kept) if kept else nullcontext():
            asked = wait_for(_ask(options, matches, notes))
    opinions = [each for own in asked.groups for each in ([_panel(own), *own] if own[1:] else own)]
    if out:
        write_judgements(opinions[0], out)
    scored = [pair for pair in pairs if pair.chosen in ("a", "b")]
    judges = tuple(_examine(scored, opinion, opinions[0]) for opinion in opinions if scored)
    return Audit(
        benchmark=str(path),
        pairs=len(scored),
        ties=sum(pair.chosen == "tie" for pair in every),
        unlabelled=sum(pair.chosen is None for pair in every),
        judges=judges,
        hard=_keep_hard(pairs, asked.groups[0], hard, notes) if hard else None,
        calls=asked.calls,
        failed=asked.failed,
        cost=asked.usage.cost,
        notes=(*notes, *(note for each in judges for note in _caveats(each))),
    )


def _to_judge(every: list[Pair], options: AuditOptions) -> list[Pair]:
    """Only a pair with a winner can be scored. The others are worth calls to the files alone."""
    wanted: list[str | None] = ["a", "b"]
    if options.out or options.hard:
        wanted.append(None)
    if options.hard:
        wanted.append("tie")
    if not (pairs := [pair for pair in every if pair.chosen in wanted]):
        raise InputError(f"No pair of {options.benchmark} has a winner. Fill in people's choices.")
    return sampled(pairs, options.limit, options.seed) if options.limit else pairs


def _check_unused(options: AuditOptions) -> None:
    inputs = options.benchmark, options.db, options.prompts, options.human, *options.verdicts
    used = {Path(path).resolve() for path in inputs if isinstance(path, str | Path)}
    for path in filter(None, (options.out, options.hard)):
        if path.suffix.lower() != ".json" or path.resolve() in used:
            raise InputError(f"{path} will not be written. Name a .json file that is not in use.")
        check_replaceable(path)
        used.add(path.resolve())


def _judges(judge: Judge | JudgeSpec, pointwise: bool) -> list[Judge | JudgeSpec]:
    if not pointwise:
        return [judge]
    if not isinstance(judge, JudgeSpec) or judge.panel or judge.protocol == "pointwise":
        raise InputError("--pointwise compares a pairwise VLM with its own scores. Name one VLM.")
    return [judge, replace(judge, protocol="pointwise")]


async def _ask(options: AuditOptions, matches: Matches, notes: list[str]) -> _Asked:
    """The judges are opened one after another, since the next may need the GPU."""
    groups, calls, usage, unfinished, failure = [], 0, NO_USAGE, set[str](), None
    for judge in _judges(options.judge, options.pointwise):
        async with Runner(judge, db=options.db, votes=options.votes) as runner:
            runner.count_as_spent(usage.cost or 0)
            answers = await ask(runner, matches, options.progress)
        criteria = isinstance(judge, JudgeSpec) and judge.criteria
        # Criteria are compared with the overall verdict, so that comes first.
        groups += answers.opinions[-1:] + answers.opinions[:-1] if criteria else answers.opinions
        notes += [note for note in answers.notes if note not in notes]
        calls += runner.calls
        usage += runner.usage
        failure = runner.last_failure or failure
        unfinished |= answers.unasked
    said = [item for own in groups for opinion in own for item in opinion.judgements.items()]
    if not any(any(judgement.forward + judgement.reverse) for _, judgement in said):
        cause = failure or (answers.notes[-1] if unfinished else "It has nothing on these outputs.")
        raise JudgeError(f"The judge gave no verdict. {cause}")
    if failure:
        notes.append(f"Run again to retry the failed calls. The last cause: {failure}")
    unfinished |= {
        pair for pair, judgement in said if None in judgement.forward + judgement.reverse
    }
    return _Asked(groups, calls, usage, len(unfinished))


def _caveats(judged: JudgeAudit) -> Iterator[str]:
    accuracy = judged.overall.accuracy
    if (right := accuracy.pair_accuracy) is None:
        return
    if right.n < accuracy.pairs:
        yield (
            f"{judged.judge} lacks a verdict on {accuracy.pairs - right.n:,} of {accuracy.pairs:,} "
            "pairs, which its accuracies leave out. If those count as wrong, its pair accuracy is "
            f"{right.value * right.n / accuracy.pairs:.1%}."
        )
    if accuracy.coverage and not accuracy.coverage.value:
        yield f"{judged.judge} tells no two outputs apart."
    elif right.low <= 0.5:
        yield f"These pairs do not show that {judged.judge} is better than chance."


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
    write_pairs(list(compress(pairs, found)), path)
    notes.append(
        f"Wrote the {found.count(True):,} hard pairs to {path}; {found.count(False):,} were easy"
        + (f" and {found.count(None):,} had no verdict." if None in found else ".")
    )
    return found.count(True)

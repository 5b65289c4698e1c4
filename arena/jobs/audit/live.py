"""Putting a benchmark's pairs to a judge. Its verdicts are stored as a run's are."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from arena.core.content import Output, Part, Prompt, Task
from arena.core.convert import to_dataset
from arena.core.errors import InputError, MediaError, VerdictError, listed
from arena.core.hashing import digest_json
from arena.core.media_files import FileIndex
from arena.core.options import Progress
from arena.core.preferences import Judgement, Opinion, Pair, Piece
from arena.core.tasks import map_concurrently
from arena.core.verdicts import Verdict, tie_of
from arena.judges.meter import BudgetSpentError
from arena.judges.panel import Panel, all_or_gravest
from arena.judges.referee import Referee
from arena.judges.runner import Runner
from arena.judges.vlm.rubric import task_of


class CheckedPair(NamedTuple):
    """A pair whose files have been read, as a judge takes it."""

    prompt: Prompt
    a: Output
    b: Output


Matches = dict[Task, dict[str, CheckedPair]]
_Judgements = dict[str, Judgement]


def checked_matches(
    pairs: Sequence[Pair], files: FileIndex, source: Path
) -> tuple[Matches, list[str]]:
    """Each task's matches by pair id, with every file checked; and what had to be left out."""
    if not any(pair.prompt for pair in pairs) or not any(p.a.pieces or p.b.pieces for p in pairs):
        raise InputError(
            f"{source} lacks the prompts or the outputs, so only stored verdicts can be audited "
            "on it (--verdicts). A judge needs the benchmark's full build, or a table with the "
            "columns prompt, output_a and output_b. For other names, give "
            "--columns output_a=COLUMN --columns output_b=COLUMN."
        )
    by_task: dict[Task | None, dict[str, CheckedPair]] = {}
    problems = []
    # A prompt's pairs go together, for the judge's caches. The prompts are shuffled, so that an
    # audit that is cut short has a fair sample of them.
    for pair in sorted(pairs, key=lambda pair: digest_json(pair.prompt_id)):
        try:
            prompt, a, b = (parts_of(p, files) for p in (pair.prompt, pair.a.pieces, pair.b.pieces))
        except MediaError as error:
            problems.append(f"Pair {pair.id}: {error}")
            continue
        if not (prompt and a and b):
            problems.append(f"Pair {pair.id} has an empty prompt or output.")
            continue
        by_task.setdefault(pair.task, {})[pair.id] = CheckedPair(
            Prompt(prompt, pair.prompt_id, pair.columns),
            Output(a, pair.a.model, pair.a.sample),
            Output(b, pair.b.model, pair.b.sample),
        )
    if not by_task:
        raise InputError(f"No pair of {source} can be shown. {listed(problems, 5, ' ')}")
    matches: Matches = {}
    for task, found in by_task.items():
        outputs = (output for _, *both in found.values() for output in both)
        task = task or task_of((prompt for prompt, *_ in found.values()), outputs)
        matches.setdefault(task, {}).update(found)
    return matches, problems


class Answers(NamedTuple):
    """`opinions` has a list for each rubric: the judge's opinion, or each panel member's.

    `unasked` are the pairs that the limit on the cost left unfinished.
    """

    opinions: list[list[Opinion]]
    unasked: set[str]
    notes: list[str]


async def ask(runner: Runner, matches: Matches, progress: Progress | None = None) -> Answers:
    """A pair is put to every rubric at once, so that a server's cache serves them all."""
    # By rubric and by member, an opinion for each task.
    parts: dict[str, dict[int, list[Opinion]]] = {}
    unasked: set[str] = set()
    notes: list[str] = []
    done, total = 0, sum(map(len, matches.values()))

    async def ask_all(item: tuple[str, CheckedPair, list[tuple[Referee, _Judgements]]]) -> None:
        nonlocal done
        name, pair, asked = item
        try:
            said = await all_or_gravest(_judgement(referee, pair) for referee, _ in asked)
        except BudgetSpentError as error:
            unasked.add(name)
            notes.append(f"{error} Run again to go on, or audit fewer pairs with --limit.")
        else:
            for (_, judgements), judgement in zip(asked, said, strict=True):
                if judgement:
                    judgements[name] = judgement
        done += 1
        if progress:
            progress(done, total)

    for task, pairs in matches.items():
        shown = to_dataset((prompt, outputs) for prompt, *outputs in pairs.values())
        asked: list[tuple[Referee, _Judgements]] = []
        referees = await runner.referees(task, shown=shown)
        for whole in referees:
            whole.judge.check(shown.prompts)
            findings = await asyncio.to_thread(whole.judge.findings, shown)
            notes += [finding.message for finding in findings]
            members = whole.members if isinstance(whole.judge, Panel) else [whole]
            own = parts.setdefault("" if whole is referees[-1] else whole.judge.name, {})
            for place, referee in enumerate(members):
                asked.append((referee, {}))
                judge = referee.judge
                opinion = Opinion(judge.name, asked[-1][1], judge.pointwise, tie_of(judge.settings))
                own.setdefault(place, []).append(opinion)
        at_once = 2 * max(referee.judge.concurrency for referee, _ in asked)
        await map_concurrently(ask_all, [(*each, asked) for each in pairs.items()], at_once)
    opened = await runner.judge()
    names = [each.name for each in (opened.members if isinstance(opened, Panel) else [opened])]
    opinions = [
        [_joined(tasks, names[place]) for place, tasks in parts[rubric].items()]
        for rubric in sorted(parts, key=lambda rubric: not rubric)
    ]
    return Answers(opinions, unasked, list(dict.fromkeys(notes)))


async def _judgement(referee: Referee, pair: CheckedPair) -> Judgement | None:
    prompt, a, b = pair
    if not (referee.judge.covers(prompt, a) and referee.judge.covers(prompt, b)):
        return None
    with suppress(VerdictError):  # Its vote is None below.
        await referee.verdicts(prompt, a, b)
    # Identical outputs need no verdict, and tie.
    votes = referee.stored(prompt, a, b) or [Verdict(0.0)] * 2 * referee.votes
    return Judgement(tuple(votes[: referee.votes]), tuple(votes[referee.votes :]))


def _joined(tasks: list[Opinion], name: str) -> Opinion:
    """A judge that scores on some tasks and compares on others is reported as comparing."""
    pointwise = all(part.pointwise and part.tie == tasks[0].tie for part in tasks)
    judgements = {
        pair: judgement if pointwise else part.as_verdicts(pair)
        for part in tasks
        for pair, judgement in part.judgements.items()
    }
    alike = all(part.judge == tasks[0].judge for part in tasks)
    return Opinion(tasks[0].judge if alike else name, judgements, pointwise, tasks[0].tie)


def parts_of(pieces: tuple[Piece, ...], files: FileIndex) -> tuple[Part, ...]:
    return tuple(files.media(piece) if isinstance(piece, Path) else piece for piece in pieces)

"""Putting a benchmark's pairs to a judge. Its verdicts are stored as a run's are."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from arena.core.content import Output, Part, Prompt, Task
from arena.core.errors import InputError, MediaError, VerdictError, listed
from arena.core.media_files import FileIndex
from arena.core.preferences import Judgement, Opinion, Pair, Piece
from arena.core.tasks import map_concurrently
from arena.core.verdicts import Verdict
from arena.judges.panel import Panel
from arena.judges.referee import Referee
from arena.judges.runner import Runner
from arena.judges.vlm.rubric import task_of


class CheckedPair(NamedTuple):
    """A pair whose files have been read, as a judge takes it."""

    prompt: Prompt
    a: Output
    b: Output


Matches = dict[Task, dict[str, CheckedPair]]


def checked_matches(
    pairs: Sequence[Pair], files: FileIndex, source: Path
) -> tuple[Matches, list[str]]:
    """Each task's matches by pair id, with every file checked; and what had to be left out."""
    if not any(pair.prompt for pair in pairs) or not any(p.a.pieces or p.b.pieces for p in pairs):
        raise InputError(
            f"{source} lacks the prompts or the outputs, so only stored verdicts can be audited "
            "on it (--verdicts). A judge needs the benchmark's full build, or a table with the "
            "columns prompt, output_a and output_b."
        )
    by_task: dict[Task | None, dict[str, CheckedPair]] = {}
    problems = []
    # A prompt's pairs go together, for the judge's caches.
    for pair in sorted(pairs, key=lambda pair: pair.prompt_id):
        try:
            prompt, a, b = (_parts(p, files) for p in (pair.prompt, pair.a.pieces, pair.b.pieces))
        except MediaError as error:
            problems.append(f"Pair {pair.id}: {error}")
            continue
        if not (prompt and a and b):
            problems.append(f"Pair {pair.id} has an empty prompt or output.")
            continue
        by_task.setdefault(pair.task, {})[pair.id] = CheckedPair(
            Prompt(prompt, pair.prompt_id), Output(a, pair.a.model), Output(b, pair.b.model)
        )
    if not by_task:
        raise InputError(f"No pair of {source} can be shown. {listed(problems, 5, ' ')}")
    matches: Matches = {}
    for task, found in by_task.items():
        outputs = (output for _, *both in found.values() for output in both)
        task = task or task_of((prompt for prompt, *_ in found.values()), outputs)
        matches.setdefault(task, {}).update(found)
    return matches, problems


async def ask_opinions(
    runner: Runner, matches: Matches, progress: Callable[[int, int], None] = lambda *_: None
) -> list[Opinion]:
    """The opinion of the runner's judge, or of each member if it is a panel."""
    whole = await runner.judge()
    referees = [await runner.referee(task) for task in matches]
    members = whole.members if isinstance(whole, Panel) else (whole,)
    done, total = 0, len(members) * sum(map(len, matches.values()))

    def count(*_: int) -> None:
        nonlocal done
        progress(done := done + 1, total)

    opinions = []
    for place, member in enumerate(members):
        own = [referee if member is whole else referee.members[place] for referee in referees]
        parts = [await _ask(*each, count) for each in zip(own, matches.values(), strict=True)]
        # A judge that scores on some tasks and compares on others is reported as comparing.
        pointwise = all(part.pointwise for part in parts)
        judgements = {
            pair: judgement if pointwise else part.as_verdicts(pair)
            for part in parts
            for pair, judgement in part.judgements.items()
        }
        opinions.append(
            Opinion(member.name if parts[1:] else parts[0].judge, judgements, pointwise)
        )
    return opinions


async def _ask(
    referee: Referee, pairs: dict[str, CheckedPair], progress: Callable[[int, int], None]
) -> Opinion:
    judge, judgements = referee.judge, {}

    async def ask(name: str) -> None:
        prompt, a, b = pairs[name]
        if judge.covers(prompt, a) and judge.covers(prompt, b):
            with suppress(VerdictError):  # Its vote is None below.
                await referee.verdicts(prompt, a, b)
            # Identical outputs need no verdict, and tie.
            votes = referee.stored(prompt, a, b) or [Verdict(0.0)] * 2 * referee.votes
            judgements[name] = Judgement(
                tuple(votes[: referee.votes]), tuple(votes[referee.votes :])
            )

    await map_concurrently(ask, list(pairs), 2 * referee.concurrency, progress)
    return Opinion(judge.name, judgements, judge.pointwise)


def _parts(pieces: tuple[Piece, ...], files: FileIndex) -> tuple[Part, ...]:
    return tuple(files.media(piece) if isinstance(piece, Path) else piece for piece in pieces)

"""Putting a benchmark's pairs to a judge. Its verdicts are stored as a run's are."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from arena.core.content import Output, Part, Prompt, Task
from arena.core.errors import InputError, JudgeError, MediaError, VerdictError, listed
from arena.core.media import FileIndex
from arena.core.preferences import Judgement, Opinion, Pair, Piece
from arena.core.tasks import map_concurrently
from arena.core.verdicts import Verdict
from arena.judges.adaptable import for_task
from arena.judges.protocol import BaseJudge, Judge, PointwiseJudge, name_of
from arena.judges.referee import Referee
from arena.judges.vlm.rubric import task_of
from arena.storage.ledger import StoredLedger

# A judge that fails on this many pairs before it gives one verdict is broken.
_HOPELESS_PAIRS = 40

Match = tuple[Prompt, Output, Output]
Matches = dict[Task, dict[str, Match]]


def checked_matches(
    pairs: Sequence[Pair], files: FileIndex, source: Path
) -> tuple[Matches, list[str]]:
    """Each task's matches by pair id, with every file checked; and what had to be left out."""
    if not any(pair.prompt for pair in pairs) or not any(p.a.pieces or p.b.pieces for p in pairs):
        raise InputError(
            f"{source} lacks the prompts or the outputs, so only stored verdicts can be audited "
            "on it (--verdicts). A judge needs MMRB2's full build, or a table with the columns "
            "prompt, output_a and output_b."
        )
    by_task: dict[Task | None, dict[str, Match]] = {}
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
        match = Prompt(prompt, pair.prompt_id), Output(a, pair.a.model), Output(b, pair.b.model)
        by_task.setdefault(pair.task, {})[pair.id] = match
    if not by_task:
        raise InputError(f"No pair of {source} can be shown. {listed(problems, 5, ' ')}")
    matches: Matches = {}
    for task, found in by_task.items():
        outputs = (output for _, *both in found.values() for output in both)
        task = task or task_of((prompt for prompt, *_ in found.values()), outputs)
        matches.setdefault(task, {}).update(found)
    return matches, problems


@dataclass
class Hearing:
    """Asks judges in turn, and counts the calls and the pairs done."""

    db: Path
    votes: int
    progress: Callable[[int], None]
    calls: int = 0
    done: int = 0
    last_failure: str | None = field(default=None, init=False)

    async def opinion(self, judge: Judge, matches: Matches) -> Opinion:
        judgements: dict[str, Judgement] = {}
        narrowed = [for_task(judge, task) for task in matches]
        for task_judge, found in zip(narrowed, matches.values(), strict=True):
            async with StoredLedger(self.db, task_judge) as ledger:
                referee = Referee(task_judge, ledger, votes=self.votes)
                await self._ask(referee, ledger, found, judgements)
            self.calls += referee.calls
        named = narrowed[0] if len(narrowed) == 1 else judge
        kinds = {isinstance(task_judge, PointwiseJudge) for task_judge in narrowed}
        opinion = Opinion(name_of(named), judgements, all(kinds))
        return opinion if len(kinds) == 1 else self._unmixed(opinion, narrowed, matches)

    @staticmethod
    def _unmixed(opinion: Opinion, narrowed: list[Judge], matches: Matches) -> Opinion:
        """A judge that scores on some tasks and compares on others is reported as comparing."""
        scores = Opinion(opinion.judge, opinion.judgements, pointwise=True)
        judgements = dict(opinion.judgements)
        for task_judge, found in zip(narrowed, matches.values(), strict=True):
            if isinstance(task_judge, PointwiseJudge):
                judgements |= {pair: scores.as_verdicts(pair) for pair in found}
        return Opinion(opinion.judge, judgements)

    async def _ask(
        self,
        referee: Referee,
        ledger: StoredLedger,
        matches: dict[str, Match],
        judgements: dict[str, Judgement],
    ) -> None:
        failed = answered = 0

        async def hear(pair: str) -> None:
            nonlocal failed, answered
            match = matches[pair]
            if _covers(referee.judge, match):
                try:
                    await referee.verdicts(*match)
                    answered += 1
                except VerdictError as error:
                    self.last_failure, failed = str(error), failed + 1
                if failed >= _HOPELESS_PAIRS and not answered:
                    raise JudgeError(
                        f"The first {failed} pairs all failed, so the audit stopped. The last "
                        f"cause: {self.last_failure}\n`arena status` shows the replies."
                    )
                votes = [ledger.get(key) for key in referee.keys(*match)]
                if not votes:  # The two are the same.
                    votes += [Verdict(0.0)] * 2 * self.votes
                half = len(votes) // 2
                judgements[pair] = Judgement(tuple(votes[:half]), tuple(votes[half:]))
            self.done += 1
            self.progress(self.done)

        await map_concurrently(hear, list(matches), 2 * referee.concurrency)


def _parts(pieces: tuple[Piece, ...], files: FileIndex) -> tuple[Part, ...]:
    return tuple(files.media(piece) if isinstance(piece, Path) else piece for piece in pieces)


def _covers(judge: Judge, match: Match) -> bool:
    prompt, *outputs = match
    return not isinstance(judge, BaseJudge) or all(judge.covers(prompt, o) for o in outputs)

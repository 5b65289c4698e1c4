"""Putting together the groups that reach the service in pieces.

The processes of a distributed run call in step, so their calls are first gathered by turn, in the
order of their ranks. What is then still part of a group waits for other calls of its run and step.
"""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

from arena.core.errors import InputError, listed
from arena.jobs.best.groups import Rewards, Rollout, answer_of
from arena.jobs.best.options import RewardOptions

Judging = Callable[[list[Rollout], RewardOptions, int | None], "asyncio.Task[Rewards]"]


@dataclass(eq=False)
class Piece:
    """One call's samples. Only those of one `step`, which names the run too, are ever joined.

    places: for each row that is being judged, the judging of its batch and its row in that.
    settled: set once every row has a place, or there is an `error`.
    """

    options: RewardOptions
    size: int | None
    step: Hashable
    turn: int
    rank: int
    processes: int
    timeout: float
    rollouts: Sequence[Rollout] = ()
    error: InputError | None = None
    places: dict[int, tuple["asyncio.Task[Rewards]", int]] = field(default_factory=dict)
    settled: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def meeting(self) -> Hashable:
        """Equal for the calls that a run's processes make at one turn."""
        return self.step, self.turn, self.processes


_Seat = tuple[Piece, int]


class Joiner:
    def __init__(self, judge: Judging) -> None:
        self._judge = judge
        self._turns: dict[Hashable, dict[int, Piece]] = {}
        self._waiting: dict[Hashable, list[_Seat]] = {}

    async def answer(self, piece: Piece) -> dict[str, Any]:
        """Its rewards, once its groups are whole. If this is cancelled, its samples leave."""
        try:
            self._gather(piece)
            await asyncio.wait_for(piece.settled.wait(), piece.timeout)
        except TimeoutError:
            if not piece.settled.is_set():
                raise InputError(self._missing(piece)) from None
        finally:
            self._withdraw(piece)
        if piece.error:
            raise piece.error
        places = [piece.places[row] for row in range(len(piece.rollouts))]
        return answer_of([(await asyncio.shield(judging), row) for judging, row in places])

    def _gather(self, piece: Piece) -> None:
        ranks = self._turns.setdefault(piece.meeting, {}) if piece.processes > 1 else {}
        if piece.rank in ranks:
            raise InputError(
                f"Process {piece.rank} of this run has called twice in one turn. If these are two "
                "runs, give each its own name, as in Reward(url, run='first')."
            )
        ranks[piece.rank] = piece
        if len(ranks) < piece.processes:
            return
        self._turns.pop(piece.meeting, None)
        pieces = [ranks[rank] for rank in sorted(ranks)]
        if failed := next((each for each in pieces if each.error), None):
            for each in pieces:
                each.error = each.error or InputError(f"In process {failed.rank}: {failed.error}")
        elif seats := self._whole_groups(pieces):
            rollouts = [each.rollouts[row] for each, row in seats]
            judging = self._judge(rollouts, piece.options, piece.size)
            for place, (each, row) in enumerate(seats):
                each.places[row] = judging, place
            pieces += [each for each, _ in seats]
        for each in pieces:
            if each.error or len(each.places) == len(each.rollouts):
                each.settled.set()

    def _whole_groups(self, pieces: list[Piece]) -> list[_Seat]:
        """The samples that can be judged now. The others wait."""
        alike: dict[Hashable, list[_Seat]] = defaultdict(list)
        for piece in pieces:
            for row, rollout in enumerate(piece.rollouts):
                alike[piece.step, rollout.question].append((piece, row))
        size, ready = pieces[0].size or 1, []
        for key, seats in alike.items():
            if len(seats) % size:  # Groups that came whole take in nobody else's samples.
                seats = self._waiting.pop(key, []) + seats
            whole = len(seats) - len(seats) % size
            ready += seats[:whole]
            if seats[whole:]:
                self._waiting[key] = seats[whole:]
        return ready

    def _withdraw(self, piece: Piece) -> None:
        turn = piece.meeting
        if self._turns.get(turn, {}).get(piece.rank) is piece:
            del self._turns[turn][piece.rank]
            if not self._turns[turn]:
                del self._turns[turn]
        for key in {(piece.step, rollout.question) for rollout in piece.rollouts}:
            if others := [seat for seat in self._waiting.pop(key, []) if seat[0] is not piece]:
                self._waiting[key] = others

    def _missing(self, piece: Piece) -> str:
        if piece.error:
            return str(piece.error)
        waited = f"after {piece.timeout:g} seconds"
        ranks = self._turns.get(piece.meeting, {})
        if ranks.get(piece.rank) is piece:
            absent = [rank for rank in range(min(piece.processes, 10**5)) if rank not in ranks]
            return (
                f"The batch is incomplete: {waited}, process {listed(absent)} of {piece.processes} "
                "has not called. Every process must call the reward in the same order, with the "
                "same options. For a reward that not all of them call, give processes=1."
            )
        rollout = next(each for row, each in enumerate(piece.rollouts) if row not in piece.places)
        count = len(self._waiting[piece.step, rollout.question])
        return (
            f"The group of the prompt {rollout.prompt.text[:80]!r} is incomplete: {waited} it has "
            f"{count} of {piece.size} samples. Check group_size. Each call waits for the rest of "
            "its groups, so call from several threads or processes, with one run and step."
        )

"""The runner. Every job opens and drives its judge through it."""

import asyncio
import atexit
import copy
import logging
import os
import re
import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AsyncExitStack, ExitStack, closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeAlias, TypeVar, get_args

from cachetools import LRUCache

from arena.core.content import Dataset, Part, Task
from arena.core.errors import InputError, JudgeError, MediaError, VerdictError
from arena.core.usage import FREE, Price, Usage
from arena.core.verdicts import Verdict, VerdictKey
from arena.judges import registry, rescoring
from arena.judges.estimates import leaves
from arena.judges.identity import Identities, has_name_of
from arena.judges.interface import BaseJudge, Judge, Precedent, adapt
from arena.judges.loading import checked, open_chat, open_judge
from arena.judges.meter import BudgetSpentError, Failures, Meter
from arena.judges.referee import Ledger, MemoryLedger, Referee
from arena.judges.spec import JudgeSpec, names_in
from arena.judges.vlm.chat import Chat, Question, Reply
from arena.judges.vlm.judge import show
from arena.judges.vlm.tokens import guess_tokens

log = logging.getLogger(__name__)

T = TypeVar("T")
JudgeLike: TypeAlias = Judge | JudgeSpec | str | Sequence[str] | None

_kept: dict[tuple[int, JudgeSpec], tuple[BaseJudge, object]] = {}
_kept_lock = threading.Lock()


def describe(judge: JudgeLike, **options: Any) -> Judge | JudgeSpec:
    """What a public function was given as `judge`, with its options checked."""
    if isinstance(judge, JudgeSpec):
        return judge
    if names_in(judge) is not None:
        return JudgeSpec.of(judge, **options)
    given = JudgeSpec.of(**options).given()
    max_cost = given.pop("max_cost", None)
    if given:
        raise InputError(f"This judge is loaded: give {' and '.join(given)} to load_judge.")
    if max_cost is None:
        return adapt(judge)
    limited = copy.copy(adapt(judge))
    limited.max_cost = max_cost
    return limited


class Commons:
    """What a service's runners share: `max_cost`, and each judge's slots and latest verdicts."""

    def __init__(self) -> None:
        self.meter = Meter()
        self.slots: dict[str, asyncio.Semaphore] = {}
        self.recent: dict[str, LRUCache[VerdictKey, Verdict]] = defaultdict(lambda: LRUCache(8192))


class Runner:
    """One job's use of a judge. Use it with `async with`: it closes what it opened.

    db: keeps the verdicts. Without it they last as long as the runner.
    budget: the most calls, over all of its referees.
    share: the part of the judge's `max_cost` that this runner may spend, as one of several shards.
    dry: for a plan, which makes no call and must write nothing.
    keep: leave a judge that was given by name open, for the next runner that names it. It is
        opened again if one of its files changes.
    """

    def __init__(
        self,
        judge: JudgeLike,
        *,
        db: str | Path | None = None,
        votes: int = 1,
        budget: int | None = None,
        share: float = 1.0,
        dry: bool = False,
        keep: bool = False,
        commons: Commons | None = None,
    ) -> None:
        self._db = None if db is None else Path(db)
        self._given = describe(judge)
        if isinstance(self._given, JudgeSpec):
            self._given = replace(self._given, votes=votes, db=None if keep else self._db)
        self._votes, self._keep, self._dry = votes, keep, dry
        self._commons = commons
        self._meter = Meter(budget, share, commons.meter if commons else None)
        self._kept_as: tuple[int, JudgeSpec] | None = None
        self._failures: list[Failures] = []
        self._judge: BaseJudge | None = None
        self._judges = ExitStack()
        self._ledgers = AsyncExitStack()
        self._referees: dict[str, Referee] = {}
        self._to_witness: list[tuple[BaseJudge, Dataset | None]] = []

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        with self._judges:
            await self._ledgers.aclose()
        if self._db and not error:
            for judge, shown in self._to_witness:
                await asyncio.to_thread(rescoring.keep_witnesses, self._db, judge, shown)
        # A server may come back with another model, so the next runner starts afresh.
        broken = isinstance(error, JudgeError) and not isinstance(
            error, VerdictError | BudgetSpentError
        )
        if broken and self._kept_as:
            await asyncio.to_thread(_forget, self._kept_as)

    @property
    def calls(self) -> int:
        return self._meter.calls

    @property
    def usage(self) -> Usage:
        return self._meter.usage

    @property
    def max_cost(self) -> float | None:
        """The limit of all shares, once a referee has been made: a judge file may set one."""
        return self._meter.max_cost

    def count_as_spent(self, dollars: float) -> None:
        """Count what an earlier run paid toward `max_cost`."""
        self._meter.spent += dollars

    @property
    def last_failure(self) -> str | None:
        return next((each.last for each in reversed(self._failures) if each.last), None)

    async def judge(self) -> BaseJudge:
        """The judge, before it is narrowed to a task."""
        if self._judge is None:
            self._judge = await asyncio.to_thread(self._open)
        return self._judge

    async def task_of(
        self, fingerprint: str, settings: Mapping[str, Any], like: Precedent | None = None
    ) -> Task | None:
        """The task on which this judge has a stored one's name and options, whatever its build."""
        opened = await self.judge()
        tasks: tuple[Task, ...] = get_args(Task)
        for task in tasks:
            with suppress(InputError):  # The judge does not take this kind of content.
                if has_name_of(opened.by_rubric(task, like)[-1], fingerprint, settings):
                    return task
        return None

    async def referee(
        self, task: Task, prompts: Collection[str] | None = None, *, shown: Dataset | None = None
    ) -> Referee:
        """The judge for this task, under the fingerprint of its build, with its ledger.

        With `prompts`, only the stored verdicts on prompts with those hashes are read. `shown`
        are the job's outputs: a scorer that may have changed unseen scores a few of them again.
        """
        referee, *others = await self.referees(task, prompts, shown=shown)
        if others:
            raise InputError("Only `run` and `audit` judge by several rubrics or criteria.")
        return referee

    async def referees(
        self,
        task: Task,
        prompts: Collection[str] | None = None,
        like: Precedent | None = None,
        *,
        shown: Dataset | None = None,
    ) -> list[Referee]:
        """A referee for each of `BaseJudge.by_rubric`. They share the budgets."""
        opened = await self.judge()
        judges = await asyncio.to_thread(opened.by_rubric, task, like)
        self._limit_cost(opened.max_cost, {j.name: j.price for j in leaves(judges[-1])})
        if self._votes > 1 and judges[-1].settings.get("temperature") == 0:
            log.warning("At temperature 0 every vote is the same. Raise it, or cast one vote.")
        if self._db is not None:
            # A loop's batches are too small to pay for scoring other outputs than their own.
            identities = Identities(self._db, shown, self._dry, witnessed=not self._keep)
            judges = [await identities.settled(judge) for judge in judges]
            if not (self._dry or self._keep):
                self._to_witness += [(j, shown) for j in leaves(judges[-1]) if j.opaque]
        return [await self._referee(judge, prompts) for judge in judges]

    async def asker(self) -> "Asker":
        """The VLM behind the judge, for questions of one's own."""
        spec = self._given
        if not isinstance(spec, JudgeSpec):
            raise InputError("This needs a VLM by its name: a URL, vllm:MODEL or local:MODEL.")
        chat = await asyncio.to_thread(lambda: self._judges.enter_context(closing(open_chat(spec))))
        if len(spec.rubrics) > 1 or spec.criteria:
            raise InputError("Only `run` and `audit` judge by several rubrics or criteria.")
        self._limit_cost(checked(spec).max_cost, {chat.model: chat.price})
        self._failures.append(Failures())
        return Asker(chat, self._meter, self._failures[-1])

    def _limit_cost(self, max_cost: float | None, prices: Mapping[str, Price | None]) -> None:
        (self._meter.whole or self._meter).max_cost = max_cost
        if max_cost is None:
            return
        unknown = [name for name, price in prices.items() if price is None]
        if unknown or all(price == FREE for price in prices.values()):
            raise InputError(
                f"--max-cost needs a price, and none is known for {(unknown or list(prices))[0]}. "
                "Give a server's with --price IN,OUT, in dollars for a million tokens."
            )

    def _open(self) -> BaseJudge:
        spec = self._given
        if not isinstance(spec, JudgeSpec):
            return adapt(spec)
        if not self._keep:
            return self._judges.enter_context(open_judge(spec))
        spec = checked(spec)
        self._kept_as, stamps = (os.getpid(), spec), _file_stamps(spec)
        with _kept_lock:
            if self._kept_as in _kept and _kept[self._kept_as][1] != stamps:
                _forget(self._kept_as)
            if self._kept_as not in _kept:
                _kept[self._kept_as] = open_judge(spec), stamps
                atexit.register(_kept[self._kept_as][0].close)
            return _kept[self._kept_as][0]

    async def _referee(self, judge: BaseJudge, prompts: Collection[str] | None) -> Referee:
        if judge.fingerprint not in self._referees:
            members = [await self._referee(member, prompts) for member in judge.members]
            commons = self._commons
            ledger: Ledger = MemoryLedger(commons.recent[judge.fingerprint] if commons else None)
            if self._db is not None:
                from arena.storage.ledger import StoredLedger

                stored = StoredLedger(self._db, judge, prompts=prompts)
                ledger = await self._ledgers.enter_async_context(stored)
            self._failures.append(Failures("`arena status` shows the replies." if self._db else ""))
            self._referees[judge.fingerprint] = referee = Referee(
                judge, ledger, self._meter, self._failures[-1], members, votes=self._votes
            )
            if commons:
                referee.slots = commons.slots.setdefault(judge.fingerprint, referee.slots)
        return self._referees[judge.fingerprint]


class Asker:
    """Puts free-form questions to a VLM. They are counted like verdicts, but not stored."""

    def __init__(self, chat: Chat, meter: Meter, failures: Failures) -> None:
        self.model, self.settings, self.concurrency = chat.model, chat.settings, chat.concurrency
        self._chat, self._meter, self._failures = chat, meter, failures

    async def ask(
        self,
        parts: Sequence[Part],
        read: Callable[[Reply], T],
        *,
        max_tokens: int,
        max_side: int,
        frames: int = 1,
        temperature: float = 0.0,
    ) -> T:
        """What `read` makes of the reply. If it raises VerdictError, the call counts as failed."""
        subject = next((part.digest for part in parts if not isinstance(part, str)), "")
        with self._failures.watching(subject or tuple(parts)):
            try:
                content = await asyncio.to_thread(show, parts, max_side=max_side, frames=frames)
            except MediaError as error:
                raise VerdictError(str(error)) from None
            question = Question(
                content, max_tokens=max_tokens, temperature=temperature, affinity=subject
            )

            def guess() -> Usage:
                tokens = guess_tokens(self.model, parts, max_side=max_side, frames=frames)
                return (self._chat.price or FREE).charged(Usage(tokens, max_tokens))

            work = partial(self._chat.ask, question)
            return read(await self._meter.pay(self.model, 1, guess, work, lambda r: r.usage))


def _file_stamps(spec: JudgeSpec) -> object:
    arguments = (re.split(r"#|:(?![/\\])", registry.parse(name)[1])[0] for name in spec.judges)
    paths = map(os.path.expanduser, (*arguments, *spec.rubrics))
    return [(os.stat(p).st_mtime_ns, os.stat(p).st_size) for p in paths if os.path.isfile(p)]


def _forget(key: tuple[int, JudgeSpec]) -> None:
    if kept := _kept.pop(key, None):
        atexit.unregister(kept[0].close)
        kept[0].close()

"""Which rubrics a VLM judges by: those that were named or the task's own, and their criteria."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import get_args

from arena.core.content import Output, Prompt, Task
from arena.core.errors import InputError
from arena.core.verdicts import Verdict
from arena.judges.interface import BaseJudge, Precedent
from arena.judges.spec import JudgeSpec
from arena.judges.vlm import embedded
from arena.judges.vlm.chat import Chat
from arena.judges.vlm.judge import VlmJudge, judges_as_stored, vlm_judge
from arena.judges.vlm.rubric import Rubric, as_built_in, load_rubric, stored_rubric, task_of


def judge_of(chat: Chat, rubrics: Sequence[Rubric], spec: JudgeSpec) -> BaseJudge:
    if len(rubrics) == 1 and rubrics[0].forms and not spec.criteria:
        return vlm_judge(chat, rubrics[0], spec.protocol, spec)
    return AnyTaskJudge(chat, rubrics, spec)


class AnyTaskJudge(BaseJudge):
    """A VLM whose rubrics are settled once the content shows the task."""

    def __init__(self, chat: Chat, rubrics: Sequence[Rubric], spec: JudgeSpec) -> None:
        self._chat, self._rubrics, self._spec = chat, rubrics, spec
        self._judges = {task: self._judges_for(task) for task in get_args(Task)}
        self.name, self.concurrency, self.price = chat.model, chat.concurrency, chat.price
        fingerprints = {task: judges[-1].fingerprint for task, judges in self._judges.items()}
        self.settings = {"model": chat.model, "tasks": fingerprints}

    def for_task(self, task: Task) -> BaseJudge:
        return self._judges[task][-1]

    def by_rubric(self, task: Task, like: Precedent | None = None) -> list[BaseJudge]:
        if like is None or self._rubrics or self._spec.criteria:
            return list(self._judges[task])
        same_protocol = self._spec.protocol in (None, like.settings.get("protocol"))
        if like.exact and same_protocol and like.settings.get("model") == self._chat.model:
            return judges_as_stored(self._chat, like, self._spec)
        rubrics, criteria = _as_options(like, task)
        spec = replace(self._spec, criteria=criteria)
        return list(AnyTaskJudge(self._chat, rubrics, spec)._judges[task])

    async def compare(self, prompt: Prompt, first: Output, second: Output) -> Verdict:
        judge = self.for_task(task_of([prompt], [first, second]))
        return await judge.compare(prompt, first, second)

    def close(self) -> None:
        self._chat.close()

    def _judges_for(self, task: Task) -> list[VlmJudge]:
        """Each rubric's criteria, if they are wanted, and then the rubric itself."""
        own, protocol = self._default(task)
        # A small model's own rubric has no room for criteria, so the task's full one takes them.
        full = replace(load_rubric(task), max_side=own.max_side, frames=own.frames)
        judges = []
        for rubric in self._rubrics or [own]:
            asked = self._spec.protocol if self._rubrics and rubric.forms else protocol
            rubric = rubric if rubric.forms else full.asking(rubric)
            parts = (rubric if self._rubrics else full).split() if self._spec.criteria else []
            if len(self._rubrics) > 1:
                parts = [replace(part, name=f"{rubric.name}/{part.name}") for part in parts]
            judges += [vlm_judge(self._chat, each, asked, self._spec) for each in (*parts, rubric)]
        _check_distinct(judges)
        return judges

    def _default(self, task: Task) -> tuple[Rubric, str | None]:
        """A small model gets the rubric that measured best for it, and any other the task's own."""
        if measured := embedded.defaults(self._chat.model, task):
            return load_rubric(measured[0]), self._spec.protocol or measured[1]
        return load_rubric(task), self._spec.protocol


def _as_options(like: Precedent, task: Task) -> tuple[list[Rubric], bool]:
    """The `--rubric`s and `--criteria` that ask any model what a board's judge was asked."""
    stored = [
        stored_rubric(*each) for each in (*like.criteria.items(), (like.rubric, like.settings))
    ]
    rubrics = [as_built_in(rubric) or rubric for rubric in stored]
    *parts, whole = rubrics
    if whole is stored[-1]:
        return rubrics, False
    measured = embedded.defaults(str(like.settings.get("model")), task)
    was_default = whole.name == (measured[0] if measured else task)
    own_criteria = (load_rubric(task) if was_default else whole).by_name
    if parts and like.criteria.keys() != own_criteria.keys():
        return rubrics, False
    return [] if was_default else [whole], bool(parts)


def _check_distinct(judges: Sequence[VlmJudge]) -> None:
    name, count = Counter(judge.rubric for judge in judges).most_common(1)[0]
    if count > 1:
        raise InputError(f"Two rubrics or criteria are called {name!r}. Rename one.")
    names: dict[str, str] = {}
    for judge in judges:
        if (other := names.setdefault(judge.fingerprint, judge.rubric)) != judge.rubric:
            raise InputError(f"The rubrics {other} and {judge.rubric} ask the same. Drop one.")

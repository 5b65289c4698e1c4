"""Judges whose rubric is not known until the content is."""

from typing import get_args

from arena.core.content import Output, Prompt, Task
from arena.core.verdicts import Verdict
from arena.judges.protocol import BaseJudge, Judge
from arena.judges.spec import JudgeSpec
from arena.judges.vlm import embedded
from arena.judges.vlm.chat import Chat
from arena.judges.vlm.judge import VlmJudge, vlm_judge
from arena.judges.vlm.rubric import load_rubric, task_of


class Adaptable(BaseJudge):
    """Can be narrowed to one task. The narrowed judge shares its server or model."""

    def for_task(self, task: Task) -> Judge:
        raise NotImplementedError


def for_task(judge: Judge, task: Task) -> Judge:
    return judge.for_task(task) if isinstance(judge, Adaptable) else judge


class AnyTaskJudge(Adaptable):
    """A VLM that picks the rubric of each call from its content."""

    def __init__(self, chat: Chat, spec: JudgeSpec) -> None:
        self._chat = chat
        self._judges = {task: _judge_for(task, chat, spec) for task in get_args(Task)}
        self.name = chat.model
        self.concurrency = chat.concurrency
        fingerprints = {task: judge.fingerprint for task, judge in self._judges.items()}
        self.settings = {"model": chat.model, "tasks": fingerprints}

    def for_task(self, task: Task) -> Judge:
        return self._judges[task]

    async def compare(self, prompt: Prompt, first: Output, second: Output) -> Verdict:
        judge = self.for_task(task_of([prompt], [first, second]))
        return await judge.compare(prompt, first, second)

    def close(self) -> None:
        self._chat.close()


def _judge_for(task: Task, chat: Chat, spec: JudgeSpec) -> VlmJudge:
    """What measured best for a small model where there is such a thing, else the task's rubric."""
    if measured := embedded.defaults(chat.model, task):
        rubric, protocol = load_rubric(measured[0]), spec.protocol or measured[1]
        if protocol in rubric.forms:
            return vlm_judge(chat, rubric, protocol, spec)
    return vlm_judge(chat, load_rubric(task), spec.protocol, spec)

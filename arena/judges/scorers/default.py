"""The judge where none is named: the shipped head for text-to-image, else the embedded VLM."""

import logging

from arena.core.content import Output, Prompt, Task
from arena.core.verdicts import Verdict
from arena.judges.backends.local.chat import LocalChat
from arena.judges.interface import BaseJudge, Precedent
from arena.judges.scorers.trained import open_trained
from arena.judges.spec import JudgeSpec
from arena.judges.vlm import embedded
from arena.judges.vlm.chat import Question, Reply
from arena.judges.vlm.choosing import AnyTaskJudge
from arena.judges.vlm.rubric import task_of

log = logging.getLogger(__name__)


class DefaultJudge(BaseJudge):
    """Neither model is loaded before its first call."""

    def __init__(self, argument: str, spec: JudgeSpec) -> None:
        self._head = open_trained("", spec)
        self._vlm = AnyTaskJudge(
            _EmbeddedChat(embedded.MODEL, device=spec.device, ray=spec.ray), [], spec
        )
        self.name = "the default judge"
        self.settings = {"image": self._head.fingerprint, "other": self._vlm.fingerprint}

    def for_task(self, task: Task) -> BaseJudge:
        return self._head if task == "image" else self._vlm.for_task(task)

    def by_rubric(self, task: Task, like: Precedent | None = None) -> list[BaseJudge]:
        return [self._head] if task == "image" else self._vlm.by_rubric(task, like)

    async def compare(self, prompt: Prompt, first: Output, second: Output) -> Verdict:
        judge = self.for_task(task_of([prompt], [first, second]))
        return await judge.compare(prompt, first, second)

    def close(self) -> None:
        self._head.close()
        self._vlm.close()


class _EmbeddedChat(LocalChat):
    """Warns at its first question, since until then it may not be the judge that is used."""

    _warned = False

    async def ask(self, question: Question) -> Reply:
        if not self._warned:
            self._warned = True
            log.warning(embedded.WARNING)
        return await super().ask(question)

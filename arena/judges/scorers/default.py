"""The judge where none is named: for each task that has one, the head that ships with arena."""

from typing import get_args

from arena.core.content import Output, Prompt, Task
from arena.core.errors import InputError
from arena.core.verdicts import Verdict
from arena.judges import registry
from arena.judges.interface import BaseJudge
from arena.judges.scorers.head import SHIPPED, load_head
from arena.judges.scorers.trained import HeadJudge
from arena.judges.spec import JudgeSpec
from arena.judges.vlm.rubric import task_of


class DefaultJudge(BaseJudge):
    """The heads have one encoder, which is not loaded before the first call."""

    def __init__(self, argument: str, spec: JudgeSpec) -> None:
        self.name = registry.DEFAULT.name
        self._heads = {
            task: HeadJudge(self.name, load_head(path), spec)
            for task in get_args(Task)
            if (path := SHIPPED / f"{task}.json").exists()
        }
        self.settings = {task: head.fingerprint for task, head in self._heads.items()}

    def for_task(self, task: Task) -> BaseJudge:
        if task not in self._heads:
            raise InputError(
                f"There is no default judge for {task} outputs. Name a language model or a VLM "
                f"with {registry.NAME_A_VLM}, or your own scorer with --judge python:FILE:NAME."
            )
        return self._heads[task]

    async def compare(self, prompt: Prompt, first: Output, second: Output) -> Verdict:
        judge = self.for_task(task_of([prompt], [first, second]))
        return await judge.compare(prompt, first, second)

    def close(self) -> None:
        for head in self._heads.values():
            head.close()

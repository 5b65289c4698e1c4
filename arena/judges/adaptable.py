from arena.core.content import Task
from arena.judges.interface import BaseJudge, Judge, adapt


def for_task(judge: Judge, task: Task) -> BaseJudge:
    return adapt(judge).for_task(task)

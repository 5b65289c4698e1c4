from arena.core.content import Task
from arena.judges.interface import Judge, adapt


def for_task(judge: Judge, task: Task) -> Judge:
    return adapt(judge).for_task(task)

from arena.judges.interface import (
    BaseJudge as BaseJudge,
    Judge as Judge,
    PointwiseJudge as PointwiseJudge,
    adapt,
)


def name_of(judge: Judge) -> str:
    return adapt(judge).name

"""Answers to a study's tasks, as votes."""

from arena.core.studies import StudyTask
from arena.storage.human_votes import HumanVote


def vote_for(
    study: str, task: StudyTask, choice: str, voter: str, seconds: float | None = None
) -> HumanVote:
    """`choice` is left, right, tie or both_bad."""
    return HumanVote(
        voter=voter,
        prompt_id=task.prompt_id,
        a=task.first_model,
        b=task.second_model,
        prompt=task.prompt,
        a_digest=task.first,
        b_digest=task.second,
        label={"left": "a", "right": "b"}.get(choice, choice),
        a_first=True,
        seconds=seconds,
        study=study,
        task=task.task,
        question=task.question,
    )

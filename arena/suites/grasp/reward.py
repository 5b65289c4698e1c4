"""GRASP's rules as a reward function for TRL."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from arena.core.convert import batch_rows, to_output
from arena.core.errors import InputError
from arena.suites.grasp.files import read_questions
from arena.suites.grasp.judge import grade, means, read_truth


@dataclass(frozen=True, kw_only=True)
class GraspReward:
    """GRASP's reward: 1 for the right answer, 0.1 for its tag, 0.05 for evidence tags, 0.2 x SGR.

    It reads the columns `answer`, `question_text` and `gt_events`, and logs each term, with
    precision beside SGR.

    length_penalty: the token counts between which the penalty falls from 0 to -1, or None. It
        applies where the trainer passes `completion_ids`.
    """

    length_penalty: tuple[int, int] | None = (768, 1024)

    __name__ = "grasp"

    def __post_init__(self) -> None:
        if self.length_penalty and not 0 <= self.length_penalty[0] < self.length_penalty[1]:
            raise InputError(f"length_penalty is {self.length_penalty}. Give two rising counts.")

    def __call__(
        self, prompts: Sequence[Any] = (), completions: Sequence[Any] = (), **columns: Any
    ) -> list[float]:
        grades, rewards = [], []
        rows = batch_rows(columns, len(completions))
        for number, (completion, row) in enumerate(zip(completions, rows, strict=True)):
            reply = to_output(completion, f"Completion {number}", paths=False).text
            grades.append(grade(reply, read_truth(row, f"Row {number}")))
            rewards.append(grades[-1].reward - self._penalty(len(row.get("completion_ids", ()))))
        if log_metric := columns.get("log_metric"):
            for term, mean in means(grades).items():
                log_metric(f"grasp/{term}", mean)
        return rewards

    @staticmethod
    def rows(path: str | Path) -> list[dict[str, Any]]:
        """A training file or the benchmark's folder, for `datasets.Dataset.from_list`.

        A training file's rows also have the `completion` that supervised training needs.
        """
        rows = []
        for question in read_questions(Path(path)):
            truth = read_truth(question.columns, f"{path}, question {question.id}")
            rows.append(
                {
                    "prompt": [{"role": "user", "content": question.text}],
                    "video_path": question.video and str(question.video),
                    "start_seconds": question.columns.get("start_seconds"),
                    "end_seconds": question.columns.get("end_seconds"),
                    "answer": truth.answer,
                    "question_text": question.columns["question_text"],
                    "gt_events": [{"source": c, "persons": sorted(who)} for c, who in truth.events],
                }
            )
            if question.target is not None:
                rows[-1]["completion"] = [{"role": "assistant", "content": question.target}]
        return rows

    def _penalty(self, tokens: int) -> float:
        if self.length_penalty is None:
            return 0.0
        free, full = self.length_penalty
        return min(1.0, max(0.0, (tokens - free) / (full - free)))

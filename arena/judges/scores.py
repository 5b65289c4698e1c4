"""A judge that reads each output's score from a table: any metric or human rating."""

import os
from pathlib import Path

from arena.core.content import Dataset, Output, Prompt
from arena.core.errors import InputError, VerdictError, listed
from arena.core.findings import NOTE, Finding
from arena.core.verdicts import Verdict
from arena.inputs.ids import PromptIds
from arena.inputs.reading import Reading
from arena.inputs.sources import read_evidence
from arena.inputs.tables import split_table
from arena.judges.interface import PointwiseJudge
from arena.judges.spec import JudgeSpec
from arena.ranking.naming import spelling


class ScoresJudge(PointwiseJudge):
    """`scores:FILE#COLUMN`. The higher score wins outright, since its scale is unknown.

    A score is part of its output's key, not of the fingerprint. So an edited row changes only its
    own battles, and two identical files with different scores are no tie.
    """

    def __init__(self, reference: str, spec: JudgeSpec) -> None:
        path, selector = split_table(reference)
        evidence = read_evidence(path, selector, Reading())
        if evidence.scores is None:
            raise InputError(
                f"{path} has no score per output. It needs a row per output, with the columns id, "
                "model and a number. `arena leaderboard` reads votes and leaderboards as they are."
            )
        column, lower = evidence.settings["column"], evidence.settings["lower_is_better"]
        self.name = f"scores:{path.name}#{'-' * lower}{column}"
        self.settings = {"judge": "scores", "file": path.name, **evidence.settings}
        self._notes = evidence.notes
        rows = evidence.scores
        keys = zip(rows["prompt"].tolist(), rows["model"].tolist(), strict=True)
        self._scores: dict[tuple[str, str], float] = dict(
            zip(keys, rows["score"].tolist(), strict=True)
        )
        self._prompts = PromptIds(rows["prompt"].unique())
        self._models: dict[str, str | None] = {}
        for model in rows["model"].unique():
            self._models[spelling(model)] = None if spelling(model) in self._models else model
        self._models |= {model: model for model in rows["model"].unique()}

    async def score(self, prompt: Prompt, output: Output) -> Verdict:
        if (score := self._find(prompt, output)) is None:
            raise VerdictError(
                f"{self.name} has no score of {output.model or 'this output'} for the prompt "
                f"{prompt.id or prompt.text!r}. Add its row."
            )
        return Verdict(score, soft=False, reply=f"{score:g}")

    def covers(self, prompt: Prompt, output: Output) -> bool:
        return self._find(prompt, output) is not None

    def annotation(self, prompt: Prompt, output: Output) -> str:
        score = self._find(prompt, output)
        return "" if score is None else repr(score)

    def findings(self, dataset: Dataset) -> tuple[Finding, ...]:
        findings = [Finding(NOTE, None, len(self._scores), note) for note in self._notes]
        unused = {model for _, model in self._scores} - set(map(self._model, dataset.models))
        if unused and "" not in dataset.models:
            message = f"Scored, but not among the outputs: {listed(sorted(unused))}."
            findings.append(Finding(NOTE, None, len(unused), message))
        return tuple(findings)

    def _find(self, prompt: Prompt, output: Output) -> float | None:
        """By the prompt's id or text, and the model. A file without a model goes by MODEL/ID."""
        model, names = output.model, [prompt.id, prompt.text]
        if not model and output.media and (path := output.media[0].path):
            model, names = os.path.basename(os.path.dirname(path)), [Path(path).stem, *names]
        id_ = next(filter(None, map(self._prompts.find, names)), "")
        return self._scores.get((id_, self._model(model)))

    def _model(self, name: str) -> str:
        return self._models.get(name) or self._models.get(spelling(name)) or ""

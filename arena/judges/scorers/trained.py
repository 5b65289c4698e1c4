"""`trained[:FILE]`: a head from `arena train`, alone or blended with other judges."""

import json
import math
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import astuple, replace
from pathlib import Path
from typing import Any

import numpy as np

from arena.core.content import Dataset, Output, Prompt, Task
from arena.core.errors import InputError, JudgeError
from arena.core.findings import COARSE, Finding
from arena.core.hashing import digest_json
from arena.core.verdicts import Verdict, sign
from arena.judges.interface import BaseJudge, PointwiseJudge
from arena.judges.loading import open_members
from arena.judges.panel import Composite
from arena.judges.registry import NAME_A_VLM
from arena.judges.scorers.features import open_features
from arena.judges.scorers.head import SHIPPED, Head, load_head, short_hash
from arena.judges.spec import JudgeSpec

_WORTH_NAMING = 0.5


def open_trained(file: str, spec: JudgeSpec) -> BaseJudge:
    """Without a file, the shipped head that was fitted on ratings alone."""
    path = Path(file).expanduser() if file else SHIPPED / "trained.json"
    head, name = load_head(path), f"trained:{path.name}" if file else "trained"
    if not head.members:
        return HeadJudge(name, head, spec)
    try:
        return Blend(name, head, spec, _open_members(path, head, spec))
    except RecursionError:
        raise InputError(f"{path} is among its own judges. Train it again.") from None


class HeadJudge(PointwiseJudge):
    """The score is in log-odds against an average training output."""

    def __init__(self, name: str, head: Head, spec: JudgeSpec) -> None:
        self.name, self._head, self.trained_on = name, head, head.faults
        self._features = open_features(head.features, head.encoder, spec, head.task)
        numbers = [head.weights, head.bias, *map(astuple, head.detectors)]
        encoder = self._features.encoder
        self.settings = {"judge": "trained", "head": digest_json(numbers), **encoder.settings}
        if head.features != Head.features:  # The first set's fingerprints do not name it.
            self.settings = {**self.settings, "features": head.features}
        if head.tie:
            self.settings = {**self.settings, "tie_within": head.tie}
        self.concurrency = encoder.concurrency

    def for_task(self, task: Task) -> BaseJudge:
        self._features.check_task(self.name, task)
        return self

    def check(self, prompts: Sequence[Prompt]) -> None:
        self._features.check(self.name, prompts)

    async def score(self, prompt: Prompt, output: Output) -> Verdict:
        features = await self._features.of(self.name, prompt, output)
        if len(features) != len(self._head.weights):
            raise JudgeError(f"{self.name} does not fit {self._head.encoder}. Train it again.")
        score = self._head.score(features, prompt.text)
        penalties = self._head.penalties(features, prompt.text).items()
        seen = "".join(
            f", {fault} -{cost:.1f}" for fault, cost in penalties if cost > _WORTH_NAMING
        )
        reply = f"score {score:.2f}, cosine with the prompt {features[0]:.4f}{seen}"
        return Verdict(score, reply=reply)

    def operations(self, prompt: Prompt, shown: Sequence[Output]) -> float:
        return self._features.encoder.operations(self._features.pictures)

    def build(self) -> dict[str, str]:
        return self._features.encoder.checkpoint.facts()

    def findings(self, dataset: Dataset) -> tuple[Finding, ...]:
        unseen = self._features.findings(dataset.prompts)
        return (*_of_training(self.name, self._head, dataset), *unseen)

    def close(self) -> None:
        self._features.encoder.close()


class Blend(Composite):
    """A weighted sum of log-odds. It is linear, so averaging both orders debiases each member."""

    def __init__(self, name: str, head: Head, spec: JudgeSpec, others: list[BaseJudge]) -> None:
        alone = replace(head, prompts=(), fitted_on={})
        own = [HeadJudge(f"the head of {name}", alone, spec)] if head.weights else []
        self.name, self._head = name, head
        self._weights = [1.0] * len(own) + [member.weight for member in head.members]
        super().__init__([*own, *others])
        self.pointwise = all(member.pointwise for member in self.members)

    def _settings(self) -> dict[str, Any]:
        fingerprints = [member.fingerprint for member in self.members]
        return {"judge": "trained", "members": fingerprints, "weights": self._weights}

    def for_task(self, task: Task) -> BaseJudge:
        if task != self._head.task:
            raise InputError(
                f"{self.name} was trained on {self._head.task} outputs, and these are {task}. "
                "Train a judge on outputs like these."
            )
        return self

    def combine(self, verdicts: Sequence[Verdict]) -> Verdict:
        # A bare win counts by its sign, but a pointwise judge's score always counts as it is.
        said = [v.log_odds if v.soft or self.pointwise else sign(v.log_odds) for v in verdicts]
        parts = [
            {"judge": member.name, "log_odds": value, "weight": weight, "reply": verdict.reply}
            for member, value, weight, verdict in zip(
                self.members, said, self._weights, verdicts, strict=True
            )
        ]
        total = math.fsum(np.multiply(said, self._weights))
        return Verdict(total, reply=json.dumps(parts, ensure_ascii=False))

    def findings(self, dataset: Dataset) -> tuple[Finding, ...]:
        return (*_of_training(self.name, self._head, dataset), *super().findings(dataset))


def _open_members(path: Path, head: Head, spec: JudgeSpec) -> list[BaseJudge]:
    """The judges as they were in training. Where they run is this user's choice."""
    try:
        recorded = JudgeSpec.of([member.name for member in head.members], **head.options)
    except TypeError as error:
        raise InputError(f"{path} cannot be used. {error}") from None
    with ExitStack() as on_error:
        opened = open_members(replace(recorded, device=spec.device, ray=spec.ray, db=spec.db))
        judges = [on_error.enter_context(judge).for_task(head.task) for judge in opened]
        for member, judge in zip(head.members, judges, strict=True):
            if judge.fingerprint != member.fingerprint:
                raise InputError(
                    f"{member.name} has changed since {path} was trained, so its weight no longer "
                    "holds. Run `arena train` again."
                )
        on_error.pop_all()
    return judges


def _of_training(name: str, head: Head, dataset: Dataset) -> list[Finding]:
    findings = []
    if head.is_unproven:
        message = (
            f"The judge {name} was not shown to be better than chance when it was trained. Do not "
            "rely on its verdicts."
        )
        findings.append(Finding("unproven_judge", None, len(dataset.outputs), message, True))
    if head.tie:
        message = (
            f"The judge {name} sees only gross faults, such as the source returned, another "
            "picture or damage, and ties the rest. A tie does not show that two models are equally "
            "good, and the intervals allow for its false alarms. "
            f"Tip: To rank sound outputs, name a capable VLM with {NAME_A_VLM}."
        )
        findings.append(Finding(COARSE, None, len(dataset.outputs), message))
    prompts = set(map(short_hash, dataset.prompts))
    if seen := len(prompts.intersection(head.prompts)):
        message = (
            f"The judge {name} was trained on {seen:,} of these {len(prompts):,} prompts. Its "
            "agreement with people on them is higher than on new prompts, and so is that of a "
            "judge trained on top of it."
        )
        findings.append(Finding("seen_in_training", None, seen, message))
    return findings

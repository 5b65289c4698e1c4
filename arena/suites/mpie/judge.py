"""`mesh:anatomy` and `mesh:interaction` as judges."""

import json

from arena.core.content import Dataset, Output, Prompt
from arena.core.errors import InputError, VerdictError
from arena.core.findings import NOTE, Finding
from arena.core.verdicts import Verdict
from arena.judges.interface import PointwiseJudge
from arena.judges.spec import JudgeSpec
from arena.suites.mpie import formulas
from arena.suites.mpie.cache import Cache
from arena.suites.mpie.expectations import expectation, uncounted_note
from arena.suites.mpie.front_ends import OPEN
from arena.suites.mpie.measure import METHOD
from arena.suites.mpie.measurer import Measurer, image_of
from arena.suites.mpie.records import MESH_AXES


class MeshJudge(PointwiseJudge):
    """The higher score wins. A score is not log-odds, so a battle has no margin."""

    def __init__(self, axis: str, spec: JudgeSpec) -> None:
        if axis not in MESH_AXES:
            raise InputError(f"mesh:{axis} is not a judge. Use mesh:anatomy or mesh:interaction.")
        self._axis = axis
        self._measurer = Measurer(Cache(spec.db), OPEN, ray=spec.ray)
        self.name = f"mesh:{axis}"
        self.concurrency = self._measurer.concurrency
        self.settings = {
            "axis": axis,
            "formulas": formulas.VERSION,
            "measurements": METHOD,
            "front_end": {"name": OPEN.name, **OPEN.settings},
        }

    async def score(self, prompt: Prompt, output: Output) -> Verdict:
        image, expected = image_of(output), expectation(prompt)
        if image is None:
            raise VerdictError(f"{self.name} needs an output of one still image.")
        measured = await self._measurer.measure(self._measurer.subject(image, expected.people))
        row = formulas.scored(measured, expected.intent)
        return Verdict(row[self._axis], soft=False, reply=_account(row[self._axis], measured, row))

    def covers(self, prompt: Prompt, output: Output) -> bool:
        return image_of(output) is not None

    def annotation(self, prompt: Prompt, output: Output) -> str:
        """The prompt's other columns can change these, and its hash does not cover them."""
        expected = expectation(prompt)
        return json.dumps([expected.people, expected.intent])

    def findings(self, dataset: Dataset) -> tuple[Finding, ...]:
        notes = OPEN.caution, *uncounted_note(dataset.prompts)
        return tuple(Finding(NOTE, None, len(dataset.outputs), note) for note in notes)

    def close(self) -> None:
        self._measurer.close()


def _account(score: float, measured: formulas.Measurements, row: dict[str, object]) -> str:
    people = f"{measured.n_detected_raw} found of {measured.n_expected} expected"
    penalties = row["penalties"] if isinstance(row["penalties"], dict) else {}
    costs = ", ".join(f"{name} {value:.2f}" for name, value in penalties.items() if value)
    return f"{score:.3f}: {people}; contact {row['contact_intent']}; penalties: {costs or 'none'}"

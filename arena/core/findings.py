"""Facts about a model's outputs or about a judge, which travel with every number they bear on."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

# The kind of what a judge has to say that is no fault. A run keeps it among its notes.
NOTE = "note"
# The kind of a judge that sees only gross faults. Its boards' intervals allow for its quirks.
COARSE = "coarse_judge"
# In a note or a message, what follows this is advice to whoever ran arena. Papers leave it out.
TIP = " Tip: "


@dataclass(frozen=True)
class Finding:
    """One kind of fault, in one model's outputs or, where `model` is None, in the judge.

    count: how many outputs or verdicts it concerns.
    message: a whole sentence in plain text, fit for a terminal, a page and a paper's caption.
    undermines: the gate cannot pass on evidence that involves this model or judge.
    outputs: the prompt id and the sample of each output that it concerns.
    details: JSON values that are particular to the kind, such as the model that is `identical`.
    """

    kind: str
    model: str | None
    count: int
    message: str
    undermines: bool = False
    outputs: tuple[tuple[str, str], ...] = ()
    details: Mapping[str, Any] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        return {**asdict(self), "outputs": [list(output) for output in self.outputs]}

"""The common form of every source of a ranking."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

from arena.core.findings import Finding
from arena.core.usage import Usage

if TYPE_CHECKING:
    import pandas as pd

RELATIVE_WEIGHT = "relative weight"  # The column of a vote log whose weights are not whole numbers.


@dataclass(frozen=True)
class Health:
    """How the judge behaved in the battles behind a ranking.

    `position_bias` is the mean log-odds in favour of the first position, `first_rate` the share of
    verdicts that chose it, and `consistency` the share of battles whose two orders agree. Each is
    None where the protocol does not give it. `usage` is what all the `verdicts` consumed.
    """

    verdicts: int
    position_bias: float | None
    first_rate: float | None
    consistency: float | None
    usage: Usage

    @property
    def prompt_tokens(self) -> int:
        return self.usage.prompt_tokens

    @property
    def completion_tokens(self) -> int:
        return self.usage.completion_tokens

    @property
    def cost(self) -> float | None:
        """In dollars; None where no price is known."""
        return self.usage.cost

    def to_dict(self) -> dict[str, Any]:
        """The fields of `usage` stand beside the others."""
        fields = asdict(self)
        usage: dict[str, Any] = fields.pop("usage")
        return fields | usage


@dataclass(frozen=True, eq=False)
class Evidence:
    """A database, vote log, score table or leaderboard, read. Ids and names are always text.

    battles: a row per judged match or vote: `a`, `b`, `share` (a's part of the win, 0 to 1), and
        `prompt` if known. A database adds `margin` (NaN without log-odds), `forward` and `reverse`
        (the verdicts for the first position with a, then b, shown first). A vote log adds `label`
        (a, b, tie, both_bad), any `rater`, and keeps its other columns. A row that counts
        several votes is repeated. With samples: `sample_a`, `sample_b`.
    scores: a row per output: `prompt`, `model`, perhaps `sample`, and `score`; higher is better.
    board: a row per model: `model`, `score`, and perhaps `low` and `high`; higher is better.
    prompts: indexed by prompt id; the columns to group or cluster by.
    outputs: a row per output on offer, judged or not: `prompt`, `model`, perhaps `sample`, and its
        covariates `length` (characters), `resolution` (pixels) and `images`.
    scheduled: our matchmaker chose the battles, as a sample of the full round robin of `outputs`.
    failed: matches that have no battle because a call failed.
    settings: how the evidence was made (judge, schedule, seed, why the run stopped), as JSON.
    contents: by prompt id, a value that is equal where the text and the inputs are. Such prompts
        are one cluster. Ids whose content is unknown are left out.
    failures: a row per failed match: `prompt`, `a`, `b` and perhaps their samples. `blame`, if
        present, is a or b where it is known whose output failed.
    unfinished: the run is still going, was cut short, or lacks shards.
    criteria: the evidence of each criterion or rubric that was judged in the same run.
    absent: a row per expected output that is not in `outputs`: `prompt`, `model`, `sample` and
        `state`. That is missing, damaged, or unasked for a prompt added after the model ran.
    edition: the name of the stored board, and the number of its edition.
    fits: fits that were made before, which `ranking.remembered` reads and adds to.
    """

    name: str
    battles: "pd.DataFrame | None" = None
    scores: "pd.DataFrame | None" = None
    board: "pd.DataFrame | None" = None
    prompts: "pd.DataFrame | None" = None
    outputs: "pd.DataFrame | None" = None
    scheduled: bool = False
    failed: int = 0
    health: Health | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    contents: "pd.Series | None" = None
    failures: "pd.DataFrame | None" = None
    unfinished: bool = False
    criteria: Mapping[str, "Evidence"] = field(default_factory=dict)
    absent: "pd.DataFrame | None" = None
    findings: tuple[Finding, ...] = ()
    edition: tuple[str, int] | None = None
    fits: dict[str, dict[str, Any]] | None = None

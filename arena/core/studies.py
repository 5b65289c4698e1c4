"""A study: what people are asked, and what each of them is shown."""

import hmac
from dataclasses import dataclass, field

NO_MODEL = ""  # Who made a planted copy. A vote against it is an answer to a check.


@dataclass(frozen=True)
class ExclusionRule:
    """When a rater's votes do not count. It is fixed with the plan.

    slip: how often a careful rater is taken to miss a check.
    risk: a rater is out who misses so many that a careful one would with less than this chance.
    side_share, side_votes: so is one who gives one side that share of at least so many votes.
    """

    slip: float = 0.05
    risk: float = 0.015
    side_share: float = 0.9
    side_votes: int = 15


@dataclass(frozen=True)
class StudyTask:
    """One screen of one rater's list. `prompt`, `first` and `second` are digests."""

    task: str
    rater: str
    place: int
    question: str
    prompt: str
    first: str
    second: str
    prompt_id: str
    first_model: str
    second_model: str


@dataclass(frozen=True)
class Study:
    """The plan. `checks` counts one rater's, and `faults` are those planted in them.

    secret: what links and the completion code are made from. No bundle holds a study.
    """

    name: str
    board: str
    edition: int
    questions: tuple[str, ...]
    instructions: str
    raters: tuple[str, ...]
    matches: int
    overlap: int
    checks: int
    faults: tuple[str, ...]
    rule: ExclusionRule
    secret: str = field(repr=False, compare=False)

    def token(self, rater: str) -> str:
        """The secret part of a rater's link."""
        return self._signed(f"rater {rater}")[:32]

    @property
    def completion_code(self) -> str:
        """One for all raters, as Prolific wants it."""
        return "C" + self._signed("complete")[:7].upper()

    def _signed(self, message: str) -> str:
        return hmac.new(self.secret.encode(), message.encode(), "sha256").hexdigest()

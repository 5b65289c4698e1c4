"""What judge calls consume."""

from dataclasses import dataclass, replace
from typing import NamedTuple


@dataclass(frozen=True, slots=True)
class Usage:
    """The tokens of one call, or the sum over many. `cost` is in dollars, if a price is known."""

    prompt_tokens: int = 0
    completion_tokens: int = 0
    cost: float | None = None

    def __add__(self, other: "Usage") -> "Usage":
        costs = [cost for cost in (self.cost, other.cost) if cost is not None]
        return Usage(
            self.prompt_tokens + other.prompt_tokens,
            self.completion_tokens + other.completion_tokens,
            sum(costs) if costs else None,
        )


class Price(NamedTuple):
    """Dollars for a million tokens in, and for a million out."""

    prompt: float
    completion: float

    def charged(self, usage: Usage) -> Usage:
        cost = self.prompt * usage.prompt_tokens + self.completion * usage.completion_tokens
        return usage if self == FREE else replace(usage, cost=cost / 1e6)


NO_USAGE = Usage()
FREE = Price(0.0, 0.0)

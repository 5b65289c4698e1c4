"""What a judge's answers on planted faults amount to."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal, NamedTuple

from arena.agreement.estimates import Estimate, mean_estimate
from arena.core.findings import Finding
from arena.core.verdicts import sign
from arena.planted.faults import FAULTS, STRENGTHS

PREFERS, MISSES = "prefers_damage", "misses_damage"
_ENOUGH, _MOSTLY = 0.9, 0.75  # Shares of pairs that are caught.
_LEAST_PROMPTS = 5  # With fewer, nothing is held against a judge.

Sight = Literal["sees", "unsure", "misses", "prefers"]


class PlantedTrial(NamedTuple):
    """One original against one copy. `prompt` and `copy` are hashes.

    lead: how far the judge put the original ahead, on its own scale. None if it failed.
    seconds, cost: this pair's part of what its audit took.
    """

    kind: str
    fault: str
    strength: str
    prompt: str
    copy: str
    lead: float | None
    seconds: float = 0.0
    cost: float | None = None
    trained_on: bool = False


@dataclass(frozen=True)
class FaultTally:
    """The figures are those of the plain strength, and a tie counts half.

    slightest: the least strength that the judge sees, if it sees every greater one too.
    """

    fault: str
    pairs: int
    caught: float
    low: float
    high: float
    sight: Sight
    slightest: str | None
    strengths: dict[str, Estimate]
    trained_on: bool


@dataclass(frozen=True)
class HarmlessTally:
    """moved: how far it moves the judge either way, as a share of how far plain faults do."""

    change: str
    pairs: int
    moved: float | None


def tally_faults(trials: Iterable[PlantedTrial]) -> list[FaultTally]:
    tallies = []
    for name, own in _by_fault(trials, harmless=False).items():
        shares = {}
        for strength in STRENGTHS:
            part = [trial for trial in own if trial.strength == strength]
            credits = [(1 + sign(trial.lead or 0)) / 2 for trial in part]
            if share := mean_estimate(credits, [trial.prompt for trial in part]):
                shares[strength] = share
        if plain := shares.get("plain"):
            prompts = len({trial.prompt for trial in own if trial.strength == "plain"})
            tally = FaultTally(
                fault=name,
                pairs=plain.n,
                caught=plain.value,
                low=plain.low,
                high=plain.high,
                sight=_sight(plain, prompts),
                slightest=_slightest(shares),
                strengths=shares,
                trained_on=any(trial.trained_on for trial in own),
            )
            tallies.append(tally)
    return tallies


def tally_harmless(trials: Sequence[PlantedTrial]) -> list[HarmlessTally]:
    faults = [trial for own in _by_fault(trials, harmless=False).values() for trial in own]
    scale = _distance([trial for trial in faults if trial.strength == "plain"])
    return [
        HarmlessTally(name, len(own), _distance(own) / scale if scale else None)
        for name, own in _by_fault(trials, harmless=True).items()
    ]


def findings_on(judge: str, audits: Iterable[Sequence[PlantedTrial]]) -> list[Finding]:
    """From its trials on each set of outputs. What one set shows, no other set undoes."""
    worst: dict[str, FaultTally] = {}
    for trials in audits:
        for tally in tally_faults(trials):
            is_rough = FAULTS[trials[0].kind][tally.fault].rough
            if tally.sight in ("misses", "prefers") and not is_rough:
                rivals = tally, worst.get(tally.fault, tally)
                worst[tally.fault] = min(rivals, key=lambda t: (t.sight != "prefers", t.high))
    findings = []
    for kind, sight, claim in (
        (PREFERS, "prefers", "prefers plainly damaged outputs, so do not rank by it"),
        (MISSES, "misses", "often cannot see some plain faults"),
    ):
        if found := [tally for tally in worst.values() if tally.sight == sight]:
            shares = ", ".join(f"{t.fault} {t.caught:.0%} of {t.pairs:,}" for t in found)
            message = f"The judge, {judge}, {claim}. Planted faults that it caught: {shares}."
            pairs, caught = sum(t.pairs for t in found), {t.fault: t.caught for t in found}
            findings.append(Finding(kind, None, pairs, message, kind == PREFERS, details=caught))
    return findings


def _by_fault(trials: Iterable[PlantedTrial], *, harmless: bool) -> dict[str, list[PlantedTrial]]:
    """Without those that failed, and those of a fault that another release planted."""
    answered = [trial for trial in trials if trial.lead is not None]
    faults = FAULTS[answered[0].kind].values() if answered else ()
    names = [fault.name for fault in faults if fault.harmless == harmless]
    groups = {name: [trial for trial in answered if trial.fault == name] for name in names}
    return {name: own for name, own in groups.items() if own}


def _sight(share: Estimate, prompts: int) -> Sight:
    if prompts < _LEAST_PROMPTS:
        return "unsure"
    if share.high < 0.5 or share.value == 0:
        return "prefers"
    if share.high < _ENOUGH:
        return "misses"
    return "sees" if _sees(share) else "unsure"


def _sees(share: Estimate) -> bool:
    return share.low > 0.5 and share.value >= _MOSTLY and share.high >= _ENOUGH


def _slightest(shares: dict[str, Estimate]) -> str | None:
    slightest = None
    for strength, share in reversed(shares.items()):
        if not _sees(share):
            break
        slightest = strength
    return slightest


def _distance(trials: Sequence[PlantedTrial]) -> float:
    return fmean(abs(trial.lead or 0) for trial in trials) if trials else 0.0

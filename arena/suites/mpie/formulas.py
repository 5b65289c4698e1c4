"""Scores from raw measurements and answers, by the formulas of the MPIE-Bench paper.

Penalties and scores lie in [0, 1]. Lengths are in metres and volumes in cubic metres.
"""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from statistics import fmean
from typing import Any, Literal, NamedTuple, get_args

VERSION = "anat_v4_exp+inter_v3.1"
PAPER = f"the paper's formulas ({VERSION})"
ANSWERS = {"yes": 1.0, "partial": 0.5, "no": 0.0}
SUBTYPE_WEIGHTS = {"asymm": 0.50, "role_duty": 0.35, "prop_object": 0.15}

Intent = Literal["required", "forbidden", "unspecified"]
INTENTS: dict[str, Intent] = {intent: intent for intent in get_args(Intent)}


@dataclass(frozen=True)
class Measurements:
    """What the formulas read, under the names of MPIE-Eval's records. None is "not measured"."""

    n_expected: int
    n_detected_raw: int
    under_detect: bool = False
    recon_fail: bool = False
    anat_leftover_frac: float | None = None
    anat_n_leftover_blobs: float | None = None
    anat_orphan_frac: float | None = None
    S_anat_residual: float | None = None
    S_anat_scale: float | None = None
    S_anat_ownership: float | None = None
    S_anat_part_mesh: float | None = None
    S_anat_person: float | None = None
    S_anat_abhuman: float | None = None
    pen_volume_m3: float | None = None
    pen_inside_ratio: float | None = None
    pen_vert_ratio: float | None = None
    min_surf_dist: float | None = None
    vol_ok: float = 0.05
    vol_bad: float = 0.15
    d_good: float = 0.05
    d_fail: float = 0.40

    @property
    def surplus(self) -> float:
        """Detections for each person expected."""
        return self.n_detected_raw / max(1, self.n_expected)


class AnatomyPenalties(NamedTuple):
    """Extra mass on a body, extra mass apart from all, implausible bodies, and a poor fit."""

    attach: float
    orphan: float
    structure: float
    residual: float


class InteractionPenalties(NamedTuple):
    """Bodies inside each other, bodies far apart, and a confused reconstruction."""

    fuse: float
    miss: float
    quality: float


def ramp(value: float | None, low: float, high: float) -> float:
    """0 up to `low`, 1 from `high`, and linear between. What was not measured costs nothing."""
    return 0.0 if value is None else min(1.0, max(0.0, (value - low) / (high - low)))


def anatomy(m: Measurements) -> float:
    if m.recon_fail:
        return 0.0
    p = anatomy_penalties(m)
    return ramp(
        1 - 0.40 * p.attach - 0.20 * p.orphan - 0.25 * p.structure - 0.15 * p.residual, 0, 1
    )


def interaction(m: Measurements, intent: Intent) -> float:
    if m.recon_fail:
        return 0.0
    p = interaction_penalties(m)
    if intent == "required":
        penalty = 0.45 * p.fuse + 0.35 * p.miss + 0.20 * p.quality
    elif intent == "forbidden":
        near = 1.0 if m.min_surf_dist is None else 1 - p.miss
        penalty = 0.55 * p.fuse + 0.45 * max(near, p.fuse, p.quality)
    else:
        penalty = 0.85 * p.fuse + 0.15 * p.quality
    return max(0.0, 1 - penalty) * (0.5 if m.under_detect else 1.0)


def instruction(answers: Iterable[tuple[str, float]]) -> float:
    """From each question's subtype and answer: the weighted mean of the subtypes' own means."""
    groups: dict[str, list[float]] = {}
    for subtype, answer in answers:
        groups.setdefault(subtype, []).append(answer)
    return fmean(map(fmean, groups.values()), [SUBTYPE_WEIGHTS[subtype] for subtype in groups])


def scored(m: Measurements, intent: Intent) -> dict[str, Any]:
    """Both scores, with the penalties and the measurements behind them."""
    penalties = {**anatomy_penalties(m)._asdict(), **interaction_penalties(m)._asdict()}
    return {
        "anatomy": anatomy(m),
        "interaction": interaction(m, intent),
        "contact_intent": intent,
        "penalties": None if m.recon_fail else penalties,
        "measurements": asdict(m),
    }


def anatomy_penalties(m: Measurements) -> AnatomyPenalties:
    cues = (m.S_anat_scale, m.S_anat_part_mesh, m.S_anat_abhuman)
    structure = max([_ownership_penalty(m), *(1 - cue for cue in cues if cue is not None)])
    fit = m.S_anat_person if m.S_anat_residual is None else m.S_anat_residual
    return AnatomyPenalties(
        attach=1.0 if m.under_detect else _attach_penalty(m),
        orphan=max(ramp(m.anat_n_leftover_blobs, 0, 3), ramp(m.anat_orphan_frac, 0.02, 0.15)),
        structure=structure if structure >= 0.02 else 0.0,
        residual=0.0 if fit is None else 1 - fit,
    )


def interaction_penalties(m: Measurements) -> InteractionPenalties:
    if m.pen_volume_m3 is None:
        volume = ramp(m.pen_vert_ratio, 0.0175, 0.05)
    else:
        volume = ramp(m.pen_volume_m3, m.vol_ok, m.vol_bad)
    return InteractionPenalties(
        fuse=max(volume, ramp(m.pen_inside_ratio, 0.20, 0.50)),
        miss=1.0 if m.min_surf_dist is None else ramp(m.min_surf_dist, m.d_good, m.d_fail),
        quality=max(_ownership_penalty(m), 0.75 * ramp(m.surplus, 2.0, 3.5)),
    )


def _attach_penalty(m: Measurements) -> float:
    leftover, inside = m.anat_leftover_frac or 0.0, m.pen_inside_ratio
    no_blobs = m.anat_n_leftover_blobs == 0
    attached = no_blobs and leftover >= 0.65
    suspect = (
        leftover >= (0.45 if no_blobs else 0.60)
        or (inside or 0.0) >= 0.25
        or (m.S_anat_ownership is not None and m.S_anat_ownership < 0.98)
    )
    fused = interaction_penalties(m).fuse if inside is None else ramp(inside, 0.20, 0.50)
    return max(
        ramp(leftover, 0.55, 0.80) * (1.0 if attached else 0.20),
        fused * (1.0 if attached else 0.25),
        ramp(m.surplus, 2.5, 4.5) if suspect else 0.0,
        0.85 * ramp(m.surplus, 3.5, 5.0),
    )


def _ownership_penalty(m: Measurements) -> float:
    return 0.0 if m.S_anat_ownership is None else min(1.0, 2 * (1 - m.S_anat_ownership))

"""Cues that the bodies themselves are implausible. Each is 1 at best, or None without a basis."""

from itertools import combinations

import numpy as np
from scipy.spatial.distance import cdist

from arena.suites.mpie.bodies import Bodies, Floats, sample
from arena.suites.mpie.formulas import ramp
from arena.suites.mpie.worker.skeleton import joints

_LIMB_JOINTS = joints("shoulder", "elbow", "wrist", "hip", "knee", "ankle")
_TORSO = joints("pelvis", "spine", "neck", "head", "hip")
_LIMBS = [
    joints(*(f"{side}_{name}" for name in limb))
    for side in ("left", "right")
    for limb in (("shoulder", "elbow", "wrist"), ("knee", "ankle"))
]
_LABELS = np.concatenate([_TORSO, *_LIMBS])


def scale_score(bodies: Bodies) -> float | None:
    """Whether the people are of like size."""
    head, ankles = bodies.joints[:, joints("head")[0]], bodies.joints[:, joints("ankle")]
    heights = np.linalg.norm(head - ankles.mean(1), axis=-1)
    heights = heights[heights > 0.3]
    if len(heights) < 2:
        return None
    upper_arms = bodies.joints[:, joints("shoulder")] - bodies.joints[:, joints("elbow")]
    arms = np.linalg.norm(upper_arms, axis=-1).mean(1)
    return 1 - 0.6 * ramp(_spread(heights), 1.25, 1.55) - 0.4 * ramp(_spread(arms), 1.30, 1.70)


def ownership_score(bodies: Bodies) -> float | None:
    """Whether, where two people meet, one's surface lies nearer the other's limbs than its own."""
    if len(bodies) < 2:
        return None
    confused = 0.0
    for i, j in combinations(range(len(bodies)), 2):
        points = sample(bodies.vertices[i], 256, 7)
        points = points[nearest(points, sample(bodies.vertices[j], 256, 8)) < 0.04]
        if len(points) >= 5:
            own, other = (nearest(points, bodies.joints[k, _LIMB_JOINTS]) for k in (i, j))
            confused = max(confused, float(np.mean(other < own - 0.02)))
    return 1 - ramp(confused, 0, 0.35)


def part_score(bodies: Bodies) -> float:
    """Whether each person's limbs stay clear of their own torso."""
    hits = map(_worst_limb, bodies.vertices, bodies.joints)
    return float(np.mean([1 - ramp(hit, 0, 0.08) for hit in hits]))


def nearest(points: Floats, others: Floats) -> Floats:
    """Each point's distance to the closest of `others`."""
    distances: Floats = cdist(points, others).min(1)
    return distances


def _worst_limb(vertices: Floats, skeleton: Floats) -> float:
    points = sample(vertices, 2048, 3)
    labels = _LABELS[cdist(points, skeleton[_LABELS]).argmin(1)]
    torso, *limbs = (sample(points[np.isin(labels, part)], 256, 4) for part in (_TORSO, *_LIMBS))
    hits = [
        np.mean(nearest(limb, torso) < 0.015) for limb in limbs if min(len(limb), len(torso)) >= 8
    ]
    return float(max(hits, default=0.0))


def _spread(lengths: Floats) -> float:
    return float(lengths.max() / max(lengths.min(), 1e-6))

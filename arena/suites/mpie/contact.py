"""How close the bodies come, and how far they go into each other."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import ConvexHull, QhullError

from arena.suites.mpie.bodies import Bodies, Floats, Integers, sample
from arena.suites.mpie.structure import nearest


class Contact(NamedTuple):
    """The least distance and the most penetration of any pair. One person has no distance."""

    min_surf_dist: float | None
    pen_vert_ratio: float
    pen_inside_ratio: float
    pen_volume_m3: float


def find_contact(bodies: Bodies) -> Contact:
    pairs = [_pair(a, b, bodies.faces) for a, b in combinations(bodies.vertices, 2)]
    if not pairs:
        return Contact(None, 0.0, 0.0, 0.0)
    return Contact(
        min_surf_dist=min(pair.min_surf_dist or 0.0 for pair in pairs),
        pen_vert_ratio=max(pair.pen_vert_ratio for pair in pairs),
        pen_inside_ratio=max(pair.pen_inside_ratio for pair in pairs),
        pen_volume_m3=max(pair.pen_volume_m3 for pair in pairs),
    )


def contains(vertices: Floats, faces: Integers, points: Floats) -> NDArray[np.bool_]:
    """Whether a ray from each point along z leaves the mesh an odd number of times.

    trimesh gives the same answers, but building its index alone takes longer than all the other
    measurements together.
    """
    inside = np.zeros(len(points), bool)
    boxed = np.flatnonzero(((points >= vertices.min(0)) & (points <= vertices.max(0))).all(1))
    if not len(boxed):
        return inside
    # Off the grid that rounded or copied vertices share, so that no ray runs along an edge.
    starts = points[boxed] + np.array([np.pi, np.e, 1]) * 1e-8
    corners = vertices[faces.T]
    (left, top), (right, bottom) = corners[..., :2].min(0).T, corners[..., :2].max(0).T
    x, y = starts[:, :1], starts[:, 1:2]
    ray, face = np.nonzero((left <= x) & (x <= right) & (top <= y) & (y <= bottom))
    a, b, c = corners[:, face] - starts[ray]
    # Barycentric weights of the ray in each triangle, as seen along z.
    weights = np.array([np.cross(b, c)[:, 2], np.cross(c, a)[:, 2], np.cross(a, b)[:, 2]])
    weights *= np.sign(weights.sum(0))
    ahead = weights[0] * a[:, 2] + weights[1] * b[:, 2] + weights[2] * c[:, 2] > 0
    crossings = np.bincount(ray[(weights > 0).all(0) & ahead], minlength=len(boxed))
    inside[boxed] = crossings % 2 == 1
    return inside


def _pair(a: Floats, b: Floats, faces: Integers) -> Contact:
    surface_a, surface_b = sample(a, 512, 0), sample(b, 512, 1)
    gaps = nearest(surface_a, surface_b), nearest(surface_b, surface_a)
    inside = max(
        float(contains(b, faces, sample(a, 384, 10)).mean()),
        float(contains(a, faces, sample(b, 384, 11)).mean()),
    )
    return Contact(
        min_surf_dist=float(gaps[0].min()),
        pen_vert_ratio=max(float(np.mean(gap < 0.01)) for gap in gaps),
        pen_inside_ratio=inside,
        pen_volume_m3=inside * min(_hull_volume(a), _hull_volume(b)),
    )


def _hull_volume(vertices: Floats) -> float:
    try:
        return float(ConvexHull(sample(vertices, 1024, 2)).volume)
    except QhullError:
        return 0.0  # The points lie in a plane.

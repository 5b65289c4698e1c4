"""What the pixels say of an edit: where the result differs from its source, and in what way."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

Plane = NDArray[np.float32]
Box = tuple[float, float, float, float]  # Left, top, right and bottom, from 0 to 1.
WHOLE: Box = (0, 0, 1, 1)

_SIDE, _MAP, _BLOCKS = 256, 96, 16
_CHANGED = 12  # In levels of 255. Compression and resizing stay below it.
_LINES = 14  # Tried as the sides of a pasted box, in each direction.
_TWICE = 0.7  # As a logarithm.


class Change(NamedTuple):
    """A share is of the picture, and a ratio is the logarithm of the result's over the source's.

    box: around the largest changed region.
    peak: the strongest change, in levels. `rest` is the usual change in the quieter half.
    area: the share that changed. `stray` is the share of the second largest solid region.
    layout: the correlation of the two pictures' coarse brightness.
    steepness: the ratio of the sharpest edges. `grain` is that of the smoothest parts' detail.
    blurred, noisy: the shares that look like the source with blur, or with noise.
    boxed: the evidence of a pasted rectangle, which is that of its weakest side.
    """

    box: Box
    peak: float
    rest: float
    area: float
    stray: float
    layout: float
    steepness: float
    grain: float
    blurred: float
    noisy: float
    boxed: float


def measure(source: Image.Image, result: Image.Image) -> Change:
    """At a size that neither exceeds, so that a smaller result does not look blurred."""
    side = max(2 * _BLOCKS, min(_SIDE, *source.size, *result.size) // _BLOCKS * _BLOCKS)
    both = [each.resize((side, side), Image.Resampling.LANCZOS) for each in (source, result)]
    before, after = (np.asarray(each.convert("L"), np.float32) for each in both)
    change = _change_map(*both)
    solid = ndimage.minimum_filter(change, 7) > _CHANGED
    regions = ndimage.label(ndimage.maximum_filter(solid, 5))[0]
    sizes = sorted([0, 0, *np.bincount(regions.ravel())[1:]])
    old_edges, new_edges = (np.abs(ndimage.laplace(each)) for each in (before, after))
    old, new = _blocks(old_edges), _blocks(new_edges)
    difference = after - before
    moved = _blocks(np.abs(difference))
    from_blurred = [_blocks(np.abs(after - ndimage.gaussian_filter(before, s))) for s in (1.2, 3)]
    textured = old > 8
    blurred = textured & (new < old / 2) & (np.minimum(*from_blurred) < 0.6 * moved)
    smooth = ndimage.uniform_filter(difference, 3)
    white = _blocks(np.abs(difference - smooth)) > _blocks(np.abs(smooth))
    coarse = np.cov(_blocks(before).ravel(), _blocks(after).ravel())
    return Change(
        box=_main_box(change),
        peak=float(change.max()),
        rest=float(np.quantile(moved, 0.25)),
        area=float(np.mean(change > _CHANGED)),
        stray=sizes[-2] / change.size,
        layout=float((coarse[0, 1] + 1) / np.sqrt((coarse[0, 0] + 1) * (coarse[1, 1] + 1))),
        steepness=_ratio(old_edges, new_edges, 0.99),
        grain=_ratio(old, new, 0.2),
        blurred=float(blurred.sum() / max(_BLOCKS, textured.sum())),
        noisy=float(np.mean(white & (new > 1.3 * old + 8))),
        boxed=_boxed(*(np.asarray(each, np.float32) for each in both)),
    )


def cropped(image: Image.Image, box: Box) -> Image.Image:
    left, top, right, bottom = np.multiply(box, image.size * 2)
    return image.crop((int(left), int(top), int(np.ceil(right)), int(np.ceil(bottom))))


def _change_map(source: Image.Image, result: Image.Image) -> Plane:
    """How far each colour lies from all those near it in the other picture, so a shift is none."""
    size, near = (_MAP, _MAP), (3, 3, 1)
    planes = [
        np.asarray(i.resize(size, Image.Resampling.BILINEAR), float) for i in (source, result)
    ]
    beyond = [np.zeros((*size, 3))]
    for one, other in (planes, planes[::-1]):
        beyond += [one - ndimage.maximum_filter(other, near)]
        beyond += [ndimage.minimum_filter(other, near) - one]
    return np.asarray(ndimage.gaussian_filter(np.max(beyond, axis=(0, 3)), 1), np.float32)


def _main_box(change: Plane) -> Box:
    """A square with some of the surroundings, or the whole picture if that is little larger."""
    regions, count = ndimage.label(ndimage.gaussian_filter(change, 1) > _CHANGED)
    if not count:
        return WHOLE
    main = np.argmax(ndimage.sum_labels(change, regions, range(1, count + 1)))
    rows, columns = ndimage.find_objects(regions)[main]
    side = max(0.25, 1.1 * max(each.stop - each.start for each in (rows, columns)) / _MAP)
    if side > 0.8:
        return WHOLE
    middles = np.array([columns.start + columns.stop, rows.start + rows.stop]) / (2 * _MAP)
    left, top = np.clip(middles - side / 2, 0, 1 - side).tolist()
    return left, top, left + side, top + side


def _blocks(plane: Plane) -> Plane:
    step = len(plane) // _BLOCKS
    return np.asarray(plane.reshape(_BLOCKS, step, _BLOCKS, step).mean(axis=(1, 3)))


def _ratio(before: Plane, after: Plane, quantile: float) -> float:
    return float(np.log((np.quantile(after, quantile) + 4) / (np.quantile(before, quantile) + 4)))


def _boxed(source: Plane, result: Plane) -> float:
    """Some of the sides may be the picture's own border, but no two that face each other."""
    ys, across = _seams(source, result)
    xs, down = _seams(source.swapaxes(0, 1), result.swapaxes(0, 1))
    sides = []
    for lines, ends in ((across, xs), (down, ys)):
        lengths = ends[None, :] - ends[:, None]
        # A short line is often an edge by chance, so the evidence grows with the length's root.
        evidence = (lines[:, None, ends] - lines[:, ends, None]) / np.sqrt(np.maximum(lengths, 1))
        evidence[:, (lengths < len(source) / 12) | (lengths >= len(source) - 1)] = 0
        sides.append(np.minimum(evidence[:, None], evidence[None, :]))
    return float(np.minimum(sides[0], sides[1].transpose(2, 3, 0, 1)).max())


def _seams(source: Plane, result: Plane) -> tuple[NDArray[np.intp], Plane]:
    """The rows that look most like a seam, and the running sum of the evidence along each.

    A seam is a thin edge that the source lacks, with change on one side and none on the other.
    """
    old, new = (np.abs(np.roll(p, 1, 0) - np.roll(p, -1, 0)).max(axis=2) for p in (source, result))
    beside = (np.roll(new, 3, 0) + np.roll(new, -3, 0)) / 2
    edge = np.log((new + 3) / (np.maximum(beside, ndimage.maximum_filter1d(old, 3, 0)) + 3))
    changed = np.log(np.abs(result - source).max(axis=2) + 4)
    step = np.abs(np.roll(changed, 1, 0) - np.roll(changed, -1, 0)) - _TWICE
    evidence = (edge.clip(-_TWICE, _TWICE) + step.clip(-_TWICE, _TWICE)) / 2
    evidence[[0, -1]] = _TWICE
    runs = ndimage.uniform_filter1d(evidence, len(evidence) // 5).max(axis=1)
    runs[runs < ndimage.maximum_filter1d(runs, 3)] = -1
    rows = np.argsort(-runs, kind="stable")[:_LINES]
    return rows, evidence[rows].cumsum(axis=1)

"""What the pixels say of an edit: where the result differs from its source, and in what way."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps
from scipy import ndimage

Plane = NDArray[np.float32]
Box = tuple[float, float, float, float]  # Left, top, right and bottom, from 0 to 1.
WHOLE: Box = (0, 0, 1, 1)

_SIDE, _MAP, _BLOCKS = 256, 96, 16
_FINE_SIDE, _CELLS = 384, 12
_CHANGED = 12  # In levels of 255. Compression and resizing stay below it.
_WINDOW = 40  # The side of the second region, on the map.


class Change(NamedTuple):
    """A share is of the picture.

    boxes: the largest changed region, and the place of the most change besides, if there is one.
    peak: the strongest change, in levels.
    area: the share that changed. `tinted` is the share that has another colour.
    layout: as `layout` gives it. `turned` is the best layout of a mirrored or rotated source.
    drawing: the correlation of the two pictures' edges.
    blurred, noisy, blocky: the shares that lost their detail, gained noise, or turned to blocks.
    """

    boxes: list[Box]
    peak: float
    area: float
    tinted: float
    layout: float
    turned: float
    drawing: float
    blurred: float
    noisy: float
    blocky: float


class _Texture(NamedTuple):
    """A value for each cell, in levels, so that two pictures need not match pixel by pixel.

    fine, coarse: the strength of its finest and of its wider edges. `grain` is the usual fine one.
    """

    fine: Plane
    grain: Plane
    coarse: Plane
    contrast: Plane


def framed(source: Image.Image, result: Image.Image) -> tuple[Image.Image, Image.Image]:
    """The part that both show. An editor may stretch a picture to its own shape, crop or pad it."""
    ways = [
        (source, result),
        (_cut_like(source, result), result),
        (source, _cut_like(result, source)),
    ]
    return max(ways, key=lambda both: layout(*both))


def layout(source: Image.Image, result: Image.Image) -> float:
    """The correlation of the two pictures' coarse brightness."""
    coarse = (
        i.resize((_BLOCKS, _BLOCKS), Image.Resampling.BOX).convert("L") for i in (source, result)
    )
    return _correlation(*map(np.asarray, coarse))


def _cut_like(image: Image.Image, other: Image.Image) -> Image.Image:
    scale = min(image.width / other.width, image.height / other.height)
    width, height = (max(1, round(side * scale)) for side in other.size)
    return ImageOps.fit(image, (width, height))


def measure(source: Image.Image, result: Image.Image) -> Change:
    """At sizes that neither exceeds, so that a smaller result does not look blurred."""
    side = max(2 * _BLOCKS, min(_SIDE, *source.size, *result.size) // _BLOCKS * _BLOCKS)
    both = [each.resize((side, side), Image.Resampling.LANCZOS) for each in (source, result)]
    change = _change_map(*both)
    width, height = np.clip(np.minimum(source.size, result.size), 2 * _CELLS, _FINE_SIDE) // _CELLS
    size, greys = (_CELLS * width, _CELLS * height), (source.convert("L"), result.convert("L"))
    old, new = (_texture(each, size) for each in greys)
    return Change(
        boxes=_boxes(change),
        peak=float(change.max()),
        area=float(np.mean(change > _CHANGED)),
        tinted=_tinted(*both),
        layout=layout(*both),
        turned=max(layout(both[0].transpose(way), both[1]) for way in Image.Transpose),
        drawing=_correlation(*map(_edges, both)),
        # A subject that moves before a soft background blurs as many cells as it sharpens.
        blurred=_blurred(old, new) - _blurred(new, old),
        noisy=float(np.mean((new.grain > 1.3 * old.grain + 10) & (new.grain > 13 * new.coarse))),
        blocky=_blocky(greys[1], size) - _blocky(greys[0], size),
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


def _boxes(change: Plane) -> list[Box]:
    main, besides = _main_box(change), change.copy()
    left, top, right, bottom = (round(side * _MAP) for side in main)
    if right - left < 1.5 * _WINDOW:  # In a larger region, one change can hide another.
        besides[top:bottom, left:right] = 0
    inside = slice(_WINDOW // 2, -_WINDOW // 2 + 1)
    means = ndimage.uniform_filter(besides, _WINDOW)[inside, inside]
    if means.max() < _CHANGED / 2:
        return [main]
    row, column = divmod(int(means.argmax()), len(means))
    return [main, (column / _MAP, row / _MAP, (column + _WINDOW) / _MAP, (row + _WINDOW) / _MAP)]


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


def _tinted(source: Image.Image, result: Image.Image) -> float:
    """Of the parts that have a colour in either picture."""
    coarse = (each.resize((_BLOCKS, _BLOCKS), Image.Resampling.BOX) for each in (source, result))
    old, new = (np.asarray(each.convert("YCbCr"))[..., 1:] - 128.0 for each in coarse)
    colour = np.linalg.norm([old, new], axis=-1).max(axis=0)
    other = np.linalg.norm(new - old, axis=-1) > np.maximum(6, 0.7 * colour)
    return float(other.sum() / max(colour.size / 4, np.sum(colour > 6)))


def _correlation(one: Plane, other: Plane) -> float:
    """It is 1 for two flat pictures."""
    spread = np.cov(one.ravel(), other.ravel()) + 1
    return float(spread[0, 1] / np.sqrt(spread[0, 0] * spread[1, 1]))


def _edges(image: Image.Image) -> Plane:
    grey = np.asarray(image.convert("L"), np.float32)
    return np.asarray(ndimage.uniform_filter(np.abs(ndimage.laplace(grey)), 3))


def _cells(plane: Plane) -> Plane:
    """Cells by rows by columns."""
    height, width = (side // _CELLS for side in plane.shape)
    return plane.reshape(_CELLS, height, _CELLS, width).swapaxes(1, 2).reshape(-1, height, width)


def _texture(image: Image.Image, size: tuple[int, int]) -> _Texture:
    grey = np.asarray(image.resize(size, Image.Resampling.LANCZOS), np.float32)
    smooth = ndimage.gaussian_filter(grey, 2)
    fine, coarse = (_cells(np.abs(ndimage.laplace(each))) for each in (grey, smooth))
    return _Texture(
        fine=np.sqrt(np.mean(fine**2, axis=(1, 2))),
        grain=np.median(fine, axis=(1, 2)),
        coarse=np.sqrt(np.mean(coarse**2, axis=(1, 2))),
        contrast=_cells(smooth).std(axis=(1, 2)),
    )


def _blocky(image: Image.Image, size: tuple[int, int]) -> float:
    """The share of cells whose steps keep to some whole rows, and to some whole columns."""
    grey = np.asarray(image.resize(size, Image.Resampling.BOX), np.float32)
    found = []
    for axis in (0, 1):
        steps = np.abs(np.diff(grey, axis=axis, append=grey.take([-1], axis)))
        lines = _cells(steps).mean(axis=2 - axis)
        mean = lines.mean(axis=1)
        found += [mean > 0.3, np.quantile(lines, 0.3, axis=1) < 0.4 * mean]
    return float(np.all(found, axis=0).mean())


def _blurred(old: _Texture, new: _Texture) -> float:
    """The share of cells that lost their detail. One that lost its contrast too was emptied."""
    lost = (old.fine > 6) & (new.fine < np.minimum(8, old.fine / 3))
    return float(np.mean(lost & (new.contrast > 0.3 * old.contrast)))

"""The contact-density curve, the targets at its peaks, and a portrait of each person in them."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.signal import find_peaks
from scipy.stats import rankdata

from arena.suites.mpie.bodies import Floats
from arena.suites.mpie.mining.frames import Frame, Person, unlike

LEAST_PORTRAIT = 128  # Pixels of height.

_WEIGHTS = 0.35, 0.30, 0.20, 0.15  # Overlap, proximity, flow, occlusion.
_MOST_TARGETS = 40
_PEAK_GAP = 8
_FACE = np.array([0, 1, 2])
_ARMS = np.array([5, 6, 7, 8, 9, 10])
_ARM_WEIGHTS = np.array([1, 1, 1.5, 1.5, 3, 3])
_CONFIDENT = 0.3
_SAME_CLOTHES = 0.25
_LEAST_CONTACT = 3  # Frames in a row. Two who only cross paths overlap for less.


class Portrait(NamedTuple):
    """A crop that shows one person. `rank` grows with how clean and how large it is."""

    seconds: float
    box: tuple[int, int, int, int]
    person: Person
    rank: tuple[float, float]


class ContactShot(NamedTuple):
    seconds: float
    density: float
    pair: tuple[Person, Person]
    portraits: tuple[Portrait, Portrait]


class Moment(NamedTuple):
    """A frame on the curve. `pair` is its most prominent two people in contact, if any."""

    seconds: float
    cues: tuple[float, float, float, float]
    pair: tuple[Person, Person] | None


@dataclass
class Footage:
    """What one video offers. It holds up to 3 kB for each frame, and never an image."""

    seconds: float = 0.0
    cuts: list[float] = field(default_factory=list)
    most_people: int = 0
    moments: list[Moment] = field(default_factory=list)
    portraits: dict[int, Portrait] = field(default_factory=dict)
    _by_clothes: dict[int, Portrait | None] = field(default_factory=dict)

    def curve(self) -> tuple[Floats, Floats]:
        """Density at each moment, raw and smoothed. Each cue is ranked within the video."""
        if not self.moments:
            return np.empty(0), np.empty(0)
        cues = np.array([moment.cues for moment in self.moments])
        ranks = (rankdata(cues, axis=0) - 1) / max(1, len(cues) - 1)
        ranks[:, np.ptp(cues, axis=0) == 0] = 0  # A cue that never changes says nothing.
        density = ranks @ _WEIGHTS
        return density, uniform_filter1d(density, 3, mode="nearest")

    def targets(self) -> list[ContactShot]:
        """The densest moments whose two people each have a portrait, in order of time."""
        smooth, usable = self.curve()[1], {}
        for place, (seconds, _, pair) in enumerate(self.moments):
            one, other = map(self._portrait_of, pair) if pair else (None, None)
            if pair and one and other and one is not other:
                usable[place] = ContactShot(seconds, float(smooth[place]), pair, (one, other))
        return [usable[place] for place in sorted(self._peaks(usable)[:_MOST_TARGETS])]

    def contacts(self) -> list[Moment]:
        """The peaks at which two people touch, with or without portraits, the densest first."""
        touching = [place for place, moment in enumerate(self.moments) if moment.pair]
        return [self.moments[place] for place in self._peaks(touching)]

    def why_empty(self) -> str:
        if self.most_people < 2:
            return "no frame shows two people"
        if not self.contacts():
            return "it shows several people, but no two of them touch"
        return (
            "the people who touch are never both seen apart from others and at least "
            f"{LEAST_PORTRAIT} pixels tall, so there are no portraits"
        )

    def _peaks(self, among: Collection[int]) -> list[int]:
        """Ranks peak in any video, so the caller says which moments may count."""
        if not among:
            return []
        density, smooth = self.curve()
        # The padding lets a clip that starts or ends in an embrace peak there.
        heights = np.full(len(smooth) + 2, -1.0)
        heights[1:-1][list(among)] = smooth[list(among)]
        least = min(np.percentile(density, 60), heights.max())
        found = find_peaks(heights, height=least, distance=_PEAK_GAP)[0] - 1
        return sorted(found.tolist(), key=lambda place: -smooth[place])

    def _portrait_of(self, person: Person) -> Portrait | None:
        """From the person's own track or, as after a cut, from the one in the same clothes."""
        if person.track in self.portraits:
            return self.portraits[person.track]
        if person.track not in self._by_clothes:
            alike = [
                portrait
                for portrait in self.portraits.values()
                if unlike(person.clothes, portrait.person.clothes) < _SAME_CLOTHES
            ]
            self._by_clothes[person.track] = alike[0] if len(alike) == 1 else None
        return self._by_clothes[person.track]


def survey(frames: Iterable[Frame]) -> Footage:
    footage, shot = Footage(), 0
    held: Counter[frozenset[int]] = Counter()
    for frame in frames:
        footage.seconds = frame.seconds
        footage.most_people = max(footage.most_people, len(frame.people))
        if frame.shot != shot:
            footage.cuts.append(frame.seconds)
            shot = frame.shot
        touching = {
            frozenset((a.track, b.track)): (a, b)
            for a, b in combinations(frame.people, 2)
            if _touch(a, b)
        }
        held = Counter({tracks: held[tracks] + 1 for tracks in touching})
        lasting = [pair for tracks, pair in touching.items() if held[tracks] >= _LEAST_CONTACT]
        if moment := _moment(frame, lasting):
            footage.moments.append(moment)
        for person in frame.people:
            best = footage.portraits.get(person.track)
            if (new := _portrait(frame, person)) and (best is None or new.rank > best.rank):
                footage.portraits[person.track] = new
    return footage


def _moment(frame: Frame, touching: list[tuple[Person, Person]]) -> Moment | None:
    pairs = list(combinations(frame.people, 2))
    if not pairs:
        return None
    iou = max(_iou(a.box, b.box) for a, b in pairs)
    if iou < 0.01 and frame.motion < 0.02 and not touching:
        return None
    cues = (
        0.7 * iou + 0.3 * frame.motion,
        float(np.exp(-min(_arm_gap(*pair) for pair in pairs) / 0.15)),
        frame.flow,
        max(_occlusion(a.box, b.box) for a, b in pairs),
    )
    pair = max(touching, key=lambda two: min(p.height for p in two), default=None)
    return Moment(frame.seconds, cues, pair)


def _touch(a: Person, b: Person) -> bool:
    """Overlapping or holding on, and about as far from the camera, unlike someone passing by."""
    tall = max(a.height, b.height)
    level = min(a.height, b.height) > 0.6 * tall and abs(a.box[3] - b.box[3]) < 0.12 * tall
    close = _occlusion(a.box, b.box) >= 0.2 or _arm_gap(a, b) < 0.02
    return bool(level) and close and not _headless(a) and not _headless(b)


def _headless(person: Person) -> bool:
    """Cut off by the top of the frame, with no face found below it."""
    _, y, confidence = person.keypoints[_FACE].T
    face = all((y > 0) & (confidence >= _CONFIDENT))
    return bool(person.box[1] < 0.03 * person.height) and not face


def _arm_gap(a: Person, b: Person) -> float:
    """The least distance between two people's arms, wrists above all, in diagonals of a box."""
    one, other = a.keypoints[_ARMS], b.keypoints[_ARMS]
    gaps = np.linalg.norm(one[:, None, :2] - other[:, :2], axis=-1)
    gaps /= np.sqrt(np.outer(_ARM_WEIGHTS, _ARM_WEIGHTS))
    seen = np.outer(one[:, 2] >= _CONFIDENT, other[:, 2] >= _CONFIDENT)
    diagonal = np.mean([np.linalg.norm(person.box[2:] - person.box[:2]) for person in (a, b)])
    return float(gaps[seen].min(initial=np.inf) / diagonal)


def _portrait(frame: Frame, person: Person) -> Portrait | None:
    """The whole person with a margin or, where others intrude on that, less and less of them."""
    if _headless(person):
        return None
    # Someone who has just vanished here probably shares this person's box.
    others = [other.box for other in (*frame.people, *frame.hidden) if other is not person]
    left, top, right, bottom = person.box + 0.04 * person.height * np.array([-1, -1, 1, 1])
    spare = 0.35 * (right - left)
    crops = [(1.0, np.array([left, top, right, bottom]))] + [
        (part, np.array([left + shift, top, right - spare + shift, top + part * (bottom - top)]))
        for part in (0.55, 0.32)
        for shift in (spare / 2, 0, spare)
    ]
    for part, crop in crops:
        clean = sum(_shared(crop, box) for box in others) <= 0.02 * _area(crop)
        if clean and part * person.height >= LEAST_PORTRAIT:
            x0, y0, x1, y1 = np.rint(crop).astype(int).tolist()
            return Portrait(frame.seconds, (x0, y0, x1, y1), person, (part, _area(crop)))
    return None


def _area(box: Floats) -> float:
    return float(np.prod(box[2:] - box[:2]))


def _shared(a: Floats, b: Floats) -> float:
    return float(np.prod(np.maximum(0, np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]))))


def _iou(a: Floats, b: Floats) -> float:
    return _shared(a, b) / (_area(a) + _area(b) - _shared(a, b))


def _occlusion(a: Floats, b: Floats) -> float:
    return _shared(a, b) / min(_area(a), _area(b))

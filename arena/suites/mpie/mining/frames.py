"""One pass over a video: its shots, and the people in four frames a second. No pixels are kept."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from PIL import Image
from scipy.optimize import linear_sum_assignment

from arena.suites.mpie.bodies import Floats

RATE = 4
_CUT = 27  # The mean change of hue, saturation and value at a cut, on PySceneDetect's scale.
_SHORTEST_SHOT = 0.5  # Seconds.
_SMALL = 480, 272
_FURTHEST = 1.0  # The most that a step, in heights, and a change of clothes may add up to.
_MEMORY_SECONDS = 1.5  # How long someone may be hidden and still be known.
_COLOUR_BINS = 6

# The front end: from `pixels`, `before` and `now` to `boxes`, `keypoints` and `flow`.
Look = Callable[..., Mapping[str, Any]]


class Person(NamedTuple):
    """Someone in one frame. `track` numbers one person through a shot.

    box: left, top, right and bottom, in pixels.
    keypoints: COCO's 17, as x, y and confidence; zeros where none were found.
    """

    track: int
    box: Floats
    keypoints: Floats
    clothes: Floats

    @property
    def height(self) -> float:
        return float(self.box[3] - self.box[1])


@dataclass(frozen=True)
class Frame:
    """`motion` is the mean change of grey from 0 to 1, and `flow` the mean movement in pixels.

    `hidden` are those who were seen a moment ago, where they last stood.
    """

    seconds: float
    shot: int
    people: tuple[Person, ...]
    hidden: tuple[Person, ...]
    motion: float
    flow: float


def scan(video: Iterable[tuple[float, Image.Image]], look: Look) -> Iterator[Frame]:
    tracker, last_shot, before = _Tracker(), -1, np.empty(0)
    for seconds, shot, image in _sampled(video):
        now = np.asarray(image.convert("L").resize(_SMALL, Image.Resampling.BILINEAR))
        if shot != last_shot:
            tracker.forget()
            before = now
        seen = look(image=image, before=before, now=now)
        boxes = np.clip(seen["boxes"], 0, image.size * 2).reshape(-1, 4)
        people = tracker.follow(seconds, image, boxes, seen["keypoints"])
        motion = float(np.abs(now.astype(int) - before).mean() / 255)
        yield Frame(seconds, shot, people, tracker.hidden(seconds), motion, float(seen["flow"]))
        last_shot, before = shot, now


def unlike(clothes: Floats, other: Floats) -> float:
    """The Hellinger distance of two people's colours, from 0 to 1."""
    return float(np.linalg.norm(clothes - other) / np.sqrt(2))


def _sampled(
    video: Iterable[tuple[float, Image.Image]],
) -> Iterator[tuple[float, int, Image.Image]]:
    """Cuts are looked for in every frame: over a quarter second, a pan looks like one."""
    shot, began, due, previous = 0, -math.inf, -1, None
    for seconds, image in video:
        small = image.resize((256, 144), Image.Resampling.NEAREST).convert("HSV")
        colours = np.asarray(small, np.float32)
        if previous is not None and seconds - began >= _SHORTEST_SHOT:
            change = np.abs(colours - previous)
            # Hue is a circle, so that two reds may lie at its two ends.
            change[..., 0] = np.minimum(change[..., 0], 256 - change[..., 0]) * 180 / 256
            if change.mean() >= _CUT:
                shot, began = shot + 1, seconds
        previous = colours
        if int(seconds * RATE) > due:
            due = int(seconds * RATE)
            yield seconds, shot, image


class _Tracker:
    """Joins each box to the one that was nearest and most alike a moment before."""

    def __init__(self) -> None:
        self._numbers = count()
        self._known: dict[int, tuple[float, Person]] = {}

    def forget(self) -> None:
        self._known.clear()

    def hidden(self, seconds: float) -> tuple[Person, ...]:
        return tuple(person for at, person in self._known.values() if at < seconds)

    def follow(
        self, seconds: float, image: Image.Image, boxes: Floats, keypoints: Floats
    ) -> tuple[Person, ...]:
        recent = [person for at, person in self._known.values() if seconds - at <= _MEMORY_SECONDS]
        people = [
            Person(-1, box, points.astype(np.float32), _clothes(image, box))
            for box, points in zip(boxes, keypoints, strict=True)
            if (box[2:] - box[:2]).min() >= 2
        ]
        costs = np.array([_cost(new, old) for new in people for old in recent])
        costs = np.minimum(costs, _FURTHEST).reshape(len(people), len(recent))
        pairs = zip(*linear_sum_assignment(costs), strict=True)
        tracks = {new: recent[old].track for new, old in pairs if costs[new, old] < _FURTHEST}
        people = [
            person._replace(track=tracks[place] if place in tracks else next(self._numbers))
            for place, person in enumerate(people)
        ]
        self._known = {person.track: self._known[person.track] for person in recent}
        self._known |= {person.track: (seconds, person) for person in people}
        return tuple(people)


def _cost(new: Person, old: Person) -> float:
    step = np.abs(new.box - old.box).mean() / max(new.height, old.height)
    return float(2 * step + unlike(new.clothes, old.clothes))


def _clothes(image: Image.Image, box: Floats) -> Floats:
    """The roots of a colour histogram of the middle of the box, which holds little background."""
    left, top, right, bottom = box
    width, height = right - left, bottom - top
    middle = left + width / 3, top + height / 6, right - width / 3, bottom - height / 4
    pixels = np.asarray(image.resize((12, 24), Image.Resampling.BILINEAR, middle)).reshape(-1, 3)
    shares = np.histogramdd(pixels, _COLOUR_BINS, [(0, 256)] * 3)[0].ravel() / len(pixels)
    roots: Floats = np.sqrt(shares).astype(np.float32)
    return roots

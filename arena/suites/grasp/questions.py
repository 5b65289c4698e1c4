"""Multiple-choice questions whose answers follow from events.

A wrong option is a statement that no event near its time could make true.
"""

import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, combinations, permutations, product
from typing import NamedTuple

from arena.suites.grasp.tracks import GESTURES, Event, Tracks

LETTERS = "ABCD"

_CLIP_SECONDS = 24
_LONGEST_SPAN = 8.0  # Of a longer event, only the start is asked about.
_LINK_SECONDS = 3.0  # A gaze event and a gesture this close are one joint event.
_MARGIN = 1.0  # An event this close to a span makes an option too nearly true to be wrong.


class _Wording(NamedTuple):
    """`statement` takes the people in order, or all of them as `{all}`. `size` is their least."""

    statement: str
    who: str
    size: int
    # Events of these types may look like this one.
    alike: tuple[str, ...] = ()


_GAZE = {
    "mutual_gaze": _Wording("{all} look at each other", "Who makes eye contact", 2),
    "joint_attention": _Wording(
        "{all} look at the same spot", "Who looks at the same spot together", 2,
        ("gaze_following", "attention_capture"),
    ),
    "gaze_following": _Wording(
        "{1} turns to where {0} was just looking", "Who follows whose gaze", 2
    ),
    "attention_capture": _Wording(
        "{all} turn their gaze at the same moment", "Who turns their gaze at the same moment", 3
    ),
    "sudden_shift": _Wording(
        "{0} suddenly looks somewhere else", "Who suddenly looks somewhere else", 1,
        ("gaze_following", "attention_capture"),
    ),
}  # fmt: skip
_WORDINGS = _GAZE | {
    "pointing": _Wording("{0} points at {1}", "Who points", 1),
    "showing": _Wording("{0} shows something to {1}", "Who shows something", 1),
    "giving": _Wording("{0} gives something to {1}", "Who gives something", 1),
    "reaching": _Wording("{0} reaches towards {1}", "Who reaches out", 1),
}
_ORDERED = ("gaze_following", *GESTURES)

Span = tuple[float, float]


@dataclass(frozen=True)
class Draft:
    """A question before its options have letters. `events` are those that it is about."""

    category: str
    text: str
    right: str
    wrong: Sequence[str]
    events: tuple[Event, ...]


@dataclass
class Clip:
    """A part of a video, in whole seconds, and the questions that are asked about it."""

    start: int
    end: int
    drafts: list[Draft] = field(default_factory=list)


def statement(kind: str, persons: Sequence[int]) -> str:
    *others, last = names = [f"Person {person}" for person in persons]
    nobody = "something" if kind in ("pointing", "reaching") else "someone"
    return _WORDINGS[kind].statement.format(*names, nobody, all=f"{', '.join(others)} and {last}")


def draft_clips(tracks: Tracks, events: Sequence[Event], rng: random.Random) -> list[Clip]:
    """The clips of one video that have a question. Each holds its events with room around them."""
    first, last = tracks.span
    room = _LINK_SECONDS + _MARGIN
    clips: list[Clip] = []
    for event in sorted((event for event in events if event.clear), key=lambda event: event.start):
        start, end = _span(event)
        if not clips or min(end + room, last) > clips[-1].end:
            # A random lead, or the first event of every clip would come at the same time.
            lead = rng.uniform(room, _CLIP_SECONDS - _LONGEST_SPAN - room - 1)
            opening = math.floor(max(first, start - lead))
            clip = Clip(opening, math.ceil(min(last, opening + _CLIP_SECONDS)))
            clips.append(clip)
            near = [e for e in events if _overlap((e.start, e.end), (clip.start, clip.end), room)]
            writer = _Writer(tracks, near, clip, rng)
        for draft in chain(
            writer.who(event), writer.what(event), writer.when(event), writer.joint(event)
        ):
            again = any((d.text, d.right) == (draft.text, draft.right) for d in clip.drafts)
            if len(draft.wrong) == len(LETTERS) - 1 and not again:
                clip.drafts.append(draft)
    return [clip for clip in clips if clip.drafts]


def deal_letters(count: int, rng: random.Random) -> list[str]:
    """Every four questions in a row get the four letters, in a random order."""
    rounds = range(0, count, len(LETTERS))
    return [letter for _ in rounds for letter in rng.sample(LETTERS, len(LETTERS))][:count]


@dataclass(frozen=True)
class _Writer:
    """Each method yields the questions of one form about an event."""

    tracks: Tracks
    events: Sequence[Event]
    clip: Clip
    rng: random.Random

    def who(self, event: Event) -> Iterator[Draft]:
        span, kind = _span(event), event.type
        wrong = self._false_statements(kind, self._people(event, span), len(event.persons), span)
        yield self._draft("who", f"{_WORDINGS[kind].who} {_between(span)}?", event, wrong)

    def what(self, event: Event) -> Iterator[Draft]:
        span = _span(event)
        text = f"Which of these happens {_between(span)}?"
        yield self._draft("what", text, event, self._other_kinds(event, span))

    def when(self, event: Event) -> Iterator[Draft]:
        start, end = _span(event)
        stride = math.ceil(end - start) + 1
        shifts = range(-_CLIP_SECONDS // stride * stride, _CLIP_SECONDS, stride)
        wrong = []
        for shift in shifts:
            span = start + shift, end + shift
            is_in_clip = self.clip.start <= span[0] and span[1] <= self.clip.end
            is_seen = is_in_clip and self.tracks.seen(*span) >= set(event.persons)
            if is_seen and self._false(event.type, event.persons, span):
                wrong.append(_between(span))
        text = f"{statement(event.type, event.persons)}. When does this happen?"
        yield self._draft("when", text, event, wrong, _between((start, end)))

    def joint(self, gesture: Event) -> Iterator[Draft]:
        """The options cross two gestures with two gaze events, so that both must be seen."""
        start, end = _span(gesture)
        for gaze in self.events if gesture.type in GESTURES else ():
            times = gaze.start, gaze.end
            if gaze.type in _GAZE and gaze.clear and _overlap(times, (start, end), _LINK_SECONDS):
                low = max(min(gaze.start, start), start - _LINK_SECONDS - _MARGIN)
                span = _rounded(low, min(max(gaze.end, end), end + _LINK_SECONDS + _MARGIN))
                halves = [
                    [statement(event.type, event.persons), *self._other_kinds(event, span)[:1]]
                    for event in (gesture, gaze)
                ]
                right, *wrong = map(", and ".join, product(*halves))
                text = f"Which gesture and which gaze both happen {_between(span)}?"
                yield Draft("J-both", text, right, wrong, (gaze, gesture))

    def _draft(
        self, form: str, text: str, event: Event, wrong: list[str], right: str = ""
    ) -> Draft:
        # GRASP's categories start with T for gaze, G for gestures and J for both.
        category = f"{'T' if event.type in _GAZE else 'G'}-{form}"
        chosen = self.rng.sample(wrong, min(len(wrong), len(LETTERS) - 1))
        return Draft(
            category, text, right or statement(event.type, event.persons), chosen, (event,)
        )

    def _other_kinds(self, event: Event, span: Span) -> list[str]:
        """False statements about other types of event, in random order."""
        people = self._people(event, span)[:5]
        wrong = []
        for kind in _GAZE if event.type in _GAZE else GESTURES:
            if kind != event.type:
                size = _GAZE[kind].size if kind in _GAZE else len(event.persons)
                wrong += self._false_statements(kind, people, size, span)
        return self.rng.sample(wrong, len(wrong))

    def _false_statements(self, kind: str, people: list[int], size: int, span: Span) -> list[str]:
        groups = (permutations if kind in _ORDERED else combinations)(sorted(people), size)
        return [statement(kind, group) for group in groups if self._false(kind, group, span)]

    def _people(self, event: Event, span: Span) -> list[int]:
        """The event's own, and a few others. Nothing is known of those who are not seen."""
        others = sorted(self.tracks.seen(*span) - set(event.persons))
        return [*event.persons, *self.rng.sample(others, min(len(others), 3))]

    def _false(self, kind: str, persons: Sequence[int], span: Span) -> bool:
        for event in self.events:
            alike = event.type in (kind, *_WORDINGS[kind].alike)
            if alike and _overlap((event.start, event.end), span, _MARGIN):
                # A gesture whose target is not given may be aimed at anyone.
                in_order = all(a == b for a, b in zip(persons, event.persons, strict=False))
                if in_order if kind in _ORDERED else set(persons) <= set(event.persons):
                    return False
        return True


def _span(event: Event) -> Span:
    return _rounded(
        event.start, min(max(event.end, event.start + 0.5), event.start + _LONGEST_SPAN)
    )


def _rounded(start: float, end: float) -> Span:
    """Outwards, to the half seconds that a clip's clock shows."""
    return math.floor(2 * start) / 2, math.ceil(2 * end) / 2


def _between(span: Span) -> str:
    return f"between {span[0]:.1f} s and {span[1]:.1f} s"


def _overlap(one: Span, other: Span, margin: float) -> bool:
    return one[0] <= other[1] + margin and other[0] <= one[1] + margin

"""The tables that `arena mine grasp` reads: faces and gaze points over time, and gestures."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from arena.core.errors import InputError, listed
from arena.inputs.table import Table

BEAT = 0.5  # The published rules look at two frames a second.
BOX, GAZE = ["x0", "y0", "x1", "y1"], ["gaze_x", "gaze_y"]
GESTURES = ("pointing", "showing", "giving", "reaching")

_SPELLINGS = {
    word: gesture
    for gesture, stem in zip(GESTURES, ("point", "show", "give", "reach"), strict=True)
    for word in (gesture, *(stem + end for end in ("", "s", "es", "ed", "n")))
}
_OTHER_NAMES = {
    "person": ("person_id",),
    "start": ("start_time", "time"),
    "end": ("end_time",),
    "gesture": ("type", "gesture_type"),
}
_MOST_TICKS_A_BEAT = 5
_INTERPOLATED_SECONDS, _CARRIED_SECONDS = 1.5, 5.0
_CUT = 0.25  # No face moves this far between two frames of one shot.
_OUTSIDE = 0.5  # How far beyond the picture a face or a gaze point may lie.
_PERSON = re.compile(r"(?:person|p)?[ _]?(\d{1,9})", re.IGNORECASE)


class Event(NamedTuple):
    """Something that happens from `start` to `end`, in seconds.

    `persons` is sorted, except that a gaze's leader or a gesture's maker comes first. An event
    that is not `clear` passes its rule too narrowly to be asked about.
    """

    video: str
    type: str
    persons: tuple[int, ...]
    start: float
    end: float
    clear: bool = True


@dataclass(frozen=True)
class Tracks:
    """One video's people on a regular grid of ticks, `step` seconds apart.

    `rows` has `tick`, `person`, the face box, the gaze point, whether that was `measured`, and
    `stretch`, which numbers a person's unbroken appearances. `moved` is the distance from the gaze
    point of one beat before, and `speed` its change per second relative to the face.
    """

    video: str
    step: float
    rows: pd.DataFrame

    @property
    def span(self) -> tuple[float, float]:
        """The first and the last second."""
        first, last = (self.rows["tick"].iloc[[0, -1]] * self.step).tolist()
        return first, last

    def holds(self, event: Event) -> bool:
        """Whether the event's time and people are in these tracks."""
        first, last = self.span
        known = set(self.rows["person"].unique())
        return event.start <= last and event.end >= first and known.issuperset(event.persons)

    def ticks(self, seconds: float) -> int:
        return round(seconds / self.step)

    def between(self, start: float, end: float) -> pd.DataFrame:
        """The rows from one second to another, both included."""
        low, high = self.rows["tick"].searchsorted([self.ticks(start), self.ticks(end) + 1])
        return self.rows.iloc[low:high]

    def seen(self, start: float, end: float) -> set[int]:
        """The people whose gaze was measured for most of this time."""
        rows = self.between(start, end)
        counts = Counter(rows["person"].to_numpy()[rows["measured"].to_numpy()].tolist())
        return {person for person, count in counts.items() if count > self.ticks(end - start) / 2}


def read_tracks(table: Table) -> list[Tracks]:
    rows = pd.DataFrame({"video": _filled(table, "video"), "person": _people(table, "person")})
    for name in ("time", *BOX, *GAZE):
        rows[name] = table.numbers(_need(table, name))
    _check(table, rows["time"].isna() | (rows["time"] < 0), "time needs seconds, from 0 up")
    _check(
        table,
        ((rows[BOX + GAZE] - 0.5).abs() > 0.5 + _OUTSIDE).any(axis=1),
        "the face box and the gaze point must run from 0 to 1. Divide pixels by the width and "
        "height, and leave the gaze empty where it is unknown",
    )
    _check(
        table,
        (rows["x1"] < rows["x0"]) | (rows["y1"] < rows["y0"]),
        "x1 or y1 is less than x0 or y0. Give the face box's corners, not its size",
    )
    repeated = rows.duplicated(["video", "time", "person"])
    _check(table, repeated, "an earlier row has this video, time and person. Keep one of them")
    rows.loc[rows[GAZE].isna().any(axis=1), GAZE] = np.nan
    if (rows := rows.dropna(subset=BOX)).dropna().empty:
        raise InputError(f"No row of {table.name} has a face box and a gaze. Fill them in.")
    return [_on_grid(str(video), own) for video, own in rows.groupby("video", sort=True)]


def read_gestures(table: Table, tracked: Sequence[Tracks]) -> list[Event]:
    """A row has video, start, person and gesture, and may have end and target."""
    videos = {tracks.video: tracks for tracks in tracked}
    names, makers = _filled(table, "video"), _people(table, "person")
    _check(table, ~np.isin(names, list(videos)), f"video is none of {listed(sorted(videos), 3)}")
    start = table.numbers(_need(table, "start"))
    end = table.numbers(_find(table, "end") or _need(table, "start"))
    end = np.where(np.isnan(end), start, end)
    _check(table, ~((start >= 0) & (end >= start)), "start and end need rising seconds, from 0 up")
    words = table.texts(_need(table, "gesture"))
    kinds = [_SPELLINGS.get(re.split(r"[\W_]", word.lower())[0], "") for word in words]
    _check(table, np.array(kinds) == "", f"the gesture is none of {', '.join(GESTURES)}")
    targets = _people(table, "target", blank=True) if _find(table, "target") else makers
    events, untracked = [], []
    for row, (maker, target) in enumerate(zip(makers, targets, strict=True)):
        persons = (maker,) if target in (None, maker) else (maker, target)
        event = Event(names[row], kinds[row], persons, float(start[row]), float(end[row]))
        events.append(event)
        untracked.append(not videos[event.video].holds(event))
    _check(table, untracked, "the tracks of this video lack this time or person. Remove the row")
    return events


def _find(table: Table, role: str) -> str | None:
    return table.column_for(role, [role, *_OTHER_NAMES.get(role, ())])


def _need(table: Table, role: str) -> str:
    if column := _find(table, role):
        return column
    raise table.refuse(lacking=[role])


def _check(table: Table, wrong: Any, fault: str) -> None:
    if (rows := np.flatnonzero(wrong)).size:
        raise InputError(f"{table.where(rows[0])}: {fault}.")


def _filled(table: Table, name: str) -> list[str]:
    cells = table.texts(_need(table, name))
    _check(table, [not cell for cell in cells], f"{name} is empty. Fill it in")
    return cells


def _people(table: Table, name: str, *, blank: bool = False) -> list[Any]:
    cells = table.texts(_need(table, name))
    found = {cell: _PERSON.fullmatch(cell.removesuffix(".0")) for cell in set(cells)}
    wrong = [not found[cell] and bool(cell or not blank) for cell in cells]
    _check(table, wrong, f"{name} needs a person's number, such as 0 or P0")
    return [int(match[1]) if (match := found[cell]) else None for cell in cells]


def _on_grid(video: str, rows: pd.DataFrame) -> Tracks:
    """As fine as the data allows, so that durations are exact and noise can be smoothed."""
    apart = rows.sort_values("time").groupby("person")["time"].diff().median()
    beat = int(np.clip(np.nan_to_num(1.01 * BEAT / apart), 1, _MOST_TICKS_A_BEAT))
    step = BEAT / beat
    rows = rows.assign(tick=np.floor(rows["time"] / step + 0.500001).astype(int))
    rows = rows.groupby(["person", "tick"], as_index=False)[BOX + GAZE].median()
    jump = np.hypot(*_centres(rows).diff().to_numpy().T) > _CUT
    away = (rows["tick"].diff() - 1) * step > _CARRIED_SECONDS
    rows["stretch"] = (jump | away | (rows["person"].diff() != 0)).cumsum()
    stretches = [_fill(own.set_index("tick"), beat) for _, own in rows.groupby("stretch")]
    return Tracks(
        video, step, pd.concat(stretches).sort_values(["tick", "person"], ignore_index=True)
    )


def _fill(rows: pd.DataFrame, beat: int) -> pd.DataFrame:
    """Short gaps in the gaze are interpolated, longer ones carried forward, the rest left empty."""
    rows = rows.reindex(pd.RangeIndex(rows.index[0], rows.index[-1] + 1, name="tick"))
    rows[["person", "stretch"]] = rows[["person", "stretch"]].ffill().astype(int)
    rows[BOX] = rows[BOX].interpolate()
    measured = rows["gaze_x"].notna()
    gaze = rows[GAZE].rolling((beat - 1) | 1, center=True, min_periods=1).median().where(measured)
    gap = (~measured).groupby(measured.cumsum()).transform("sum") * BEAT / beat
    gaze = gaze.interpolate(limit_area="inside").where(measured | (gap <= _INTERPOLATED_SECONDS))
    rows["measured"] = measured
    rows["moved"] = np.hypot(*gaze.diff(beat).to_numpy().T)
    rows["speed"] = np.hypot(*(gaze - _centres(rows)).diff(beat).to_numpy().T) / BEAT
    rows[GAZE] = gaze.ffill().where(measured | (gap <= _CARRIED_SECONDS))
    return rows.reset_index()


def _centres(rows: pd.DataFrame) -> pd.DataFrame:
    """The faces' centres, under the names of the gaze's columns."""
    x0, y0, x1, y1 = (rows[side] for side in BOX)
    return pd.DataFrame({"gaze_x": (x0 + x1) / 2, "gaze_y": (y0 + y1) / 2})

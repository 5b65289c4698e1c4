"""GRASP's five gaze events, found in tracks. docs/grasp.md gives each rule in words."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from arena.suites.grasp.tracks import BEAT, BOX, GAZE, Event, Tracks

# Distances are in widths and heights of the picture, and speeds in those per second.
_SHIFT_SPEED, _LONGEST_SHIFT = 0.7, 1.5
_CAPTURE_SPEED, _CAPTURED_PEOPLE = 0.4, 3
_CONVERGENCE, _MEMBER_REACH, _CLEAR_REACH = 0.6, 0.2, 0.1
_FOLLOWING_REACH, _FOLLOWING_LAGS = 0.03, (1.0, 2.0)
_FACE_MARGIN, _SHORTEST_MUTUAL, _MUTUAL_BREAK = 0.02, 1.0, 1.5


def detect(tracks: Tracks) -> list[Event]:
    """Every gaze event of one video, in order of time."""
    facing = _facing(tracks.rows)
    found = [
        *_mutual_gaze(tracks, facing),
        *_joint_attention(tracks, facing),
        *_gaze_following(tracks),
        *_attention_capture(tracks),
        *_sudden_shifts(tracks),
    ]
    return sorted(found, key=lambda event: (event.start, event.end, event.type, event.persons))


def _facing(rows: pd.DataFrame) -> pd.DataFrame:
    """The ticks at which `person` and `person_other` each look into the other's face box."""
    seen = rows.loc[rows["measured"], ["tick", "person", *BOX, *GAZE]]
    pairs = seen.merge(seen, on="tick", suffixes=("", "_other"))
    both = pairs["person"] < pairs["person_other"]
    for looker, face in (("", "_other"), ("_other", "")):
        for axis in "xy":
            low, high = pairs[f"{axis}0{face}"], pairs[f"{axis}1{face}"]
            both &= pairs[f"gaze_{axis}{looker}"].between(low - _FACE_MARGIN, high + _FACE_MARGIN)
    return pairs.loc[both, ["tick", "person", "person_other"]]


def _mutual_gaze(tracks: Tracks, facing: pd.DataFrame) -> Iterator[Event]:
    shortest = tracks.ticks(_SHORTEST_MUTUAL)
    for persons, own in facing.groupby(["person", "person_other"]):
        for run in _runs(own, tracks.ticks(_MUTUAL_BREAK) - 1):
            first, last = run["tick"].iloc[[0, -1]]
            # Two passing glances a second apart are not a second of eye contact.
            if last - first >= shortest and len(run) > shortest / 2 + 1:
                yield _event(tracks, "mutual_gaze", persons, first, last)


def _joint_attention(tracks: Tracks, facing: pd.DataFrame) -> Iterator[Event]:
    rows = tracks.rows.dropna(subset=GAZE)
    rows = rows.assign(off=_off_centre(rows))
    convergence = np.exp(-3 * rows.groupby("tick")["off"].transform("median"))
    members = rows[(convergence >= _CONVERGENCE) & (rows["off"] <= _MEMBER_REACH)]
    ticks = (
        members.assign(off=_off_centre(members))
        .groupby("tick", as_index=False)
        .agg(persons=("person", tuple), measured=("measured", "all"), off=("off", "max"))
    )
    # The gaze points of two neighbours who look at each other are close, too.
    mutual = {(tick, (a, b)) for tick, a, b in facing.itertuples(index=False)}
    pairs = zip(ticks["tick"], ticks["persons"], strict=True)
    ticks = ticks.loc[[len(each[1]) > 1 and each not in mutual for each in pairs]]
    for persons, own in ticks.groupby("persons"):
        for run in _runs(own, tracks.ticks(BEAT) + 1):
            # Filled-in gaze may bridge a gap, but cannot start or end an event.
            seen = run.loc[run["measured"], "tick"]
            if len(seen) > 1 and seen.iloc[-1] - seen.iloc[0] >= tracks.ticks(BEAT):
                event = _event(tracks, "joint_attention", persons, *seen.iloc[[0, -1]])
                yield event._replace(clear=bool(run["off"].median() <= _CLEAR_REACH))


def _gaze_following(tracks: Tracks) -> Iterator[Event]:
    """The follower's gaze must arrive at the place. Otherwise any shared stare would count."""
    rows = tracks.rows[["tick", "person", "stretch", "measured", *GAZE]]
    seen = rows[rows["measured"]]
    arrivals = seen.loc[tracks.rows["moved"] > 2 * _FOLLOWING_REACH, ["tick", "stretch"]]
    # Either of the first two beats at the new place may match, since one alone is noisy.
    looks = pd.concat(
        arrivals.merge(seen.assign(tick=seen["tick"] - later)) for later in (0, tracks.ticks(BEAT))
    )
    found = []
    least, most = map(tracks.ticks, _FOLLOWING_LAGS)
    for lag in range(least, most + 1):
        earlier = rows.assign(tick=rows["tick"] + lag)
        own = looks.merge(earlier, on=["tick", "stretch"], how="left", suffixes=("", "_then"))
        elsewhere = looks[~(_distance(own) <= 2 * _FOLLOWING_REACH)]
        pairs = elsewhere.merge(earlier[earlier["measured"]], on="tick", suffixes=("", "_then"))
        near = (_distance(pairs) <= _FOLLOWING_REACH) & (pairs["person"] != pairs["person_then"])
        found.append(pairs[near].assign(led=pairs["tick"][near] - lag))
    for persons, own in pd.concat(found).sort_values("tick").groupby(["person_then", "person"]):
        for run in _runs(own, least):
            yield _event(tracks, "gaze_following", persons, run["led"].min(), run["tick"].min())


def _attention_capture(tracks: Tracks) -> Iterator[Event]:
    quick, beat = tracks.rows[tracks.rows["speed"] > _CAPTURE_SPEED], tracks.ticks(BEAT)
    crowded = quick[quick.groupby("tick")["person"].transform("size") >= _CAPTURED_PEOPLE]
    for run in _runs(crowded, beat):
        first, last = run["tick"].iloc[[0, -1]]
        yield _event(tracks, "attention_capture", np.unique(run["person"]), first - beat, last)


def _sudden_shifts(tracks: Tracks) -> Iterator[Event]:
    """A speed is a mean over the beat before its tick, so one tick is the shortest shift."""
    beat = tracks.ticks(BEAT)
    for person, own in tracks.rows[tracks.rows["speed"] > _SHIFT_SPEED].groupby("person"):
        for run in _runs(own, beat):
            first, last = run["tick"].iloc[[0, -1]]
            if last - first < tracks.ticks(_LONGEST_SHIFT):
                yield _event(tracks, "sudden_shift", [person], first - beat, last)


def _runs(rows: pd.DataFrame, apart: int) -> Iterator[pd.DataFrame]:
    """Split rows that are sorted by tick wherever two are more than `apart` ticks apart."""
    return (run for _, run in rows.groupby((rows["tick"].diff() > apart).cumsum().to_numpy()))


def _off_centre(rows: pd.DataFrame) -> Any:
    """How far each gaze point lies from the mean of those of its tick."""
    return np.hypot(*(rows[GAZE] - rows.groupby("tick")[GAZE].transform("mean")).to_numpy().T)


def _distance(pairs: pd.DataFrame) -> Any:
    return np.hypot(*(pairs[axis].to_numpy() - pairs[f"{axis}_then"].to_numpy() for axis in GAZE))


def _event(tracks: Tracks, kind: str, persons: Any, first: int, last: int) -> Event:
    start, end = (round(int(tick) * tracks.step, 3) for tick in (first, last))
    return Event(tracks.video, kind, tuple(map(int, persons)), start, end)

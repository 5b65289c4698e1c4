"""Gaze tracks of four people, in which every event is planted."""

import numpy as np
import pandas as pd

FACES = {0: (0.15, 0.3), 1: (0.4, 0.3), 2: (0.62, 0.3), 3: (0.87, 0.3)}
# Far enough apart that people at rest do not seem to look at one spot.
RESTS = {0: (0.05, 0.9), 1: (0.3, 0.03), 2: (0.72, 0.97), 3: (0.97, 0.08)}
SECONDS = 100
# Who looks where, from when to when, and how long the gaze takes to get there and back.
LOOKS = [
    (0, FACES[3], 10, 13, 4),
    (3, FACES[0], 10, 13, 4),
    *((person, (0.5, 0.6), 26, 30, 4) for person in FACES),
    (1, (0.3, 0.55), 45, 46, 0),
    (0, (0.32, 0.9), 60, 60.9, 0),
    (2, (0.32, 0.9), 61.5, 63, 0),
    (0, (0.05, 0.62), 80, 84, 0),
    (1, (0.3, 0.31), 80, 84, 0),
    (3, (0.97, 0.36), 80, 84, 0),
]
# Type, people, and a second that the event must hold.
PLANTED = [
    ("mutual_gaze", (0, 3), 11.5),
    ("joint_attention", (0, 1, 2, 3), 28),
    ("sudden_shift", (1,), 44.9),
    ("gaze_following", (0, 2), 61),
    ("attention_capture", (0, 1, 3), 79.9),
]


def tracks(fps=2, noise=0.0, missing=0.0, seed=0, looks=LOOKS, video="room"):
    """`missing` is the share of frames without a gaze point, half of which lack their row too."""
    rng, times, tables = np.random.default_rng(seed), np.arange(0, SECONDS, 1 / fps), []
    for person, (x, y) in FACES.items():
        gaze = np.tile(RESTS[person], (len(times), 1))
        for who, spot, start, end, ramp in looks:
            if who == person:
                ramp = max(ramp, 1e-6)
                there = np.interp(times, [start - ramp, start, end, end + ramp], [0, 1, 1, 0])
                gaze += there[:, None] * (np.array(spot) - RESTS[person])
        gaze += rng.normal(0, noise, gaze.shape)
        luck = rng.random(len(times))
        gaze[luck < missing] = np.nan
        box = {"x0": x - 0.04, "y0": y - 0.07, "x1": x + 0.04, "y1": y + 0.07}
        row = {"video": video, "time": times, "person": person, **box}
        table = pd.DataFrame(row | {"gaze_x": gaze[:, 0], "gaze_y": gaze[:, 1]})
        tables.append(table[luck >= missing / 2])
    return pd.concat(tables).sort_values("time")

"""Faults of videos. Each gives as many frames as it got, of the same size."""

from PIL import Image, ImageEnhance, ImageOps

from arena.planted.setting import Setting

Frames = list[Image.Image]


def wrong_prompt(frames: Frames, strength: float, setting: Setting) -> Frames | None:
    if not (other := setting.other):
        return None
    places = (number * len(other) // len(frames) for number in range(len(frames)))
    return [ImageOps.fit(other[place], frames[0].size) for place in places]


def frozen(frames: Frames, strength: float, setting: Setting) -> Frames:
    """That share of the clip stands still."""
    length = round(strength * len(frames))
    start = int(setting.rng.integers(len(frames) - length + 1))
    held = frames[start + length // 2]
    return frames[:start] + [held] * length + frames[start + length :]


def shuffled(frames: Frames, strength: float, setting: Setting) -> Frames:
    """Within stretches of that share of the clip."""
    length = max(2, round(strength * len(frames)))
    stretches = [frames[start : start + length] for start in range(0, len(frames), length)]
    return [part[place] for part in stretches for place in setting.rng.permutation(len(part))]


def flicker(frames: Frames, strength: float, setting: Setting) -> Frames:
    """Darker and brighter by turns, by uneven steps, so that no even sample of frames is steady."""
    steps = 0.5 * strength * setting.rng.uniform(0.3, 1, len(frames))
    steps[::2] *= -1
    return [
        ImageEnhance.Brightness(frame).enhance(1 + step)
        for frame, step in zip(frames, steps, strict=True)
    ]

"""The default judges' wall time an output on each device, and how far their scores differ.

    python -m benchmarks.default_devices cpu cuda

The outputs are synthetic: pictures of 1024 pixels, edits of them, and clips of 16 frames of 512.
Loading and one warm-up output are left out.
"""

import argparse
import asyncio
import io
import time

import numpy as np
from PIL import Image

import arena
from arena.core.convert import to_output, to_prompt
from arena.core.tasks import wait_for


def picture(seed):
    shapes = np.random.default_rng(seed).integers(0, 256, (12, 12, 3), np.uint8)
    return Image.fromarray(shapes).resize((1024, 1024))


def saved(image, kind="JPEG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def case(task, seed):
    """Four outputs share a prompt's text."""
    text, source = f"Soft patches of colour, number {seed // 4}", picture(seed)
    if task == "image":
        return to_prompt(text), to_output(saved(source))
    if task == "edit":
        edited = source.copy()
        edited.paste(picture(seed + 1000).crop((0, 0, 300, 300)), (400, 400))
        return to_prompt([text, saved(source)]), to_output(saved(edited))
    first, *rest = (source.crop((8 * n, 0, 8 * n + 512, 512)) for n in range(16))
    return to_prompt(text), to_output(saved(first, "WEBP", save_all=True, append_images=rest))


def timed(task, device, cases):
    async def score(some):
        return await asyncio.gather(*(judge.score(*each) for each in some))

    with arena.load_judge("default", device=device) as default:
        judge = default.for_task(task)
        wait_for(score(cases[:1]))
        started = time.perf_counter()
        verdicts = wait_for(score(cases[1:]))
        seconds = time.perf_counter() - started
    return np.array([verdict.log_odds for verdict in verdicts]), seconds / len(verdicts)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("devices", nargs="+")
    parser.add_argument("--outputs", type=int, default=64)
    options = parser.parse_args()
    for task in ("image", "edit", "video"):
        cases = [case(task, seed) for seed in range(options.outputs + 1)]
        found = {device: timed(task, device, cases) for device in options.devices}
        times = ", ".join(f"{seconds:.3f} s on {device}" for device, (_, seconds) in found.items())
        gap = np.ptp([scores for scores, _ in found.values()], axis=0).max()
        print(f"{task}: {times}. Scores differ by {gap:.1e} at most.", flush=True)


if __name__ == "__main__":
    main()

"""The checks that need no judge: what they say of real outputs, what they catch, what they cost.

python -m benchmarks.output_checks real $ARENA_TEST_DATA
python -m benchmarks.output_checks planted $ARENA_TEST_DATA
python -m benchmarks.output_checks cost $ARENA_TEST_DATA
"""

import argparse
import io
import json
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageEnhance, ImageFilter

from arena.core import video
from arena.core.media_files import FileIndex, media_from_bytes, signature_of
from arena.core.signatures import group_equal
from arena.inputs.layouts.registry import load_dataset
from arena.jobs.checks import check_outputs
from benchmarks import genarena_peer as peer
from benchmarks.client_cost import write_images

# The limits were chosen on the other sets.
HELD_OUT = (
    "anatomy-t2i",
    "avt-t2i",
    "modern-unrated-t2i",
    "motionedit-unrated",
    "pnp-edit-unrated",
    "tifa-t2i",
)
# Two whole runs differ by more than a tenth on a busy machine, so one run times its own checks.
# It also makes the smallest decode of each JPEG, by which a run without checks finds damage. So the
# run less its checks is a run without them, and the run less those decodes is an ordinary one.
TIMED_RUN = """
import atexit, io, runpy, time
from PIL import Image
from arena.core import images
from arena.jobs import checks

checking, inspecting = [], []

def timed(function, clock, spent=checking):
    def call(*arguments):
        started, result = clock(), function(*arguments)
        spent.append(clock() - started)
        return result
    return call

def inspect(copy):
    copy.draft(None, (1, 1))
    copy.load()

def drafted(image, larger=timed(images._drafted, time.thread_time)):
    if image.format == "JPEG":
        timed(inspect, time.thread_time, inspecting)(Image.open(io.BytesIO(image.fp.getvalue())))
    return larger(image)

images._drafted = drafted
images._show_watchers = timed(images._show_watchers, time.thread_time)
checks.check_outputs = timed(checks.check_outputs, time.process_time)
atexit.register(lambda: print(sum(checking), sum(inspecting)))
runpy.run_module("arena", run_name="__main__")
"""


def real_sets(data):
    for folder in sorted(path.parent for path in data.glob("*/outputs")):
        yield folder.name, load_dataset(folder, None, files=FileIndex())
    for name in ("alpaca/results", "arenahard", "mtbench"):
        prompts = data / "peers/mtbench/question_full.jsonl" if name == "mtbench" else None
        yield name, load_dataset(data / "peers" / name, prompts, files=FileIndex())


def real(data, scratch):
    for name, dataset in real_sets(data):
        findings = check_outputs(dataset, scratch / "arena.duckdb")
        print(f"{name}: {len(dataset.outputs):,} outputs, {len(findings)} findings", flush=True)
        for finding in findings:
            stop = " It undermines the gate." if finding.undermines else ""
            print(f"  {finding.message}{stop} {[id_ for id_, _ in finding.outputs[:6]]}")


def saved(image, kind="BMP", **options):
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return signature_of(media_from_bytes(buffer.getvalue()))


def scaled(image, across, down):
    return image.resize((round(image.width * across), round(image.height * down)))


def patched(image):
    """A square a 25th as wide as the picture is inverted."""
    x, y, side = image.width // 3, image.height // 3, image.width // 25
    image = image.copy()
    image.paste(image.crop((x, y, x + side, y + side)).point(lambda v: (v + 128) % 256), (x, y))
    return image


def grainy(image, spread):
    grain = np.random.default_rng(0).normal(0, spread, (image.height, image.width, 3))
    return Image.fromarray((np.asarray(image) + grain).clip(0, 255).astype(np.uint8))


COPIES = {
    "JPEG 75": lambda image: saved(image, "JPEG", quality=75),
    "JPEG 40": lambda image: saved(image, "JPEG", quality=40),
    "WebP 80": lambda image: saved(image, "WEBP", quality=80),
    "WebP 50": lambda image: saved(image, "WEBP", quality=50),
    "half the size": lambda image: saved(scaled(image, 0.5, 0.5), "JPEG"),
    "stretched": lambda image: saved(scaled(image, 1.3, 1.17), "JPEG"),
    "not a copy: blurred by 1 pixel": lambda i: saved(
        i.filter(ImageFilter.GaussianBlur(1)), "JPEG"
    ),
    "not a copy: blurred by 2": lambda i: saved(i.filter(ImageFilter.GaussianBlur(2)), "JPEG"),
    "not a copy: grain of 10 levels": lambda image: saved(grainy(image, 10), "JPEG"),
    "not a copy: grain of 20": lambda image: saved(grainy(image, 20), "JPEG"),
    "not a copy: 5% brighter": lambda i: saved(ImageEnhance.Brightness(i).enhance(1.05), "JPEG"),
    "not a copy: a small patch": lambda image: saved(patched(image), "JPEG"),
}


def clip(frames):
    import av

    buffer = io.BytesIO()
    with av.open(buffer, "w", format="mp4") as container:
        stream = container.add_stream("libx264", rate=8, options={"g": "8", "preset": "veryfast"})
        stream.width, stream.height = frames[0].size
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_image(frame)))
        container.mux(stream.encode())
    return signature_of(media_from_bytes(buffer.getvalue()))


def dimmed(frames, level):
    return [ImageEnhance.Brightness(f).enhance(level) if n % 2 else f for n, f in enumerate(frames)]


def planted(data, _):
    sets = [sorted((data / name / "outputs").rglob("*.jpg")) for name in HELD_OUT]
    files = [file for files in sets for file in files[:: len(files) // 15][:15]]
    same = Counter()
    for file in files:
        image = Image.open(file).convert("RGB")
        first = signature_of(media_from_bytes(file.read_bytes()))
        same.update(
            {name: int(group_equal([first, copy(image)])[1] == 0) for name, copy in COPIES.items()}
        )
    print(f"Of {len(files)} pictures, found the same:\n{pd.Series(same).to_string()}", flush=True)

    files, found = sorted((data / "fetv-t2v/outputs").rglob("*.mp4"))[::4], Counter()
    for file in files:
        frames = [frame for _, frame in video.play(file)]
        first = signature_of(media_from_bytes(file.read_bytes()))
        found["encoded again: the same"] += group_equal([first, clip(frames)])[1] == 0
        found["one frame held: frozen"] += clip(frames[:1] * len(frames)).frozen
        found["every other frame black: flicker"] += clip(dimmed(frames, 0)).flickers
        found["every other frame at 60%: flicker"] += clip(dimmed(frames, 0.6)).flickers
    print(f"Of {len(files)} clips:\n{pd.Series(found).to_string()}")


def cost(data, scratch):
    """A first run's CPU time with the checks, over that without them."""
    files = write_images(scratch / "images", 15)
    peer.lay_out(scratch, [f"Scene {number}" for number in range(15)], files)
    sets = {"1024 px PNG": scratch / "ours", "TIFA": data / "tifa-t2i", "AGIQA": data / "agiqa-t2i"}
    for name, folder in sets.items():
        with peer.fake_server() as url:
            flags = ["--judge", url, "--json", "--db", scratch / f"{name}.duckdb"]
            done = peer.timed([sys.executable, "-c", TIMED_RUN, "run", folder, *flags])
        board, spent = done.stdout.rstrip().rsplit("\n", 1)
        bare, checked = (done.cpu - float(seconds) for seconds in spent.split())
        calls = json.loads(board)["calls"]
        print(
            f"{name}, {calls:,} calls: {checked:.2f} / {bare:.2f} CPU s = {checked / bare:.3f}",
            flush=True,
        )


def main():
    parts = {part.__name__: part for part in (real, planted, cost)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("data", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        parts[options.part](options.data, Path(scratch))


if __name__ == "__main__":
    main()

"""The client's CPU time beside GenArena's, against a server that answers at once.

Both play a round robin of 8 models on synthetic 1024 px PNGs that compress as photographs do.
`benchmarks.speed` runs it.
"""

import json
import tempfile
from itertools import product
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks import genarena_peer as peer

MODELS = 8


def write_images(folder: Path, prompts: int) -> dict[str, list[Path]]:
    """Smooth shapes under fine grain: about 1.7 MB each. Files that exist are kept."""
    folder.mkdir(parents=True, exist_ok=True)
    grain = np.random.default_rng(0).normal(0, 2, (1024, 1024, 3)).astype(np.float32)
    files = {f"m{m}": [folder / f"{m}-{p}.png" for p in range(prompts)] for m in range(MODELS)}
    for m, paths in enumerate(files.values()):
        for p, path in enumerate(paths):
            if not path.exists():
                shapes = np.random.default_rng([m, p]).integers(0, 150 + 12 * m, (24, 24, 3))
                smooth = Image.fromarray(shapes.astype(np.uint8)).resize((1024, 1024))
                pixels = np.clip(np.asarray(smooth) + grain, 0, 255).astype(np.uint8)
                Image.fromarray(pixels).save(path, compress_level=3)
    return files


def measure(genarena: str, images: Path, prompts: int = 6, rounds: int = 2) -> dict[str, float]:
    """Each tool's CPU seconds, start-up included, in its best round."""
    files = write_images(images, prompts)
    texts = [f"Scene {number}" for number in range(prompts)]
    tools = {
        "arena": peer.run_arena,
        "GenArena": lambda home, url: peer.run_genarena(genarena, home, url, "fake-vlm"),
    }
    seconds = {name: [] for name in tools}
    for _, (name, run) in product(range(rounds), tools.items()):
        with tempfile.TemporaryDirectory() as home, peer.fake_server() as url:
            peer.lay_out(Path(home), texts, files)
            seconds[name].append(run(Path(home), url).cpu)
            calls = json.loads(peer.get(url, "/stats"))["calls"]
        assert calls == prompts * MODELS * (MODELS - 1), calls
    return {name: min(each) for name, each in seconds.items()}

"""Time and peak memory of large runs.

    python -m benchmarks.size growth [--prompts 10000]
    python -m benchmarks.size samples

`growth` sets 50 models x 10,000 prompts beside a tenth of that. `samples` sets 10 models x 2,000
prompts x 4 samples beside as many lone outputs. Every output is a tiny PNG file of its own. The
judge is simulated and answers at once, so all that is measured is reading, scheduling, storing and
ranking. Each stage is a process of its own.
"""

import argparse
import json
import os
import random
import struct
import subprocess
import sys
import tempfile
import time
import zlib
from itertools import product
from pathlib import Path

import arena


class InstantJudge:
    fingerprint = "instant"
    concurrency = 64
    last_call, longest_wait = None, 0.0

    async def compare(self, prompt, first, second):
        now = time.monotonic()
        self.last_call, self.longest_wait = (
            now,
            max(self.longest_wait, now - (self.last_call or now)),
        )
        return arena.Verdict(quality(first) - quality(second) + 0.5, reply="A")


def quality(output):
    return int(output.model.removeprefix("model-")) / 25 + int(output.digest[:4], 16) / 65536 * 3


def png(pixels):
    def chunk(kind, body):
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", len(pixels) // 3, 1, 8, 2, 0, 0, 0))
    body = chunk(b"IDAT", zlib.compress(b"\0" + pixels, 0))
    return b"\x89PNG\r\n\x1a\n" + header + body + chunk(b"IEND", b"")


def write_set(folder, models, prompts, samples):
    rng = random.Random(0)
    for model in range(models):
        home = folder / f"outputs/model-{model}"
        home.mkdir(parents=True)
        for prompt, sample in product(range(prompts), range(samples)):
            name = f"{prompt}_{sample}" if samples > 1 else prompt
            (home / f"{name}.png").write_bytes(png(rng.randbytes(12)))
    rows = (json.dumps({"id": n, "prompt": f"scene {n}"}) for n in range(prompts))
    (folder / "prompts.jsonl").write_text("\n".join(rows))


def stage(name, folder, options):
    db, judge = Path(folder, "arena.duckdb"), InstantJudge()
    if name == "leaderboard":
        board = arena.leaderboard(db)
    else:
        board = arena.run(folder, judge=judge, db=db, **json.loads(options))
    print(board.calls, judge.longest_wait)


def measure(*args):
    """Calls, the judge's longest wait for a call, CPU seconds and peak megabytes."""
    code = "import sys; from benchmarks.size import stage; stage(*sys.argv[1:])"
    with subprocess.Popen([sys.executable, "-c", code, *map(str, args)], stdout=-1) as child:
        calls, wait = map(float, child.stdout.read().split())
        usage = os.wait4(child.pid, 0)[2]
    return calls, wait, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=["growth", "samples"])
    parser.add_argument("--prompts", type=int, default=10_000, help="for growth")
    parser.add_argument("--schedule", default="adaptive")
    given = parser.parse_args()
    shapes = {
        "growth": [(50, given.prompts // 10, 1), (50, given.prompts, 1)],
        "samples": [(10, 8000, 1), (10, 2000, 4)],
    }
    first = {}
    for models, prompts, samples in shapes[given.part]:
        options = {"schedule": given.schedule, "budget": 2 * models * prompts * samples}
        if samples > 1:
            options["layout"] = "{model}/{id}_{sample}.png"
        with tempfile.TemporaryDirectory() as folder:
            write_set(Path(folder), models, prompts, samples)
            for name in ("run", "rerun", "leaderboard"):
                calls, wait, seconds, memory = measure(name, folder, json.dumps(options))
                ratio = seconds / first.setdefault(name, seconds)
                print(
                    f"{models} x {prompts:6,} x {samples} {name:11} {calls:9,.0f} calls "
                    f"{seconds:6.1f} CPU s ({ratio:4.1f} times) "
                    f"{memory:6,.0f} MB, at most {wait:.1f} s between calls",
                    flush=True,
                )
            print(f"database: {Path(folder, 'arena.duckdb').stat().st_size / 2**20:,.0f} MB")


if __name__ == "__main__":
    main()

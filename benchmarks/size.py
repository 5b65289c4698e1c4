"""Time and peak memory of large runs.

    python -m benchmarks.size growth [--prompts 10000]
    python -m benchmarks.size samples
    python -m benchmarks.size board FOLDER [--release CHECKOUT] [--prompts 10000]

`growth` sets 50 models x 10,000 prompts beside a tenth of that. `samples` sets 10 models x 2,000
prompts x 4 samples beside as many lone outputs. `board` takes a judged board of 50 models, repeats
its run, adds a checkpoint, repeats that, and shows the result; so does an earlier release, given
its checkout. The outputs and the first runs' databases stay in FOLDER, and are used again.

Every output is a tiny PNG file of its own. The judge is simulated and answers at once, so all that
is measured is reading, checking, scheduling, storing and ranking. Each stage is its own process.
"""

import argparse
import json
import os
import random
import re
import shutil
import socket
import struct
import subprocess
import sys
import tempfile
import time
import zlib
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import NamedTuple
from urllib.error import HTTPError, URLError
from urllib.request import ProxyHandler, Request, build_opener

import arena

OURS = Path(__file__).parent.parent
MODELS = 50
PAGES = (
    "/boards", "/findings", "/categories", "/agreement", "/method", "/model?name=model-7",
    "/battles?page=999", "/battles?filter=upsets", "/battles?a=model-7&b=model-50",
    "/battles?q=scene+7", "/battles?in=rationales&q=never", "/prompts?page=9", "/prompt?id=7",
    "/vote",
)  # fmt: skip


class Cost(NamedTuple):
    """CPU seconds and peak megabytes, and what the process printed."""

    seconds: float
    memory: float
    said: str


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


def write_model(home, prompts, samples, rng):
    home.mkdir(parents=True)
    for prompt, sample in product(range(prompts), range(samples)):
        name = f"{prompt}_{sample}" if samples > 1 else prompt
        (home / f"{name}.png").write_bytes(png(rng.randbytes(12)))


def write_set(folder, models, prompts, samples):
    rng = random.Random(0)
    for model in range(models):
        write_model(folder / f"outputs/model-{model}", prompts, samples, rng)
    rows = (json.dumps({"id": n, "prompt": f"scene {n}"}) for n in range(prompts))
    (folder / "prompts.jsonl").write_text("\n".join(rows))


def judged(outputs, db, options):
    judge = InstantJudge()
    board = arena.run(outputs, judge=judge, db=db, **json.loads(options))
    print(f"{board.calls:,} calls, at most {judge.longest_wait:.1f} s apart")


def start(checkout, *arguments):
    environment = {**os.environ, "PYTHONPATH": str(checkout), "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-P", *map(str, arguments)]
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)


def cost_of(child, *, ended=False):
    said = child.stdout.read().strip()
    _, status, usage = os.wait4(child.pid, 0)
    if status and not ended:
        raise SystemExit(f"This failed: {child.args}")
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, said)


def run(checkout, outputs, db, **options):
    code = f"import runpy, sys; runpy.run_path({__file__!r})['judged'](*sys.argv[1:])"
    return cost_of(start(checkout, "-c", code, outputs, db, json.dumps(options)))


def leaderboard(checkout, db):
    cost = cost_of(start(checkout, "-m", "arena", "leaderboard", db, "--json"))
    return cost._replace(said=f"{json.loads(cost.said)['battles']:,} battles")


def view(checkout, db):
    """The seconds are those up to the first page, and the memory is after every kind of page."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def get(path):
        request = Request(f"http://127.0.0.1:{port}{path}", headers={"Cookie": "arena-voter=me"})
        with build_opener(ProxyHandler({})).open(request) as response:
            page = response.read().decode(errors="replace")
            return page if "Refresh" not in response.headers else time.sleep(0.2) or get(path)

    began, child = time.monotonic(), start(checkout, "-m", "arena", "view", db, "--port", port)
    try:
        while child.poll() is None:
            with suppress(URLError):
                get("/")
                break
            time.sleep(0.02)
        waited = time.monotonic() - began
        ticks = Path(f"/proc/{child.pid}/stat").read_text().split()[13:15]
        for path in PAGES:
            with suppress(HTTPError):  # An earlier release lacks some.
                get(path)
        for link in (r"/battle\?[^\"]*", r"/media/\w+/small"):
            get(re.findall(link, get("/battles"))[0].replace("&amp;", "&"))
    finally:
        child.terminate()
    seconds = sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
    return Cost(seconds, cost_of(child, ended=True).memory, f"first page after {waited:.1f} s")


def board_rows(folder, checkout=OURS, prompts=10_000):
    """By stage, what it cost the code in `checkout`."""
    outputs, checkpoint = folder / "set", folder / f"model-{MODELS}"
    if not outputs.exists():
        write_set(outputs, MODELS, prompts, 1)
        write_model(checkpoint, prompts, 1, random.Random(1))
    first = folder / ("arena.duckdb" if checkout == OURS else "release.duckdb")
    db, budget = folder / "measured.duckdb", 2 * MODELS * len(os.listdir(checkpoint))
    rows = {}
    if not first.exists():
        rows["first run"] = run(checkout, outputs, first, budget=budget)
    elif checkout == OURS:  # It may have been written by other code, whose memos are not used.
        run(checkout, outputs, first, budget=budget)
    shutil.copy(first, db)
    rows["repeat"] = run(checkout, outputs, db, budget=budget)
    rows["add a checkpoint"] = run(checkout, checkpoint, db, add=True)
    rows["repeat the adding"] = run(checkout, checkpoint, db, add=True)
    rows["leaderboard"] = leaderboard(checkout, db)
    rows["viewer"] = view(checkout, db)
    return rows


def board(folder, release, prompts):
    ours = board_rows(folder, OURS, prompts)
    theirs = board_rows(folder, release, prompts) if release else {}
    for name, (seconds, memory, said) in ours.items():
        print(f"{name:17} {seconds:6.1f} CPU s {memory:6,.0f} MB, {said}")
        if other := theirs.get(name):
            print(
                f"{'  the release':17} {other.seconds:6.1f} CPU s {other.memory:6,.0f} MB, "
                f"{other.said}; ours is {seconds / other.seconds:.2f} of its time and "
                f"{memory / other.memory:.2f} of its memory"
            )


def compare_shapes(shapes, schedule):
    first = {}
    for models, prompts, samples in shapes:
        options = {"schedule": schedule, "budget": 2 * models * prompts * samples}
        if samples > 1:
            options["layout"] = "{model}/{id}_{sample}.png"
        with tempfile.TemporaryDirectory() as folder:
            write_set(Path(folder), models, prompts, samples)
            db = Path(folder, "arena.duckdb")
            rows = {name: run(OURS, folder, db, **options) for name in ("run", "rerun")}
            rows["leaderboard"] = leaderboard(OURS, db)
            for name, (seconds, memory, said) in rows.items():
                ratio = seconds / first.setdefault(name, seconds)
                print(
                    f"{models} x {prompts:6,} x {samples} {name:11} {seconds:6.1f} CPU s "
                    f"({ratio:4.1f} times) {memory:6,.0f} MB, {said}"
                )
            print(f"database: {db.stat().st_size / 2**20:,.0f} MB", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=["growth", "samples", "board"])
    parser.add_argument("folder", type=Path, nargs="?", help="for board")
    parser.add_argument("--release", type=Path, help="for board")
    parser.add_argument("--prompts", type=int, default=10_000, help="for growth and board")
    parser.add_argument("--schedule", default="adaptive", help="for growth and samples")
    given = parser.parse_args()
    shapes = {
        "growth": [(MODELS, given.prompts // 10, 1), (MODELS, given.prompts, 1)],
        "samples": [(10, 8000, 1), (10, 2000, 4)],
    }
    if given.part in shapes:
        compare_shapes(shapes[given.part], given.schedule)
    elif given.folder:
        board(given.folder, given.release, given.prompts)
    else:
        parser.error("board needs a FOLDER")


if __name__ == "__main__":
    main()

"""How soon a rater gets the next ballot, alone and among fifty, and whether a vote is lost.

    python -m benchmarks.raters OUTPUTS [--raters 50] [--votes 10] [--think 3]

The viewer is real and has a process of its own. Each simulated rater looks at a ballot for `think`
seconds on average. The time runs from sending a vote until the next page and its pictures are in.
"""

import argparse
import http.client
import random
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import numpy as np

import arena
from arena.storage.browse import load_progress


def ask(address: str, path: str, form: dict[str, str] | None = None) -> bytes:
    connection = http.client.HTTPConnection(address, timeout=120)
    body = urlencode(form) if form else None
    connection.request("POST" if form else "GET", path, body, {"Origin": f"http://{address}"})
    response = connection.getresponse()
    answer = response.read()
    connection.close()
    if response.status != (303 if form else 200):
        raise SystemExit(f"{path} answered {response.status}.")
    return answer


def next_ballot(address: str, link: str) -> dict[str, str]:
    page = ask(address, link).decode()
    for source in re.findall(r'src="([^"]*/ballot/[^"]*)"', page):
        ask(address, source)
    return dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', page))


def rate(address: str, votes: int, think: float, link: str) -> list[float]:
    rng, waits = random.Random(link), []
    ballot = next_ballot(address, link)
    for _ in range(votes):
        time.sleep(rng.uniform(0, 2 * think))
        started = time.perf_counter()
        ask(address, f"{link}/cast", ballot | {"choice": "left"})
        ballot = next_ballot(address, link)
        waits.append(time.perf_counter() - started)
    return waits


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("outputs", type=Path)
    parser.add_argument("--raters", type=int, default=50)
    parser.add_argument("--votes", type=int, default=10)
    parser.add_argument("--think", type=float, default=3.0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        db, raters = Path(folder, "study.duckdb"), options.raters + 1
        size = {"matches": raters * (options.votes + 2) // 3, "overlap": 3, "checks": 0}
        alone, *together = arena.study_plan(
            options.outputs, db=db, raters=raters, **size
        ).links.values()
        command = [sys.executable, "-m", "arena", "view", str(db), "--port", "0"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as viewer:
            try:
                address = urlsplit(viewer.stdout.readline().strip()).netloc
                work = partial(rate, address, options.votes, options.think)
                print("| Raters | Median, s | 95th percentile, s | Slowest, s |\n|--:|--:|--:|--:|")
                for links in ([alone], together):
                    with ThreadPoolExecutor(len(links)) as pool:
                        waits = np.concatenate(list(pool.map(work, links)))
                    figures = " | ".join(f"{x:.2f}" for x in np.percentile(waits, [50, 95, 100]))
                    print(f"| {len(links)} | {figures} |", flush=True)
            finally:
                viewer.kill()
        stored = sum(done for done, _ in load_progress(db).values())
    print(f"\n{stored} of {raters * options.votes} votes were stored when the viewer was killed.")


if __name__ == "__main__":
    main()

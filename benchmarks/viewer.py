"""How long the viewer's pages take over a million verdicts.

    python -m benchmarks.viewer [--verdicts N] [--db FILE]

The database is simulated: 16 models in a ring on each prompt, so every output has two battles;
each verdict has a rationale of about 400 characters, and there are 1,000 human votes. The viewer
is real, is given a score per output to compare with, and is asked over HTTP. Every request is for
another page, prompt or word, so none is answered from a memory of the one before.
"""

import argparse
import http.client
import re
import resource
import statistics
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pandas as pd
from PIL import Image

from arena.core.evidence import Evidence
from arena.core.media_files import FileIndex
from arena.report.analysis import AnalysisPlan
from arena.report.references import Reference
from arena.storage.database import writing
from arena.storage.files import save_file_index
from arena.viewer.server import Viewer

MODELS = 16
REPEATS = 7
RATIONALE = (
    "Image A keeps every object that the prompt names, and its lighting is even, but the hands are "
    "poorly drawn and the background repeats. Image B is sharper and better composed, though it "
    "misses one object and its colours drift from the description. Neither has legible text. On "
    "balance the more faithful picture is preferred over the more polished one. Detail "
)
FILL = """
INSERT INTO judges BY NAME SELECT md5('j') AS judge, 'simulated' AS name, '{}' AS settings,
    false AS pointwise;
INSERT INTO editions VALUES ('simulated', 1, 'simulated', 'prompts', md5('j'), '{}', now());
INSERT INTO members BY NAME SELECT DISTINCT 'simulated' AS board, 1 AS edition, model,
    model AS version FROM made;
INSERT INTO runs BY NAME SELECT 1 AS run, 'simulated' AS board, 1 AS edition, md5('j') AS judge,
    'simulated' AS source, '{}' AS settings, '' AS roster, 1 AS votes, now() AS started,
    now() AS finished, '{"reason": "complete", "message": "Simulated."}' AS stop;
INSERT INTO prompts BY NAME SELECT 'prompts' AS version, 'p' || p AS prompt_id,
    md5('p' || p) AS prompt, 'A lighthouse at dusk with two gulls, seen from place ' || p AS text,
    to_json([text]) AS parts, json_object('category', 'kind ' || p % 8) AS columns
    FROM (SELECT DISTINCT p FROM made) ORDER BY p;
INSERT INTO outputs BY NAME SELECT model AS version, 'p' || p AS prompt_id, '' AS sample,
    md5('p' || p) AS prompt, 'sound' AS state, key AS digest, 0 AS length, 4096 AS resolution,
    1 AS images, to_json([{'kind': 'image', 'digest': image, 'width': 64, 'height': 64}]) AS parts
    FROM made;
INSERT INTO files BY NAME SELECT '/outputs/' || model || '/' || p || '.png' AS path, '' AS stamp,
    key AS digest, 'image' AS kind, 64 AS width, 64 AS height FROM made;
CREATE TEMP TABLE ring AS SELECT x.p, x.model AS a, y.model AS b, x.key AS a_key, y.key AS b_key,
    x.quality - y.quality AS gap, x.noise FROM made x JOIN made y ON x.p = y.p AND y.seat = x.next;
INSERT INTO matches BY NAME SELECT md5('j') AS judge, 1 AS run, 'p' || p AS prompt_id, a, b,
    md5('p' || p) AS prompt, a_key, b_key FROM ring;
INSERT INTO human_votes BY NAME SELECT a_key AS id, 'others' AS voter, 'p' || p AS prompt_id, a, b,
    md5('p' || p) AS prompt, a_key AS a_digest, b_key AS b_digest, true AS a_first,
    if(gap + noise > 0, 'a', 'b') AS label, false AS undone, now() AS created
    FROM ring ORDER BY a_key LIMIT 1000;
INSERT INTO verdicts BY NAME SELECT md5('j') AS judge, md5('p' || p) AS prompt,
    if(way = 1, a_key, b_key) AS first, if(way = 1, b_key, a_key) AS second, 0 AS vote,
    way * gap + noise + 0.3 AS log_odds, true AS soft, 'RATIONALE' || md5(a_key || way) AS reply,
    900 AS prompt_tokens, 90 AS completion_tokens, 1 AS seconds, now() AS created
    FROM ring, (VALUES (1), (-1)) ways(way);
""".replace("RATIONALE", RATIONALE)


def simulate(prompts: int) -> pd.DataFrame:
    """A row per output, with its seat in its prompt's ring."""
    rng = np.random.default_rng(0)
    seats = rng.random((prompts, MODELS)).argsort().ravel()
    model = np.tile(np.arange(MODELS), prompts)
    return pd.DataFrame(
        {
            "p": np.repeat(np.arange(prompts), MODELS),
            "model": pd.Index([f"model-{n:02}" for n in range(MODELS)])[model],
            "seat": seats,
            "next": (seats + 1) % MODELS,
            "quality": model / 8 + rng.normal(size=len(model)),
            "noise": rng.normal(0, 0.8, len(model)),
        }
    )


def build(db: Path, prompts: int) -> None:
    """The outputs share 64 real pictures; the index of files has a row for each output as well."""
    index, images = FileIndex(), []
    for number in range(64):
        path = db.with_name(f"{db.stem}-{number}.png")
        Image.new("RGB", (64, 64), (4 * number, 90, 160)).save(path)
        images.append(index.media(path).digest)
    save_file_index(db, index)
    outputs = simulate(prompts)
    outputs["image"] = pd.Index(images)[outputs.index % len(images)]
    with writing(db) as connection:
        connection.execute("SET memory_limit = '3GB'")
        connection.register("given", outputs)
        connection.execute("CREATE TEMP TABLE made AS SELECT *, md5(model || p) AS key FROM given")
        connection.execute(FILL)


class Client:
    def __init__(self, url: str) -> None:
        self._address = urlsplit(url).netloc

    def get(self, path: str) -> str:
        return self._send("GET", path, None, 200)

    def results(self, path: str) -> None:
        while "<article" not in self.get(path):
            time.sleep(0.05)

    def vote(self, page: str) -> str:
        """Cast a vote on this page's ballot, and fetch the next one."""
        ballot = re.findall(r'name="ballot" value="(\w+)"', page)[0]
        self._send("POST", "/vote/cast", f"ballot={ballot}&choice=left", 303)
        return self.get("/vote")

    def _send(self, method: str, path: str, body: str | None, expected: int) -> str:
        connection = http.client.HTTPConnection(self._address)
        headers = {"Cookie": "arena-voter=benchmark", "Origin": f"http://{self._address}"}
        connection.request(method, path, body, headers)
        response = connection.getresponse()
        page = response.read().decode()
        connection.close()
        if response.status != expected:
            raise SystemExit(f"{path} answered {response.status}: {page[-600:]}")
        return page


def measure(name: str, ask, pause: float = 0.0) -> None:
    wall, cpu = [], []
    for repeat in range(REPEATS):
        started = time.perf_counter(), time.process_time()
        ask(repeat)
        wall.append(1000 * (time.perf_counter() - started[0]))
        cpu.append(1000 * (time.process_time() - started[1]))
        time.sleep(pause)
    figures = statistics.median(wall), max(wall), statistics.median(cpu)
    print(f"| {name} | {' | '.join(f'{value:.0f}' for value in figures)} |", flush=True)


def peak_memory() -> str:
    return f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:,.0f} MB"


def browse(db: Path, prompts: int) -> None:
    outputs = simulate(prompts)
    score = outputs["quality"] + outputs["noise"]
    scores = outputs.assign(prompt="p" + outputs["p"].astype(str), score=score)
    reference = Reference("scores", Evidence("scores", scores=scores[["prompt", "model", "score"]]))
    started = time.perf_counter(), time.process_time()
    viewer = Viewer(db, AnalysisPlan(against=[reference]), port=0)
    threading.Thread(target=viewer.serve, daemon=True).start()
    client = Client(viewer.url)
    client.get("/")
    print(
        f"{2 * MODELS * prompts:,} verdicts. First page: {time.perf_counter() - started[0]:.1f} s, "
        f"{time.process_time() - started[1]:.1f} CPU s, {peak_memory()}.\n"
    )
    ring = outputs[outputs["seat"] < 2].groupby("p")["model"].agg(list)
    place = [prompts * repeat // REPEATS for repeat in range(REPEATS)]
    pages = {
        "Leaderboard and matrix": lambda n: "/",
        "Categories": lambda n: "/categories",
        "Agreement": lambda n: "/agreement",
        "Battles, any page": lambda n: f"/battles?page={1 + place[n] // 2}",
        "A cell of the matrix": lambda n: f"/battles?a=model-0{n}&b=model-15",
        "Upsets": lambda n: f"/battles?filter=upsets&page={n + 1}",
        "Order disagreements": lambda n: f"/battles?filter=order&page={n + 1}",
        "Against the scores": lambda n: f"/battles?filter=against-scores&page={n + 1}",
        "Search in prompts": lambda n: f"/battles?q=gulls+{n}7",
        "Prompts, any page": lambda n: f"/prompts?page={1 + place[n] // 24}",
        "One prompt": lambda n: f"/prompt?id=p{place[n]}",
        "One battle": lambda n: "/battle?prompt=p{}&a={}&b={}".format(place[n], *ring[place[n]]),
    }
    print("| Page | Median, ms | Slowest, ms | Median CPU, ms |\n|:--|--:|--:|--:|")
    for name, path in pages.items():
        measure(name, lambda repeat, path=path: client.get(path(repeat)))
    search = "/battles?in=rationales&q=detail+{}"
    measure("Search in rationales: first page", lambda n: client.get(search.format(f"{n}e")), 2.0)
    measure("Search in rationales: results", lambda n: client.results(search.format(f"{n}f")))
    ballots = [client.get("/vote")]
    measure("A vote and the next ballot", lambda _: ballots.append(client.vote(ballots[-1])), 1.0)
    print(f"\nPeak memory: {peak_memory()}.")
    viewer.stop()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--verdicts", type=int, default=1_000_000)
    parser.add_argument("--db", type=Path, help="Keep the database here, and use it again.")
    options = parser.parse_args()
    prompts = options.verdicts // (2 * MODELS)
    with tempfile.TemporaryDirectory() as folder:
        db = options.db or Path(folder, "large.duckdb")
        if not db.exists():
            # In another process, so that the peak memory is the viewer's.
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                pool.submit(build, db, prompts).result()
        browse(db, prompts)


if __name__ == "__main__":
    main()

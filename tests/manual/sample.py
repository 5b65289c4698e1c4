"""The made-up files that the manual's commands work on. The fake server likes bright pictures."""

import itertools
import json

import numpy as np
import pandas as pd
from PIL import Image

from arena.storage.studies import load_study, load_tasks
from tests.mpie.posed import write_scenes

MODELS = {"alder": 150, "birch": 132, "cedar": 126, "dogwood": 105}
CHECKPOINTS = {"base": 115, "step-1000": 125, "step-2000": 145, "step-3000": 95}


def write_sample(folder, count):
    ids = [f"p{number}" for number in range(1, count + 1)]
    rng = np.random.default_rng(0)
    prompts = [
        {"id": id, "prompt": f"A picture of thing {id}", "category": category}
        for id, category in zip(ids, itertools.cycle(["people", "objects"]))
    ]
    for name in ("my-set", "samples"):
        (folder / name).mkdir()
        (folder / name / "prompts.jsonl").write_text("\n".join(map(json.dumps, prompts)))

    liked = {}
    for model, id in itertools.product(MODELS, ids):
        light = paint(folder / f"my-set/outputs/{model}/{id}.png", MODELS[model], rng)
        liked[id, model] = round(light / 40 + rng.normal(0, 0.4), 1)
    for checkpoint, id in itertools.product(CHECKPOINTS, ids):
        paint(folder / f"runs/{checkpoint}/{id}.png", CHECKPOINTS[checkpoint], rng)
    for id, seed in itertools.product(ids, range(3)):
        paint(folder / f"samples/outputs/mine/{id}/{seed}.png", 128, rng)
    for name, light in {"a": 80, "b": 180, "c": 130}.items():
        paint(folder / f"{name}.png", light, rng)
    write_scenes(folder / "people")
    seeded = np.random.default_rng(1)
    for id, seed, model in itertools.product(ids, range(2), ("base", "step-2000")):
        paint(folder / f"seeds/{model}/{id}_{seed}.png", CHECKPOINTS[model], seeded)

    ratings = [(id, model, rating) for (id, model), rating in liked.items()]
    pd.DataFrame(ratings, columns=["id", "model", "rating"]).to_csv(
        folder / "ratings.csv", index=False
    )
    votes = []
    for id, (a, b) in itertools.product(ids, itertools.combinations(MODELS, 2)):
        lead = liked[id, a] - liked[id, b] + rng.normal(0, 0.3)
        votes.append({"prompt_id": id, "model_a": a, "model_b": b, "winner": a if lead > 0 else b})
    pd.DataFrame(votes).sample(min(80, len(votes)), random_state=0).to_csv(
        folder / "votes.csv", index=False
    )


def paint(path, light, rng):
    """Write a speckled picture about as bright as `light`, and return how bright it is."""
    light += rng.normal(0, 18)
    pixels = np.clip(light + rng.normal(0, 25, (8, 8, 3)), 0, 255).astype(np.uint8)
    path.parent.mkdir(parents=True, exist_ok=True)
    # Uncompressed, so that its hash, and so the schedule, does not depend on the zlib in use.
    Image.fromarray(pixels).resize((64, 64), Image.NEAREST).save(path, compress_level=0)
    return light


def answer_study(folder):
    """Four raters like bright pictures and notice damage. The fifth always takes the left."""
    db, rng, rows = folder / "arena.duckdb", np.random.default_rng(0), []
    for task in load_tasks(db, load_study(db)):
        lead = MODELS.get(task.first_model, 0) - MODELS.get(task.second_model, 0)
        left = lead + rng.normal(0, 25) > 0 or task.rater == "rater-5"
        rows.append((task.task, task.rater, "left" if left else "right", rng.integers(3, 9)))
    answers = pd.DataFrame(rows, columns=["task", "rater", "choice", "seconds"])
    answers.to_csv(folder / "answers.csv", index=False)

"""People's choices as a data set for TRL, in the very words in which a VLM judge is asked."""

import json
import random
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from arena.core.content import Task
from arena.core.errors import InputError
from arena.core.images import Picture
from arena.core.writing import drafting
from arena.jobs.train.examples import Example
from arena.judges.spec import JudgeSpec
from arena.judges.vlm.judge import show
from arena.judges.vlm.rubric import Rubric, load_rubric
from arena.suites.mmrb2.files import write_pairs

OPTIONS = ("rubric", "max_side", "frames")
_ONE_PROMPT_IN = 5  # Is held out.


def write(
    examples: Sequence[Example], task: Task, spec: JudgeSpec, folder: Path, seed: int
) -> tuple[str, ...]:
    """Write `train/`, which `datasets.load_dataset` reads, and `held-out.json` for `arena audit`.

    Returns notes. Ties are left out, since the rubric has no label for them.
    """
    name = spec.rubrics[0] if spec.rubrics else task
    rubric = load_rubric(name)
    if "pairwise" not in rubric.forms:
        raise InputError(f"Rubric {rubric.name} has no [pairwise] table. Choose one that has.")
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder} is not an empty folder. Name a new one with --dataset.")
    decided = [each for each in examples if each.decided]
    prompts = sorted({each.prompt.digest for each in decided})
    held_out = set(random.Random(seed).sample(prompts, len(prompts) // _ONE_PROMPT_IN))
    kept = [each for each in decided if each.prompt.digest not in held_out]
    # Hugging Face reads a folder of pictures by its metadata.jsonl, and plain rows by any name.
    with_pictures = any(each.prompt.media or each.a.media or each.b.media for each in kept)
    table = folder / "train" / ("metadata.jsonl" if with_pictures else "pairs.jsonl")
    with drafting(table) as draft, draft.open("w", encoding="utf-8") as file:
        for each in kept:
            for row, pictures in _rows(each, rubric, spec):
                names = [_saved(picture, table.parent) for picture in pictures]
                print(json.dumps(row | ({"file_names": names} if with_pictures else {})), file=file)
    tested = [each.pair for each in decided if each.prompt.digest in held_out]
    write_pairs(tested, folder / "held-out.json")
    return (
        f"Wrote {len(kept):,} pairs in both orders to {table.parent}, under the rubric "
        f"{rubric.name}. The {len(tested):,} pairs of other prompts are for `arena audit "
        f"{folder / 'held-out.json'} --rubric {name}`.",
    )


def _rows(
    example: Example, rubric: Rubric, spec: JudgeSpec
) -> Iterator[tuple[dict[str, Any], list[Picture]]]:
    """The winner first and then second, so that no position is learned."""
    form = rubric.form("pairwise")
    sizes = {"max_side": spec.max_side or rubric.max_side, "frames": spec.frames or rubric.frames}
    winner, loser = (example.a, example.b) if example.pair.chosen == "a" else (example.b, example.a)
    for label, first, second in zip(form.labels, (winner, loser), (loser, winner), strict=True):
        shown = show(
            form.fill(example.prompt, {"first": first, "second": second}), (first, second), **sizes
        )
        content = [
            {"type": "text", "text": part} if isinstance(part, str) else {"type": "image"}
            for part in shown
        ]
        answer = [{"type": "text", "text": f"{form.prefill} {label}".lstrip()}]
        row = {
            "prompt": [{"role": "user", "content": content}],
            "completion": [{"role": "assistant", "content": answer}],
        }
        yield row, [part for part in shown if isinstance(part, Picture)]


def _saved(picture: Picture, folder: Path) -> str:
    if not (path := folder / f"{picture.digest}.jpg").exists():
        path.write_bytes(picture.jpeg)
    return path.name

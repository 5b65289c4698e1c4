"""A benchmark's pairs, read from its files or made from a folder of rated outputs."""

import random
from collections import Counter
from collections.abc import Iterator
from itertools import combinations
from pathlib import Path
from pkgutil import resolve_name

from arena.core.errors import InputError, listed
from arena.core.evidence import Evidence
from arena.core.media_files import FileIndex
from arena.core.preferences import Choice, Pair, Side
from arena.formats import pairs
from arena.formats.files import suffix_of
from arena.formats.layouts.registry import load_dataset
from arena.formats.tables import SUFFIXES, read_table
from arena.jobs import sources
from arena.jobs.audit import PAIR_READERS
from arena.storage.human_votes import load_human_votes
from arena.storage.locks import is_database


def load_pairs(
    path: Path, *, human: str | None, prompts: Path | None, files: FileIndex
) -> tuple[list[Pair], list[str]]:
    """The pairs of a benchmark, and notes on how it was read."""
    notes: list[str] = []
    found = None if human or prompts else _from_files(path)
    if found is None:
        found = _from_outputs(path, human, prompts, files, notes)
    if twice := [name for name, count in Counter(pair.id for pair in found).items() if count > 1]:
        raise InputError(f"{path} has several pairs with the id {listed(twice, 3)}. Keep one each.")
    return found, notes


def sampled(found: list[Pair], limit: int, seed: int) -> list[Pair]:
    """Up to `limit` pairs of each task. A higher limit keeps them, so their verdicts are reused."""
    taken: Counter[object] = Counter()
    kept = set()
    for pair in random.Random(seed).sample(found, len(found)):
        taken[pair.task] += 1
        if taken[pair.task] <= limit:
            kept.add(pair.id)
    return [pair for pair in found if pair.id in kept]


def _from_files(path: Path) -> list[Pair] | None:
    for entry in PAIR_READERS:
        found: list[Pair] | None = resolve_name(entry)(path)
        if found is not None:
            return found
    if path.is_dir():
        return None
    return pairs.read_pairs(read_table(path, embedded="spill"), path.parent)


def _from_outputs(
    path: Path, human: str | None, prompts: Path | None, files: FileIndex, notes: list[str]
) -> list[Pair]:
    evidence = _human_evidence(human or _ratings_in(path))
    dataset = load_dataset(path, prompts, files=files)
    notes += [*evidence.notes, *(f"Left out: {problem}" for problem in dataset.problems)]
    by_id = {prompt.id: prompt for prompt in dataset.prompts}
    found, strays = [], set[str]()
    seen: Counter[str] = Counter()
    for prompt, a, b, chosen in _choices(evidence):
        if lacking := [model for model in (a, b) if (prompt, model, "") not in dataset.outputs]:
            strays.update(f"{model}/{prompt}" for model in lacking)
            continue
        name = f"{prompt}/{a}/{b}"
        seen[name] += 1
        name += f"/{seen[name]}" if seen[name] > 1 else ""
        one, other = (Side(model, dataset.outputs[prompt, model, ""].parts) for model in (a, b))
        found.append(Pair(name, prompt, by_id[prompt].parts, one, other, chosen, dataset.task))
    if not found:
        raise InputError(
            f"{evidence.name} has no two outputs of one prompt that are in {path}. Use the same "
            f"prompt ids and model names in both. It has: {listed(sorted(strays), 5)}."
        )
    if strays:
        notes.append(f"Rated, but not among the outputs: {listed(sorted(strays))}.")
    return found


def _ratings_in(path: Path) -> str:
    found = [file for file in sorted(path.glob("human.*")) if suffix_of(file) in SUFFIXES]
    if len(found) != 1:
        raise InputError(
            f"{path} holds neither a benchmark's files (t2i.json and so on) nor one file of "
            "ratings named human.csv. Name the ratings or votes with --human FILE#COLUMN."
        )
    return str(found[0])


def _human_evidence(source: str) -> Evidence:
    if is_database(Path(source)):  # Its battles are a judge's; its votes are people's.
        return Evidence(source, battles=load_human_votes(Path(source)))
    return sources.load(source)


def _choices(evidence: Evidence) -> Iterator[tuple[str, str, str, Choice]]:
    if evidence.scores is not None:
        for prompt, rows in evidence.scores.groupby("prompt", sort=True):
            rated = sorted(zip(rows["model"], rows["score"], strict=True))
            for (a, one), (b, other) in combinations(rated, 2):
                yield str(prompt), a, b, _choice(one - other)
    elif evidence.battles is not None and "prompt" in evidence.battles:
        votes = evidence.battles[["prompt", "a", "b", "share"]]
        for prompt, a, b, share in votes.itertuples(index=False):
            yield str(prompt), a, b, _choice(share - 0.5)
    else:
        raise InputError(
            f"{evidence.name} says nothing of single outputs. Give ratings (prompt, model, score) "
            "or votes (prompt, model_a, model_b, winner)."
        )


def _choice(lead: float) -> Choice:
    return "a" if lead > 0 else "b" if lead < 0 else "tie"

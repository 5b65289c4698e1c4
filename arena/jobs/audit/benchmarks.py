"""A benchmark's pairs, read from its files or made from a folder of rated outputs."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import combinations
from pathlib import Path

import pandas as pd

from arena.core.content import Dataset, Output
from arena.core.errors import InputError, MediaError, listed
from arena.core.evidence import Evidence
from arena.core.media_files import FileIndex
from arena.core.preferences import Choice, Pair, Side
from arena.inputs import pairs
from arena.inputs.files import suffix_of
from arena.inputs.formats import SUFFIXES
from arena.inputs.ids import PromptIds
from arena.inputs.layouts.registry import load_dataset
from arena.inputs.reading import Reading
from arena.inputs.rows import left_out_note
from arena.inputs.tables import read_table, split_table
from arena.jobs.audit.live import parts_of
from arena.jobs.options import PairOptions
from arena.jobs.votes import on_outputs, read_people
from arena.ranking.seen import HASHES, Shown, is_of_output, seen_hash
from arena.storage.catalogue import load_editions
from arena.storage.human_votes import load_shown
from arena.suites import SUITES


def load_pairs(path: Path, options: PairOptions, files: FileIndex) -> tuple[list[Pair], list[str]]:
    """The pairs of a benchmark, and notes on how it was read.

    `board` in `db`, by default the one made of `path`, knows what the models' names have meant.
    """
    if not split_table(path)[0].exists():
        raise InputError(f"There is no file or folder {path}. Check the path.")
    notes: list[str] = []
    human, prompts, layout = options.human, options.prompts, options.layout
    with options.reading.shared() as reading:
        of_outputs = human is not None or prompts is not None or layout
        found = None if of_outputs else _from_files(path, reading, files, notes)
        if found is None:
            evidence = read_people(_ratings_in(path) if human is None else human, reading)
            dataset = load_dataset(
                path,
                prompts,
                layout=layout,
                reading=reading,
                files=files,
                ranked=False,
                suites=SUITES,
            )
            if evidence.edition is None:
                shown = Shown(str(path), _seen(dataset), _history(path, options.db, options.board))
                evidence = on_outputs(evidence, shown)
            notes += [*evidence.notes, *(f"Left out: {problem}" for problem in dataset.problems)]
            found = _from_outputs(dataset, evidence, notes)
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


def _from_files(
    path: Path, reading: Reading, files: FileIndex, notes: list[str]
) -> list[Pair] | None:
    for suite in () if reading else SUITES:
        if (found := suite.read_pairs(path)) is not None:
            return found
    if path.is_dir():
        return None
    table = read_table(path, reading, "pairs", embedded="spill")
    found = pairs.read_pairs(table, path.parent)
    if table.left_out:
        notes.append(left_out_note(table))
    if not all(name in table.columns for name in HASHES):
        return found
    kept = [
        pair
        for pair, a, b in zip(found, *map(table.texts, HASHES), strict=True)
        if not (has_changed(pair.a, a, files) or has_changed(pair.b, b, files))
    ]
    if lapsed := len(found) - len(kept):
        notes.append(f"Left out: {lapsed:,} pairs with a file that changed after {path} was made.")
    return kept


def has_changed(side: Side, seen: str, files: FileIndex) -> bool:
    """Whether a side's files are not those with this hash. Text in a cell is what was seen."""
    if not seen or not side.images:
        return False
    try:
        return not is_of_output(seen, Output(parts_of(side.pieces, files)).digest)
    except MediaError:
        return False  # It is left out, with its cause, when a judge is to see it.


def _seen(dataset: Dataset) -> pd.DataFrame:
    digests = {prompt.id: prompt.digest for prompt in dataset.prompts}
    rows = [
        (*key, seen_hash(digests[key[0]], each.digest)) for key, each in dataset.outputs.items()
    ]
    return pd.DataFrame(rows, columns=["prompt", "model", "sample", "seen"])


def _history(path: Path, db: Path | None, board: str | None) -> pd.DataFrame | None:
    if db is None:
        return None
    own = (each.board for each in load_editions(db) if each.origin == str(path.resolve()))
    board = board or next(own, None)
    return load_shown(db, board).history if board else None


def _from_outputs(dataset: Dataset, evidence: Evidence, notes: list[str]) -> list[Pair]:
    prompts = {prompt.id: prompt for prompt in dataset.prompts}
    ids, samples = PromptIds(prompts), defaultdict[tuple[str, str], list[str]](list)
    for id_, model, sample in dataset.outputs:
        samples[id_, model].append(sample)
    strays = set()

    @cache
    def output_of(id_: str, model: str, sample: str) -> Output | None:
        own = samples.get((id_, model), [])
        if len(own) > 1 and not sample:
            raise InputError(
                f"{model} has {len(own)} samples for the prompt {id_}, and {evidence.name} does "
                "not say which one is meant. Add a column sample, or for votes sample_a and "
                "sample_b."
            )
        lone = own == [""] or (own and not sample)
        if (name := own[0] if lone else PromptIds(own).find(sample)) is None:
            strays.add(_label(f"{model}/{id_}", sample))
            return None
        return dataset.outputs[id_, model, name]

    found, seen = [], Counter[str]()
    for prompt, rated, chosen in _choices(evidence):
        id_ = ids.find(prompt) or prompt
        sides = [
            replace(side, pieces=output.parts, sample=output.sample)
            for side in rated
            if (output := output_of(id_, side.model, side.sample))
        ]
        if len(sides) == 2:
            name = "/".join([id_, *(_label(side.model, side.sample) for side in sides)])
            seen[name] += 1
            name += f"/{seen[name]}" if seen[name] > 1 else ""
            (a, b), shown = sides, prompts[id_]
            found.append(Pair(name, id_, shown.parts, a, b, chosen, dataset.task, shown.columns))
    if not found:
        raise InputError(
            f"{evidence.name} has no two outputs of one prompt that are among the outputs. Use the "
            f"same prompt ids and model names in both. It has: {listed(sorted(strays), 5)}."
        )
    if strays:
        notes.append(f"Rated, but not among the outputs: {listed(sorted(strays))}.")
    return found


def _label(name: str, sample: str) -> str:
    return f"{name}#{sample}" if sample else name


def _ratings_in(path: Path) -> str:
    found = [file for file in sorted(path.glob("human.*")) if suffix_of(file) in SUFFIXES]
    if len(found) != 1:
        raise InputError(
            f"{path} holds neither a benchmark's files (t2i.json and so on) nor one file of "
            "ratings named human.csv. Name the ratings or votes with --human FILE#COLUMN. "
            "To check a judge without any, give --planted."
        )
    return str(found[0])


def _choices(evidence: Evidence) -> Iterator[tuple[str, tuple[Side, Side], Choice]]:
    """The prompt's id, the two sides as yet without their content, and people's choice."""
    if evidence.scores is not None:
        scores = evidence.scores.assign(sample=evidence.scores.get("sample", ""))
        for prompt, rows in scores.groupby("prompt", sort=True):
            rated = sorted(rows[["model", "sample", "score"]].itertuples(index=False))
            for (a, one, high), (b, other, low) in combinations(rated, 2):
                sides = Side(a, (), one, high), Side(b, (), other, low)
                yield str(prompt), sides, _choice(high - low)
    elif evidence.battles is not None and "prompt" in evidence.battles:
        columns = ["prompt", "a", "sample_a", "b", "sample_b", "share"]
        votes = evidence.battles.reindex(columns=columns, fill_value="")
        for prompt, a, one, b, other, share in votes.itertuples(index=False):
            yield str(prompt), (Side(a, (), one), Side(b, (), other)), _choice(share - 0.5)
    else:
        raise InputError(
            f"{evidence.name} says nothing of single outputs. Give ratings (prompt, model, score) "
            "or votes (prompt, model_a, model_b, winner)."
        )


def _choice(lead: float) -> Choice:
    return "a" if lead > 0 else "b" if lead < 0 else "tie"

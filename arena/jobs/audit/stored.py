"""Verdicts that were given earlier: in a benchmark's own format, in a table, or in a database."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from arena.core.errors import InputError, VerdictError, listed
from arena.core.media_files import FileIndex
from arena.core.preferences import Judgement, Opinion, Pair
from arena.core.verdicts import Verdict, tie_of
from arena.inputs import pairs
from arena.inputs.reading import Reading
from arena.inputs.tables import read_table, split_table
from arena.jobs.audit.benchmarks import has_changed
from arena.judges.vlm.replies import read_text
from arena.storage.battles import load_evidence
from arena.storage.human_votes import load_shown
from arena.storage.locks import is_database
from arena.suites import SUITES


def load_opinions(
    references: Sequence[str], benchmark: Sequence[Pair], reading: Reading, board: str | None
) -> list[Opinion]:
    """An opinion per judge. Files of one judge on different pairs, such as tasks, are joined."""
    opinions: list[Opinion] = []
    known = {pair.id for pair in benchmark}
    for reference in references:
        new = _load(reference, benchmark, reading, board)
        if known.isdisjoint(new.judgements):
            raise InputError(
                f"{reference} has a verdict on none of the benchmark's pairs. Its ids are: "
                f"{listed(list(new.judgements), 2)}. The benchmark's: {listed(sorted(known), 2)}."
            )
        for index, old in enumerate(opinions):
            if old.judge == new.judge and old.judgements.keys().isdisjoint(new.judgements):
                opinions[index] = replace(old, judgements={**old.judgements, **new.judgements})
                break
        else:
            taken = any(old.judge == new.judge for old in opinions)
            opinions.append(replace(new, judge=reference) if taken else new)
    return opinions


def _load(
    reference: str, benchmark: Sequence[Pair], reading: Reading, board: str | None
) -> Opinion:
    path, selector = split_table(reference)
    if is_database(path):
        return _from_database(path, board, selector, benchmark)
    for suite in SUITES:
        if (opinion := suite.read_verdicts(path, _read)) is not None:
            return opinion
    name = f"{path.name}#{selector}" if selector else path.name
    table = read_table(path, reading, "verdicts", embedded="skip")
    return pairs.read_judgements(table, name, selector, _read)


def _from_database(
    path: Path, board: str | None, judge: str | None, benchmark: Sequence[Pair]
) -> Opinion:
    evidence = load_evidence(path, board=board, judge=judge)
    assert evidence.battles is not None and evidence.edition is not None
    outputs = load_shown(path, "{}:{}".format(*evidence.edition)).outputs
    seen, files = outputs.set_index(["prompt", "model", "sample"])["seen"].to_dict(), FileIndex()
    found = {}
    columns = ["prompt", "a", "sample_a", "b", "sample_b", "forward", "reverse", "margin"]
    battles = evidence.battles.reindex(columns=columns, fill_value="")
    for prompt, a, one, b, other, *said, margin in battles.itertuples(index=False):
        # Identical outputs tie without a verdict.
        votes = [(Verdict(0.0 if math.isnan(x) else x, not math.isnan(margin)),) for x in said]
        found[prompt, a, one, b, other] = Judgement(votes[0], votes[1])
        found[prompt, b, other, a, one] = Judgement(votes[1], votes[0])
    judgements = {}
    for pair in benchmark:
        key = pair.prompt_id, pair.a.model, pair.a.sample, pair.b.model, pair.b.sample
        if key in found and not any(
            has_changed(side, seen[pair.prompt_id, side.model, side.sample], files)
            for side in (pair.a, pair.b)
        ):
            judgements[pair.id] = found[key]
    if not judgements:
        raise InputError(
            f"The run in {path} played none of the benchmark's pairs, which are matched by prompt "
            "id, model names and files. Audit the judge itself, with --judge."
        )
    settings = evidence.settings
    tie = tie_of(settings["judge_settings"])
    return Opinion(settings["judge"], judgements, settings["pointwise"], tie)


def _read(reply: str) -> Verdict | None:
    try:
        return Verdict(read_text(reply), soft=False)
    except VerdictError:
        return None

"""Battles, derived from the stored verdicts each time they are asked for."""

import json
import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from arena.core.errors import InputError, listed
from arena.core.evidence import Evidence, Health
from arena.core.output_table import NAMES, places_in
from arena.core.usage import Usage
from arena.storage.boards import Ranking, find_edition, find_ranking, rankings, show_ranking
from arena.storage.database import reading
from arena.storage.findings import findings_of
from arena.storage.fits import stored_fits
from arena.storage.sql import Connection, read_frame, read_table
from arena.storage.standing import CONTENT, Numbering, standing_matches

TIE_RULES = ("margin", "both-orders")

# An output that the judge cannot score is missing from its ranking.
_EXPECTED = f"""
SELECT prompt_id, model, sample, length, resolution, images, {CONTENT},
    if(key = '', 'missing', state) AS state
FROM keyed ORDER BY 1, 2, 3
"""


def load_evidence(
    path: Path, *, board: str | None = None, judge: str | None = None, ties: str = "margin"
) -> Evidence:
    """One judge's battles on one edition, and its criteria's. Judges are never pooled."""
    if ties not in TIE_RULES:
        raise InputError(f"The tie rule is {ties!r}. Use one of: {', '.join(TIE_RULES)}.")
    with reading(path) as connection:
        ranking = find_ranking(connection, path, board, judge)
        found = rankings(connection, ranking.edition.label)
        latest = find_edition(connection, ranking.edition.board)
        together = {ranking.fingerprint, *ranking.criteria.values()}
        read = {
            each.fingerprint: _evidence(connection, each, str(path), ties)
            for each in found
            if each.fingerprint in together and each.edition == ranking.edition
        }
    evidence = read[ranking.fingerprint]
    criteria = {name: read[each] for name, each in ranking.criteria.items() if each in read}
    notes, others = evidence.notes, [o.label for o in found if o.fingerprint not in together]
    if judge is None and others:
        notes += (
            f"This is the ranking by {ranking.label}. The board also has those by "
            f"{listed(others)}. Tip: Choose with `arena leaderboard --judge`.",
        )
    if latest and board != ranking.edition.label and not latest.has_content_of(ranking.edition):
        raise InputError(
            f"{ranking.label} has not judged the outputs that {latest.board} has now. Show the "
            f"edition that it judged with --board {ranking.edition.label}, or let it judge this "
            f"one with `arena run --board {latest.board}`."
        )
    return replace(evidence, notes=notes, criteria=criteria)


def _evidence(connection: Connection, ranking: Ranking, name: str, ties: str) -> Evidence:
    edition = ranking.edition
    show_ranking(connection, ranking)
    prompts = read_frame(
        connection, "SELECT prompt_id, prompt, columns FROM live_prompts ORDER BY 1"
    )
    ids = pd.Index(prompts["prompt_id"], name="prompt")
    expected = read_table(connection, _EXPECTED)
    absent = _absent(expected, ids, list(edition.models))
    live = expected.filter(pc.equal(expected["state"], "sound")).drop_columns("state")
    matches, calls = standing_matches(connection, ranking, Numbering(live), ties)
    outputs = live.drop_columns("content").to_pandas().rename(columns={"prompt_id": "prompt"})
    if not (outputs["sample"] != "").any():
        del outputs["sample"]
    judged, failed = matches[matches["share"].notna()], matches[matches["share"].isna()]
    # A score fails for one output, but a comparison for two.
    lacks_a, lacks_b = failed["forward"].isna().to_numpy(), failed["reverse"].isna().to_numpy()
    blame = np.where(ranking.pointwise & (lacks_a != lacks_b), np.where(lacks_a, "a", "b"), "")
    stop, notes = _ending(ranking, len(ids))
    return Evidence(
        name=name,
        battles=_named(judged, outputs, "share", "margin", "forward", "reverse"),
        prompts=pd.DataFrame(list(map(json.loads, prompts["columns"])), index=ids),
        contents=prompts["prompt"].set_axis(ids).rename(None),
        outputs=outputs,
        scheduled=True,
        failed=len(failed),
        failures=_named(failed, outputs).assign(blame=blame),
        unfinished=stop is None or ranking.open_prompts > 0,
        health=_health(judged[~judged["same"]], ranking.pointwise, calls),
        settings={
            **ranking.settings,
            "judge": ranking.name,
            "fingerprint": ranking.fingerprint,
            "judge_settings": ranking.judge_settings,
            "pointwise": ranking.pointwise,
            "source": ranking.source,
            "ties": ties,
            "stop": stop,
        },
        notes=(*ranking.notes, *notes),
        absent=absent,
        findings=tuple(findings_of(connection, edition, ranking.fingerprint)),
        edition=(edition.board, edition.number),
        fits=stored_fits(connection, edition.board, ranking.fingerprint),
    )


def _absent(expected: pa.Table, ids: pd.Index, models: list[str]) -> pd.DataFrame:
    """The expected outputs that are not sound, and the prompts that a model was not asked."""
    unasked = np.ones((len(ids), len(models)), bool)
    asked = places_in(expected["prompt_id"], pa.array(ids, pa.string()))
    unasked[asked, places_in(expected["model"], pa.array(models, pa.string()))] = False
    prompt, model = np.nonzero(unasked)
    never = {"prompt_id": ids[prompt], "model": pd.Index(models)[model], "sample": ""}
    lacking = expected.select([*NAMES, "state"]).filter(pc.not_equal(expected["state"], "sound"))
    absent = pd.concat([lacking.to_pandas(), pd.DataFrame(never).assign(state="unasked")])
    return absent.sort_values(list(NAMES), ignore_index=True).rename(
        columns={"prompt_id": "prompt"}
    )


def _named(matches: pd.DataFrame, outputs: pd.DataFrame, *kept: str) -> pd.DataFrame:
    """With names in place of places."""
    wanted = {"prompt": ("prompt", "a"), "a": ("model", "a"), "b": ("model", "b")}
    if "sample" in outputs:
        wanted |= {"sample_a": ("sample", "a"), "sample_b": ("sample", "b")}
    names = {to: outputs[of].array.take(matches[side]) for to, (of, side) in wanted.items()}
    return pd.DataFrame(names | {column: matches[column].to_numpy() for column in kept})


def _health(judged: pd.DataFrame, pointwise: bool, calls: pd.DataFrame) -> Health:
    bias = first_rate = consistency = None
    if not pointwise and len(judged):
        choices = judged[["forward_majority", "reverse_majority"]].to_numpy()
        first_rate = float(choices.mean() + 1) / 2
        consistency = float(np.mean(choices[:, 0] == -choices[:, 1]))
        if judged["soft"].any():
            bias = float(judged.loc[judged["soft"], ["forward", "reverse"]].to_numpy().mean())
    costs = calls["cost"].dropna()
    tokens = int(calls["prompt_tokens"].sum()), int(calls["completion_tokens"].sum())
    usage = Usage(*tokens, math.fsum(costs.to_numpy()) if len(costs) else None)
    return Health(int(calls["log_odds"].count()), bias, first_rate, consistency, usage)


def _ending(ranking: Ranking, prompts: int) -> tuple[dict[str, Any] | None, list[str]]:
    """Why the run stopped, and a note if it is unfinished."""
    stop, open_prompts = ranking.stop, ranking.open_prompts
    if stop is None:
        return stop, ["The run is still going, or was cut short: these are its battles so far."]
    if open_prompts and stop["reason"] != "blind":
        return stop, [
            f"No run has finished {open_prompts:,} of the {prompts:,} prompts. Tip: Merge any "
            "other shards with `arena import`, or run all the outputs."
        ]
    if "shard" in ranking.settings and not open_prompts:
        stop = {**stop, "message": "Every shard is judged."}
    return stop, []

"""Battles, derived from the stored verdicts each time they are asked for."""

import json
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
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
from arena.storage.memos import FEWEST_BATTLES, Memos
from arena.storage.sql import Connection, read_frame, read_table
from arena.storage.standing import CONTENT, Numbering, standing_matches

TIE_RULES = ("margin", "both-orders")

# An output that the judge cannot score is missing from its ranking.
_EXPECTED = f"""
SELECT prompt_id, model, sample, length, resolution, images, {CONTENT},
    if(key = '', 'missing', state) AS state
FROM keyed ORDER BY 1, 2, 3
"""
# It changes whenever the matches or the calls of the ranking on show do. Matches are only added,
# or else deleted and played again by a later run.
_STAMP = """
FROM (SELECT count(*), sum(run) FROM played),
    (SELECT count(*), bit_xor(hash(log_odds, created))
        FROM verdicts WHERE judge = getvariable('judge')),
    (SELECT count(*) FROM failures WHERE judge = getvariable('judge'))
"""


def load_evidence(
    path: Path,
    *,
    board: str | None = None,
    judge: str | None = None,
    ties: str = "margin",
    remember: bool = False,
) -> Evidence:
    """One judge's battles on one edition, and its criteria's. Judges are never pooled.

    With `remember`, what was derived is stored for the next reader.
    """
    unsaved: list[Callable[[Path], None]] = []
    if ties not in TIE_RULES:
        raise InputError(f"The tie rule is {ties!r}. Use one of: {', '.join(TIE_RULES)}.")
    with reading(path) as connection:
        ranking = find_ranking(connection, path, board, judge)
        found = rankings(connection, ranking.edition.label)
        latest = find_edition(connection, ranking.edition.board)
        together = {ranking.fingerprint, *ranking.criteria.values()}
        read = {
            each.fingerprint: _evidence(connection, each, str(path), ties, unsaved)
            for each in found
            if each.fingerprint in together and each.edition == ranking.edition
        }
    for save in unsaved if remember else ():
        save(path)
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


def _evidence(
    connection: Connection,
    ranking: Ranking,
    name: str,
    ties: str,
    unsaved: list[Callable[[Path], None]],
) -> Evidence:
    """What stores its memo, if it is worth one and has none, is added to `unsaved`."""
    edition = ranking.edition
    show_ranking(connection, ranking)
    prompts = read_frame(
        connection, "SELECT prompt_id, prompt, columns FROM live_prompts ORDER BY 1"
    )
    ids = pd.Index(prompts["prompt_id"], name="prompt")
    memos, tables, fits = Memos(edition.board, ranking.fingerprint), {}, None
    stamp = connection.execute(_STAMP).fetchall()[0]
    if is_large := stamp[0] >= FEWEST_BATTLES:
        judging = ranking.roster, ranking.votes, "same_seed" in ranking.settings, ties
        made_from = stamp, edition.prompts, edition.models, judging
        tables, fits = memos.tables(connection, made_from), memos.fits(connection)
    if not tables:
        tables = _derived(connection, ranking, ids, ties)
        if is_large:
            unsaved.append(partial(memos.save_tables, made_from=made_from, tables=tables))
    outputs, absent, matches = tables["outputs"], tables["absent"], tables["matches"]
    failed = matches[matches["share"].isna()]
    judged = matches.drop(failed.index) if len(failed) else matches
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
        health=_health(judged, ranking.pointwise, tables["usage"]),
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
        fits=fits,
    )


def _derived(
    connection: Connection, ranking: Ranking, ids: pd.Index, ties: str
) -> dict[str, pd.DataFrame]:
    live = read_table(connection, _EXPECTED)
    absent = _absent(live, ids, list(ranking.edition.models))
    if len(absent):
        live = live.filter(pc.equal(live["state"], "sound"))
    live = live.drop_columns("state")
    matches, totals, bills = standing_matches(connection, ranking, Numbering(live), ties)
    outputs = live.drop_columns("content").to_pandas().rename(columns={"prompt_id": "prompt"})
    if not (outputs["sample"] != "").any():
        del outputs["sample"]
    cost = math.fsum(bills["cost"].to_numpy()) if len(bills) else math.nan
    usage = totals.sum().to_frame().T.assign(cost=cost)
    return {"outputs": outputs, "absent": absent, "matches": matches, "usage": usage}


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


def _health(judged: pd.DataFrame, pointwise: bool, usage: pd.DataFrame) -> Health:
    bias = first_rate = consistency = None
    asked = ~judged["same"].to_numpy()
    if not pointwise and asked.any():
        ahead, behind = judged["ahead"].to_numpy()[asked], judged["behind"].to_numpy()[asked]
        first_rate = float((ahead.mean() + behind.mean()) / 2 + 1) / 2
        consistency = float(np.mean(ahead == -behind))
        if (soft := asked & judged["soft"].to_numpy()).any():
            bias = float((judged["forward"] + judged["reverse"]).to_numpy()[soft].mean() / 2)
    (totals,) = usage.to_dict("records")
    cost = None if math.isnan(totals["cost"]) else totals["cost"]
    used = Usage(totals["prompt_tokens"], totals["completion_tokens"], cost)
    return Health(totals["verdicts"], bias, first_rate, consistency, used)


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

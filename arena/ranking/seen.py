"""A vote counts only for the outputs that the person saw.

An output is known by its `seen` hash, which covers its content and its prompt's. So a vote follows
a model that is renamed, and lapses when a file changes.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from arena.core.errors import InputError, listed
from arena.ranking.naming import Aliases, match_models, match_prompts

HASHES = ["seen_a", "seen_b"]
SAMPLES = ["sample_a", "sample_b"]
_NAMES = ["prompt", "a", "b", *SAMPLES]
_HASH = "h[0-9a-f]{16}-[0-9a-f]{16}"


@dataclass(frozen=True, eq=False)
class Shown:
    """The outputs that votes may be about.

    outputs: `prompt` (its id), `model`, `sample` and `seen`.
    history: `prompt`, `model` and `seen` of all that those names have meant on a board.
    """

    name: str
    outputs: pd.DataFrame
    history: pd.DataFrame | None = None


def seen_hash(prompt: str, output: str) -> str:
    """From the two digests. It starts with a letter, so no spreadsheet takes it for a number."""
    return f"h{prompt[:16]}-{output[:16]}"


def is_of_output(seen: str, output: str) -> bool:
    """Whether the hash is of the output with this digest, on any prompt."""
    return seen.strip().lower().endswith(seen_hash("", output)[1:])


def votes_on(
    votes: pd.DataFrame,
    shown: Shown,
    source: str,
    *,
    judged: pd.DataFrame | None = None,
    aliases: Aliases = (),
) -> pd.DataFrame:
    """The votes on these outputs, under the outputs' names, in order and with their index.

    Votes without hashes stay as they are, unless a name in them has meant other content.
    """
    hashes = _texts(votes, HASHES).apply(lambda column: column.str.strip().str.lower())
    bare = (hashes == "").all(axis=1)
    _check_names(votes[bare], shown, source, aliases)
    if bare.all():
        return votes
    for name, column in hashes[~bare].items():
        if len(wrong := column[~column.str.fullmatch(_HASH)]):
            raise InputError(
                f"{source}: {name} is {wrong.iloc[0]!r}, which is no hash that arena wrote. Copy "
                "that column again from the export."
            )
    names = _texts(votes, _NAMES)
    found = _renamed(names.join(hashes)[~bare], shown.outputs, judged)
    names = pd.concat([names[bare], found]).sort_index()
    kept = votes.loc[names.index].assign(**{name: names[name] for name in _NAMES})
    return kept if names[SAMPLES].ne("").any(axis=None) else kept.drop(columns=SAMPLES)


def _texts(table: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    return table.reindex(columns=columns).astype(object).fillna("").astype(str)


def _renamed(
    votes: pd.DataFrame, outputs: pd.DataFrame, judged: pd.DataFrame | None
) -> pd.DataFrame:
    """Among outputs with equal content, a vote keeps its names, or else goes to a judged match."""
    a, b = (
        outputs.rename(columns={"model": side, "sample": f"sample_{side}", "seen": f"seen_{side}"})
        for side in "ab"
    )
    cast = votes.rename(columns={name: f"cast_{name}" for name in _NAMES}).reset_index(names="vote")
    found = cast.merge(a, on="seen_a").merge(b, on=["prompt", "seen_b"])
    found = found[found["a"] != found["b"]]
    moved = {f"moved_{name}": found[name] != found[f"cast_{name}"] for name in _NAMES}
    unjudged = np.zeros(len(found), bool)
    if judged is not None and found["vote"].duplicated().any():
        played = pd.MultiIndex.from_frame(_texts(judged, _NAMES))
        turned = found[["prompt", "b", "a", "sample_b", "sample_a"]]
        one, other = (pd.MultiIndex.from_frame(way).isin(played) for way in (found[_NAMES], turned))
        unjudged = ~(one | other)
    found = found.assign(**moved, unjudged=unjudged).sort_values([*moved, "unjudged", *_NAMES])
    return found.drop_duplicates("vote").set_index("vote").rename_axis(None)[_NAMES]


def _check_names(votes: pd.DataFrame, shown: Shown, source: str, aliases: Aliases) -> None:
    if shown.history is None or "prompt" not in votes:
        return
    known = shown.history.merge(shown.outputs, "left", ["prompt", "model", "seen"], indicator=True)
    gone = known[known["_merge"] == "left_only"]
    replaced = gone[["prompt", "model"]].merge(shown.outputs[["prompt", "model"]])
    if replaced.empty:
        return
    names = _texts(votes, ["prompt", "a", "b"])
    sides = pd.concat(
        [names[["prompt", side]].set_axis(["prompt", "model"], axis=1) for side in "ab"]
    )
    prompts = match_prompts(sides["prompt"].unique(), shown.outputs["prompt"].unique())
    models = match_models(sides["model"].unique(), shown.outputs["model"].unique(), aliases)
    voted = set(zip(sides["prompt"].map(prompts), sides["model"].map(models), strict=True))
    unclear = {model for prompt, model in replaced.to_numpy() if (prompt, model) in voted}
    if unclear:
        raise InputError(
            f"{source} does not say which outputs people saw, and those of "
            f"{listed(sorted(unclear))} have changed in {shown.name}. If they saw the first ones, "
            "name that edition with --board NAME:EDITION. If they saw today's, make a new board of "
            "those (arena run OUTPUTS --board NEW, which needs no new verdict) and name that."
        )

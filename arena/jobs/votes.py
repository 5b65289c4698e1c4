"""People's votes from any source, tied to the outputs of a stored board."""

import logging
from dataclasses import replace
from pathlib import Path

import pandas as pd

from arena.core.errors import InputError, listed
from arena.core.evidence import Evidence
from arena.inputs.reading import Reading
from arena.inputs.tables import split_table
from arena.jobs import sources
from arena.ranking.naming import Aliases
from arena.ranking.seen import Shown, votes_on
from arena.storage.locks import is_database

log = logging.getLogger(__name__)


def read_people(source: str | Path | pd.DataFrame, reading: Reading) -> Evidence:
    """Ratings or votes. Of a database, these are people's votes and not a judge's battles."""
    if isinstance(source, pd.DataFrame) or not is_database(Path(source)):
        return sources.load(source, reading=reading)
    from arena.storage.human_votes import load_all_votes

    return Evidence(str(source), battles=load_all_votes(Path(source)))


def human_votes(read: Evidence, evidence: Evidence) -> pd.DataFrame:
    """The votes that `--human` names, as far as they are on the outputs of `evidence`."""
    votes = on_board(replace(read, notes=()), evidence)
    if read.battles is None or votes.battles is None:
        raise InputError(
            f"{read.name} is not a vote log. Human votes need a prompt, two models and a winner."
        )
    for note in votes.notes:
        log.warning(note)
    return votes.battles


def on_board(people: Evidence, ranked: Evidence, aliases: Aliases = ()) -> Evidence:
    """`on_outputs`, if `ranked` is a stored board. Others know their outputs by name only."""
    if ranked.edition is None or people.edition is not None or people.battles is None:
        return people
    from arena.storage.human_votes import load_shown

    shown = load_shown(split_table(ranked.name)[0], "{}:{}".format(*ranked.edition))
    return on_outputs(people, shown, ranked.battles, aliases)


def on_outputs(
    people: Evidence, shown: Shown, judged: pd.DataFrame | None = None, aliases: Aliases = ()
) -> Evidence:
    """Without the votes on other content, which a note counts."""
    if (every := people.battles) is None:
        return people
    every = every.reset_index(drop=True)
    kept = votes_on(every, shown, people.name, judged=judged, aliases=aliases)
    if not (lapsed := len(every) - len(kept)):
        return replace(people, battles=kept)
    if kept.empty:
        raise InputError(
            f"None of the {lapsed:,} votes in {people.name} is on outputs that {shown.name} has. "
            "Collect new votes, or name the edition that people saw with --board NAME:EDITION."
        )
    note = f"Left out: {lapsed:,} votes in {people.name} on outputs that {shown.name} lacks."
    lost = {*every["a"], *every["b"]} - {*kept["a"], *kept["b"]}
    if lost := lost.intersection(shown.outputs["model"]):
        note += f" None is on today's outputs of {listed(sorted(lost))}."
    return replace(people, battles=kept, notes=(*people.notes, note))

"""Vote logs: a row per vote, or per pair of models with counts."""

import re
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from arena.core.errors import InputError, listed
from arena.core.evidence import RELATIVE_WEIGHT, Evidence
from arena.inputs import names
from arena.inputs.names import key
from arena.inputs.outcomes import (
    BLANK,
    LABELS,
    TIE,
    A,
    B,
    Codes,
    Contestants,
    Outcomes,
    read_outcomes,
    side_named,
    swapped_rows,
    tallied_by,
)
from arena.inputs.rows import contents_of, failed_rows, repeats, reverse_of, without
from arena.inputs.table import Table

Counts = NDArray[np.float64]

MOST_VOTES = 10_000_000  # That counts may stand for. Each becomes a row.

_POSITIONS = {"left", "right", "first", "second"}
# Columns that name what several votes were about, where none is plainly the prompt.
_SUBJECT = re.compile(
    r".*(prompt|question|instruction|caption|scene|stimulus)(id|idx|index|no|number|name|text)?"
    r"|.*(hit|task|item|case|example|sample|query|pair|image|video|content)(id|idx|index|no)"
    r"|item|case|example|image|video|content|idx|index|uid"
)
_COUNTED = "vote|win|battle|match|game|comparison|judge?ment|rater|annotator|occurrence|time"
_COUNT = re.compile(
    rf"(n|num|numof|numberof|total)?({_COUNTED})e?s|({_COUNTED})?e?s?(counts?|cnt|weights?)"
    r"|n|total|freq|frequency"
)


def is_vote_log(table: Table) -> bool:
    declared = table.roles.keys() & {"model_a", "model_b", "winner", "loser", "share"}
    return bool(declared or _side_columns(table) or table.column("loser"))


def read_votes(table: Table) -> Evidence:
    notes: list[str] = []
    who, winner = _contestants(table)
    tallies = {} if table.column("loser") else _tally_columns(table, winner)
    used = [*who.sides, *tallies] if tallies or not winner else [*who.sides, winner]
    failed = failed_rows(table, used, notes)
    if failed.any():
        table = table.take(~failed)
        who = Contestants.of(table, who.sides)

    if tallies:
        rows, outcomes, counts = _from_tallies(table, tallies)
    else:
        outcomes = _from_column(table, winner, who) if winner else _first_wins(table, who)
        outcomes = _with_ties(table, outcomes)
        rows, counts = np.arange(len(table)), np.ones(len(table))
    outcomes = outcomes.exchanged(swapped_rows(table, who, used, outcomes)[rows])
    if weight := _weight_column(table, used, is_counted=bool((counts > 1).any())):
        counts = counts * _counts(table, weight)[rows]

    voted = outcomes.label != BLANK
    if not voted.any():
        raise InputError(f"{table.name} has no votes yet. Fill in {listed(used[2:] or used)}.")
    if blanks := len(table) - np.count_nonzero(np.bincount(rows[voted])):
        notes.append(f"Rows left out because they have no winner: {blanks:,}.")
    rows = rows[voted]
    prompt = _prompt_column(table)
    columns = _model_columns(table, who, rows)
    columns["share"] = outcomes.share[voted]
    columns["label"] = pd.Categorical.from_codes(outcomes.label[voted], LABELS)
    is_whole = np.array_equal(rows, np.arange(len(table)))
    kept = table if is_whole else table.with_rows(table.rows.iloc[rows])
    columns |= _other_columns(kept, prompt, columns, [*used, weight])
    votes = pd.DataFrame(columns, copy=False)
    if (counts[voted] != 1).any():
        votes = _counted(table, votes, counts[voted], notes)

    settings = {}
    if prompt is None and (subject := _subject_column(kept, used)):
        notes.append(f"Votes are clustered by {subject}. Tip: --cluster names another column.")
        settings["cluster"] = subject
    contents = contents_of(kept, prompt) if prompt else None
    return Evidence(table.name, votes, contents=contents, settings=settings, notes=tuple(notes))


def _side_columns(table: Table) -> list[tuple[str, str]]:
    found = ((table.find([a]), table.find([b])) for a, b in names.SIDES)
    return [(a, b) for a, b in found if a and b]


def _contestants(table: Table) -> tuple[Contestants, str | None]:
    """Who met, and any one column that says who won."""
    if loser := table.column("loser"):
        return Contestants.of(table, (table.need("winner"), loser)), None
    winner = table.roles.get("winner") or table.column("share") or table.column("winner")
    pairs = _side_columns(table)
    if not pairs or table.roles.keys() & {"model_a", "model_b"}:
        if lacking := [role for role in ("model_a", "model_b") if not table.column(role)]:
            raise table.refuse(lacking=lacking)
        return Contestants.of(table, (table.need("model_a"), table.need("model_b"))), winner
    if winner and len(pairs) > 1:  # `left` must mean the column of that name, if there is one.
        positions = _POSITIONS.intersection(map(key, table.coded(winner)[1]))
        pairs.sort(key=lambda pair: not any(word in key("".join(pair)) for word in positions))
    return Contestants.of(table, pairs[0]), winner


def _tally_columns(table: Table, winner: str | None) -> dict[str, int]:
    """The columns that each mark or count one outcome, if these and not `winner` say who won."""
    labels = {column: tallied_by(column) for column in table.columns}
    tallies = {column: label for column, label in labels.items() if label is not None}
    for role, label in (("wins_a", A), ("wins_b", B)):
        if role in table.roles:
            tallies = {column: other for column, other in tallies.items() if other != label}
            tallies[table.roles[role]] = label
            winner = None
    if winner:
        return {}
    if {A, B}.isdisjoint(tallies.values()):
        raise table.refuse(lacking=["winner"])
    return tallies


def _from_tallies(table: Table, tallies: dict[str, int]) -> tuple[Codes, Outcomes, Counts]:
    """A row of the table, an outcome and a count, for each cell that stands for any votes."""
    cells = np.zeros((len(table), len(LABELS)))
    for column, label in tallies.items():
        cells[:, label] += _counts(table, column, blank=0)
    are_flags = not any(re.search("wins|votes", key(column)) for column in tallies)
    if are_flags and cells.max() == 1 and (several := cells.sum(axis=1) > 1).any():
        raise InputError(f"{table.where(int(several.argmax()))} has two winners. Keep one.")
    for label in {A, B}.difference(tallies.values()):  # A row of noughts is this side's win.
        if cells.max() > 1:
            raise table.refuse("counts one side's wins", lacking=[f"wins_{LABELS[label]}"])
        other = next(column for column, side in tallies.items() if side <= B)
        is_filled = ~np.isnan(table.numbers(other, flags=True))
        cells[:, label] = is_filled * np.maximum(1 - cells.sum(axis=1), 0)
    total = cells.sum(axis=1)
    if (cells % 1).any():  # Parts of a win, such as a half for each side in a tie.
        share = (cells[:, A] + cells[:, TIE:].sum(axis=1) / 2) / np.where(total, total, np.nan)
        return np.arange(len(table)), Outcomes.of_shares(share), total.round(6)
    rows, label_of_cell = np.nonzero(cells)
    return rows, Outcomes.of_labels(label_of_cell), cells[rows, label_of_cell]


def _from_column(table: Table, winner: str, who: Contestants) -> Outcomes:
    outcomes = read_outcomes(table, winner, who)
    if (reverse := reverse_of(table, "winner")) is None:
        return outcomes
    again = read_outcomes(table, reverse, who).exchanged(np.ones(len(table), bool))
    return Outcomes.of_shares((outcomes.share + again.share) / 2)


def _first_wins(table: Table, who: Contestants) -> Outcomes:
    """The outcomes of a table of winners and losers."""
    label = np.where(np.array(who.models)[who.a] == "", BLANK, A)
    for column in (who.sides[0], *table.find_all(["result", "outcome"])):
        codes, words = table.coded(column)
        tied = np.array([side_named(word) == "tie" for word in words])[codes]
        if column == who.sides[0] and tied.any():
            raise InputError(
                f"{table.where(int(tied.argmax()))} is a tie, but not of two named models. Name "
                "them as winner and loser, and put 1 in a column tie."
            )
        label[tied] = TIE
    return Outcomes(label, Outcomes.of_labels(label).share, np.ones(len(table), dtype=bool))


def _with_ties(table: Table, outcomes: Outcomes) -> Outcomes:
    """A flag such as `is_tie` overrules the winner."""
    label, share = outcomes.label, outcomes.share
    for column in table.columns:
        tie = tallied_by(column)
        if tie is not None and tie >= TIE and table.is_flag(column, digits=True):
            marked = table.numbers(column, flags=True) == 1
            label, share = np.where(marked, tie, label), np.where(marked, 0.5, share)
    return Outcomes(label, share, outcomes.by_name)


def _weight_column(table: Table, used: list[str], is_counted: bool) -> str | None:
    """A row that stands for 900 votes must not count as one, unless its wins are counted."""
    if "weight" in table.roles or is_counted:
        return table.roles.get("weight")
    for column in table.columns:
        is_count = _COUNT.fullmatch(key(column.rpartition(".")[2])) and table.is_numeric(column)
        if is_count and column not in used and set(table.coded(column)[1]) - {"", "1", "1.0"}:
            raise table.refuse(
                f"has a column {column}, which may say how many votes each row stands for",
                settle=f"If so, add --columns weight={column}. If each row is one vote, add "
                f"{without(column)}.",
            )
    return None


def _counts(table: Table, column: str, blank: float = np.nan) -> Counts:
    counts = np.nan_to_num(table.numbers(column, flags=True), nan=blank)
    if (wrong := ~(counts >= 0)).any():
        row = int(wrong.argmax())
        cell = table.texts(column)[row]
        raise InputError(f"{table.where(row)}: {column} is {cell!r}. Give a number, 0 or more.")
    return counts


def _counted(table: Table, votes: pd.DataFrame, counts: Counts, notes: list[str]) -> pd.DataFrame:
    """Whole numbers count votes. Other numbers only set the rows' relative weights."""
    if not 0 < counts.sum() <= MOST_VOTES:
        raise InputError(
            f"{table.name} adds up to {counts.sum():,.0f} votes. It must have some, and the limit "
            f"is {MOST_VOTES:,}. Check that the column counts votes."
        )
    if (counts % 1).any():
        notes.append("The weights are not whole numbers, so each row is one vote among the rest.")
        return votes.assign(**{RELATIVE_WEIGHT: counts})[counts > 0].reset_index(drop=True)
    times = counts.astype(np.intp)
    rows = np.repeat(np.arange(len(votes)), times)
    repeated = votes.iloc[rows].reset_index(drop=True)
    if votes["share"].isin((0, 0.5, 1)).all():
        return repeated
    # A win rate stands for wins and losses. Equal shares would claim that all its votes agree.
    earlier = np.arange(len(rows)) - (np.cumsum(times) - times)[rows]
    split = Outcomes.of_shares(np.clip(repeated["share"].to_numpy() * times[rows] - earlier, 0, 1))
    return repeated.assign(share=split.share, label=pd.Categorical.from_codes(split.label, LABELS))


def _model_columns(table: Table, who: Contestants, rows: Codes) -> dict[str, Any]:
    """Both sides over one list, of the models that play."""
    a, b = who.a[rows], who.b[rows]
    if who.models[0] == "" and (gaps := (a == 0) | (b == 0)).any():  # The models are sorted.
        raise InputError(f"{table.where(rows[gaps.argmax()])}: a model's name is missing. Add it.")
    plays = np.zeros(len(who.models), dtype=bool)
    plays[a] = plays[b] = True
    place, kind = plays.cumsum() - 1, pd.CategoricalDtype(pd.Index(who.models)[plays])
    return {
        "a": pd.Categorical.from_codes(place[a], dtype=kind),
        "b": pd.Categorical.from_codes(place[b], dtype=kind),
    }


def _prompt_column(table: Table) -> str | None:
    if column := table.roles.get("id") or table.roles.get("prompt"):
        return column
    for wanted in (names.PROMPT_ID, names.PROMPT_TEXT):
        prefixed = (c for c in table.columns if key(c.rpartition(".")[2]) in wanted)
        if column := table.find(wanted) or next(prefixed, None):  # Such as `Input.prompt_id`.
            return column
    column = table.find(["id"])
    return column if column and repeats(table, column) else None  # Or else it numbers the votes.


def _subject_column(table: Table, used: list[str]) -> str | None:
    """Votes on one thing are not independent. Of several such columns, the coarsest is safest."""
    found = [c for c in table.columns if c not in used and _SUBJECT.fullmatch(key(c))]
    sizes = {column: len(table.coded(column)[1]) for column in found}
    shared = [column for column in found if 1 < sizes[column] < len(table)]
    return min(shared, key=sizes.__getitem__, default=None)


def _other_columns(
    table: Table, prompt: str | None, sides: dict[str, Any], used: list[str | None]
) -> dict[str, Any]:
    """The prompt, the samples and the rater by our names, and the rest by their own."""
    columns: dict[str, Any] = {}
    if prompt:
        columns["prompt"] = _prompts(table, prompt)
        columns |= _samples(table, columns["prompt"], sides)
    if rater := table.column_for("rater", names.RATER):
        columns["rater"] = pd.Categorical.from_codes(*table.coded(rater))
    taken = {*used, *sides, *columns, "sample_a", "sample_b"}
    for name in table.columns:
        if name not in taken:
            columns[name] = columns["prompt"] if name == prompt else table.rows[name].array
    return columns


def _prompts(table: Table, column: str) -> pd.Categorical:
    codes, prompts = table.coded(column)
    if "" not in prompts:
        return pd.Categorical.from_codes(codes, prompts)
    # Votes on unknown prompts are not votes on one prompt.
    unknown = [f"(no prompt, row {row})" for row in table.rows.index]
    return pd.Categorical(np.where(codes == prompts.index(""), unknown, table.texts(column)))


def _samples(table: Table, prompts: pd.Categorical, sides: dict[str, Any]) -> dict[str, Any]:
    """Each side's sample, from a column of its own or from one for both."""
    a = table.column("sample_a") or table.column("sample")
    b = table.column("sample_b") or table.column("sample")
    if not a or not b:
        return {}
    samples = {"sample_a": table.texts(a), "sample_b": table.texts(b)}
    shown = pd.concat(
        pd.DataFrame({"prompt": prompts, "model": sides[side], "n": samples[f"sample_{side}"]})
        for side in "ab"
    )
    several = shown.drop_duplicates().duplicated(["prompt", "model"]).any()
    return samples if several or not names.is_seed(a) else {}

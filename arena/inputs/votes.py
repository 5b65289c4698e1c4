"""Vote logs, in any of the shapes that arenas and labelling tools save, and matrices of wins."""

import re
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from arena.core.errors import InputError, listed
from arena.core.evidence import Evidence
from arena.inputs import names, outcomes
from arena.inputs.columns import (
    chosen,
    coded,
    contents_of,
    find_column,
    find_columns,
    is_flag,
    is_numeric,
    need_column,
    numbers,
    source_of,
    text_of,
    texts,
    where,
)
from arena.inputs.names import key
from arena.inputs.outcomes import BLANK, LABELS, SHARES, TIE, A, B, Codes, Contestants, Shares
from arena.inputs.peers import Peer

_SHOWN_FIRST = ("left", "left_model", "model_left", "first_model", "shown_first")
_SWAPPED = ("swapped", "is_swapped", "swap", "flipped", "is_flipped")
_MOST_WINS = 20_000_000  # In a matrix. Each becomes a row.


def is_vote_log(table: pd.DataFrame) -> bool:
    named = any(chosen(table, role) for role in ("model_a", "model_b"))
    return named or bool(_side_columns(table) or find_column(table, names.ROLES["loser"]))


def read_votes(table: pd.DataFrame, peer: Peer) -> Evidence:
    notes = [peer.note] if peer.note else []
    who, used, label, share = _results(table, notes)
    if reverse := chosen(table, "reverse"):
        again = outcomes.from_column(table, reverse, who, notes)[1]
        # A model's name means the same in either order; a position does not.
        is_name = np.isin(texts(table, reverse), who.models) & ~np.isin(who.models, LABELS).any()
        share = (share + np.where(is_name | peer.by_contestant, again, 1 - again)) / 2
        share = np.where((share > 0) & (share < 1), 0.5, share) if peer.must_agree else share
        label, used = outcomes.labels_of(share), [*used, reverse]
    a, b, models, voted = who.a, who.b, who.models, label != BLANK
    if not voted.any():
        raise InputError(f"{source_of(table)} has no votes yet. Fill in {listed(used)}.")
    if "" in models and (gaps := voted & ((a == 0) | (b == 0))).any():  # "" is sorted first.
        raise InputError(f"{where(table, int(gaps.argmax()))}: a model's name is missing. Add it.")
    if blanks := int((~voted).sum()):
        why = "a game has no verdict" if reverse else "they have no winner"
        notes.append(f"Rows left out because {why}: {blanks:,}.")
        table, a, b, label, share = table[voted], a[voted], b[voted], label[voted], share[voted]
    columns: dict[str, Any] = dict(zip("ab", _categories(a, b, models), strict=True))
    columns |= {"share": share, "label": pd.Categorical.from_codes(label, LABELS)}
    if prompt := _prompt_column(table, notes):
        columns["prompt"] = _prompts(table, prompt)
        columns |= _samples(table, columns)
    taken = [*who.sides, *used, *columns, "sample_a", "sample_b"]
    for name in table.columns.difference(taken, sort=False):
        columns[name] = columns["prompt"] if name == prompt else _typed(table, name)
    if (metric := find_column(table, names.METRIC)) and len(coded(table, metric)[1]) > 1:
        notes.append(f"Votes on every {metric} are pooled. --by {metric} ranks on each.")
    if "is_consistent" in table and used == ["final_winner"]:
        notes.append("GenArena logs a failed call as a tie. `arena import` tells them apart.")
    return Evidence(
        source_of(table),
        battles=pd.DataFrame(columns, copy=False),
        contents=contents_of(table, prompt) if prompt else None,
        notes=tuple(notes),
    )


def is_matrix(table: pd.DataFrame) -> bool:
    """Whether the first column lists the same models as the rest of the header."""
    models = table.columns[1:]
    return len(models) == len(table) > 1 and set(texts(table, table.columns[0])) == set(models)


def read_matrix(table: pd.DataFrame) -> Evidence:
    """Each cell counts the wins of its row over its column, with half a win for a tie."""
    models = texts(table, table.columns[0])
    wins = np.nan_to_num(np.column_stack([numbers(table, model) for model in models]))
    halves = wins % 1
    counts = np.isin(halves, (0, 0.5)).all() and (halves == halves.T).all() and wins.min() >= 0
    symmetric = len(models) > 2 and (wins == wins.T).all()
    if not counts or symmetric or wins.diagonal().any() or not 0 < wins.sum() <= _MOST_WINS:
        raise InputError(
            f"{source_of(table)} is a matrix of models, but not of their wins. A cell must count "
            f"how often its row beat its column, up to {_MOST_WINS:,} in all. Rates do not say how "
            "many votes there were, so give the counts or the votes."
        )
    times = np.array([np.floor(wins), np.triu(halves * 2)], dtype=np.intp)
    tied, a, b = np.unravel_index(np.repeat(np.arange(times.size), times.ravel()), times.shape)
    label = np.where(tied, TIE, A)
    columns: dict[str, Any] = dict(zip("ab", _categories(a, b, models), strict=True))
    columns |= {"share": SHARES[label], "label": pd.Categorical.from_codes(label, LABELS)}
    row, column = np.unravel_index(wins.argmax(), wins.shape)
    note = (
        f"Each cell counts wins, as in: {models[row]} beat {models[column]} {wins.max():g} times."
    )
    if set(np.unique(wins + wins.T)) == {0, 100}:
        note += " Each pair adds up to 100. If these are percentages, the intervals mean nothing."
    return Evidence(source_of(table), battles=pd.DataFrame(columns), notes=(note,))


def _side_columns(table: pd.DataFrame) -> list[tuple[str, str]]:
    found = ((find_column(table, [a]), find_column(table, [b])) for a, b in names.SIDES)
    return [(a, b) for a, b in found if a and b]


def _results(table: pd.DataFrame, notes: list[str]) -> tuple[Contestants, list[str], Codes, Shares]:
    """Who met, the columns that say who won, and each row's label and share."""
    flags, pairs = outcomes.flag_columns(table), _side_columns(table)
    if chosen(table, "model_a") or chosen(table, "model_b"):
        one, other = (need_column(table, names.ROLES[f"model_{s}"], f"model {s}") for s in "ab")
        pairs = [(one, other)]
    named = chosen(table, "winner") or chosen(table, "share")
    usual = [named] if named else find_columns(table, ("winner", *names.SHARE, *names.WINNER))
    one_hot = not named and sum(key(column).startswith("winner") for column in flags) > 1
    if not pairs or chosen(table, "loser"):
        who, label = _winners_and_losers(table)
        used, share = [], SHARES[label]
    elif {A, B} & set(flags.values()) and (one_hot or not usual):
        label = outcomes.from_flags(table, flags)
        return Contestants.of(table, pairs[0]), list(flags), label, SHARES[label]
    else:
        used = usual[:1] or [need_column(table, names.WINNER, "the winner")]
        who = _contestants(table, pairs, used[0], notes)
        label, share = outcomes.from_column(table, used[0], who, notes)
        if others := [column for column in usual[1:] if _differs(table, column, who, label)]:
            notes.append(f"The winner is {used[0]}. FILE#COLUMN picks another: {listed(others)}.")
    for column, tie in flags.items():
        if tie > B and is_flag(table, column, digits=True):
            marked = outcomes.is_set(table, column)
            label, share = np.where(marked, tie, label), np.where(marked, 0.5, share)
            used.append(column)
    return who, used, label, share


def _winners_and_losers(table: pd.DataFrame) -> tuple[Contestants, Codes]:
    won, lost = max(names.DECIDED, key=lambda pair: bool(find_column(table, pair[1:])))
    sides = need_column(table, [won], "the winner"), need_column(table, [lost], "the loser")
    who = Contestants.of(table, sides)
    label = np.where((who.a == 0) & (who.models[0] == ""), BLANK, A)
    for column in (sides[0], *find_columns(table, ("result", "outcome"))):
        codes, words = coded(table, column)
        tied = np.array([outcomes.side_named(word) == "tie" for word in words])[codes]
        if column == sides[0] and tied.any():
            raise InputError(
                f"{where(table, int(tied.argmax()))} is a tie, but not of two named models. Name "
                "them as winner and loser, and put 1 in a column tie."
            )
        label[tied] = TIE
    return who, label


def _contestants(
    table: pd.DataFrame, pairs: list[tuple[str, str]], winner: str, notes: list[str]
) -> Contestants:
    """`left` must mean the column of that name, if there is one."""
    words = {key(word) for word in coded(table, winner)[1]}
    positions = words & {"left", "right", "first", "second"}
    sides = min(pairs, key=lambda pair: not any(p in key(pair[0] + pair[1]) for p in positions))
    who = Contestants.of(table, sides)
    shown = [c for c in find_columns(table, _SHOWN_FIRST) if positions and c not in sides]
    if shown and not chosen(table, "model_a"):
        raise InputError(
            f"{source_of(table)} has a column {shown[0]}, so the winner {min(positions)} may not "
            f"refer to {sides[0]} and {sides[1]}. Name the models as they were shown, with "
            "--columns model_a=COLUMN --columns model_b=COLUMN."
        )
    if (swap := find_column(table, _SWAPPED)) and words.isdisjoint(map(key, who.models)):
        notes.append(f"{swap} is not applied: {winner} is read as {sides[0]} or {sides[1]}.")
    return who


def _differs(table: pd.DataFrame, column: str, who: Contestants, label: Codes) -> bool:
    """Whether this column names winners too, and other ones."""
    with suppress(InputError):
        other = outcomes.from_column(table, column, who, [])[0]
        return bool(((np.minimum(other, TIE) != np.minimum(label, TIE)) & (other != BLANK)).any())
    return False


def _categories(a: Codes, b: Codes, models: list[str]) -> list[pd.Categorical]:
    """Both sides over one list, of the models that play."""
    plays = np.bincount(a, minlength=len(models)) + np.bincount(b, minlength=len(models)) > 0
    place, kind = plays.cumsum() - 1, pd.CategoricalDtype(pd.Index(models)[plays])
    return [pd.Categorical.from_codes(place[side], dtype=kind) for side in (a, b)]


def _prompt_column(table: pd.DataFrame, notes: list[str]) -> str | None:
    if column := find_column(table, names.PROMPT_ID) or find_column(table, names.PROMPT_TEXT):
        return column
    column = find_column(table, ["id"])
    if column and len(coded(table, column)[1]) < len(table):  # Otherwise it numbers the votes.
        notes.append(f"The column {column} repeats, and is read as the prompt.")
        return column
    return None


def _prompts(table: pd.DataFrame, column: str) -> pd.Categorical:
    codes, prompts = coded(table, column)
    if "" in prompts:  # Votes on unknown prompts are not votes on one prompt.
        unknown = np.flatnonzero(codes == prompts.index(""))
        codes[unknown] = len(prompts) + np.arange(len(unknown))
        prompts += [f"(no prompt, row {row})" for row in table.index[unknown]]
        return pd.Categorical.from_codes(codes, prompts).remove_unused_categories()
    return pd.Categorical.from_codes(codes, prompts)


def _samples(table: pd.DataFrame, votes: dict[str, Any]) -> dict[str, Any]:
    """Each side's sample, from a column of its own or from one for both."""
    both = find_column(table, names.SAMPLE)
    a, b = (find_column(table, names.ROLES[f"sample_{side}"]) or both for side in "ab")
    if not a or not b:
        return {}
    samples = {"sample_a": texts(table, a), "sample_b": texts(table, b)}
    sides = [
        {"prompt": votes["prompt"], "model": votes[s], "n": samples[f"sample_{s}"]} for s in "ab"
    ]
    shown = pd.concat(map(pd.DataFrame, sides)).drop_duplicates()
    several = shown.duplicated(["prompt", "model"]).any()
    return samples if several or not names.is_seed(a) else {}


def _typed(table: pd.DataFrame, column: str) -> Any:
    """Numbers as numbers, to control for; but `007` and `3rd` are names, to group by."""
    cells = table[column]
    plain = re.compile(r"(-?(0|[1-9]\d{0,14})([.,]\d+)?([eE][-+]?\d+)?)?").fullmatch
    head = (text_of(cell) for cell in cells.head(1000).tolist())
    if cells.dtype.kind == "O" and all(map(plain, head)) and is_numeric(table, column):
        with suppress(InputError):
            values = numbers(table, column)
            whole = (values == np.floor(values)).all() and np.abs(values).max() < 2**53
            return values.astype(np.int64) if whole else values
    return cells.array

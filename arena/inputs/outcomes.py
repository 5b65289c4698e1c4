"""Who won each row of a table of votes or pairs: from words, names, numbers or flags."""

import re
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from arena.core.errors import InputError
from arena.inputs.columns import chosen, coded, find_column, is_flag, numbers, where
from arena.inputs.names import SHARE, key

Codes = NDArray[np.intp]
Shares = NDArray[np.float64]

LABELS = ("a", "b", "tie", "both_bad")
A, B, TIE, BOTH_BAD, BLANK, _UNKNOWN = range(6)
SHARES = np.array([1.0, 0.0, 0.5, 0.5, np.nan])

_WORDS = {
    key(word): label
    for label, words in {
        A: "a model_a left first leftvote a_wins a_is_better image_a response_a output_a",
        B: "b model_b right second rightvote b_wins b_is_better image_b response_b output_b",
        TIE: "tie draw equal same tievote both_good tie_bothgood tied no_preference "
        "tie_inconsistent",
        BOTH_BAD: "both_bad tie_bothbad bothbad_vote both_are_bad neither",
    }.items()
    for word in words.split()
}
_SIGNS = {"a>b": A, "b<a": A, "b>a": B, "a<b": B, "a=b": TIE, "b=a": TIE, "=": TIE, "": BLANK}
# A column of 1 and 0 that says in its name which outcome it marks, such as `winner_model_a`.
_FLAG = re.compile(
    r"(?:is)?(?P<before>winner|wins?|chose|prefers?)?(?:is)?(?:model)?"
    r"(?P<word>a|b|left|right|first|second|tied?|draw|(?:tie)?bothbad|bothgood)"
    r"(?:is)?(?P<after>wins?|won|winner|selected|chosen|preferred|better)?"
)


@dataclass(frozen=True)
class Contestants:
    """`sides` are the names of the two columns. `a` and `b` are each row's places in `models`."""

    sides: tuple[str, str]
    a: Codes
    b: Codes
    models: list[str]

    @classmethod
    def of(cls, table: pd.DataFrame, sides: tuple[str, str]) -> "Contestants":
        """A side that the table lacks has models without a name."""
        nameless = np.zeros(len(table), np.intp), [""]
        (a, lefts), (b, rights) = (coded(table, s) if s in table else nameless for s in sides)
        models = sorted({*lefts, *rights})
        index = pd.Index(models, dtype=object)
        return cls(sides, index.get_indexer(lefts)[a], index.get_indexer(rights)[b], models)


def side_named(word: str) -> Literal["a", "b", "tie"] | None:
    """The side that a vote such as `left` or `A>B` chooses. None if it is blank or unknown."""
    sides: dict[int, Literal["a", "b", "tie"]] = {A: "a", B: "b", TIE: "tie", BOTH_BAD: "tie"}
    return sides.get(_label_of(word, _WORDS))


def labels_of(share: Shares) -> Codes:
    return np.select([share > 0.5, share < 0.5, share == 0.5], [A, B, TIE], BLANK)


def flag_columns(table: pd.DataFrame) -> dict[str, int]:
    """The columns whose names say that they mark one outcome, each with that outcome."""
    found = ((column, _flagged_by(column)) for column in table.columns)
    return {column: label for column, label in found if label is not None}


def _flagged_by(column: str) -> int | None:
    if not (found := _FLAG.fullmatch(key(column))):
        return None
    label = _WORDS[found["word"]]
    return label if label > B or found["before"] or found["after"] else None  # `a` holds names.


def is_set(table: pd.DataFrame, column: str) -> NDArray[np.bool_]:
    values = np.nan_to_num(numbers(table, column, flags=True))
    if (wrong := (values != 0) & (values != 1)).any():
        raise InputError(
            f"{where(table, int(wrong.argmax()))}: {column} is {values[wrong][0]:g}. Use 1 or 0. "
            "For counts, give a row per winner, and --weight."
        )
    return np.asarray(values == 1)


def from_flags(table: pd.DataFrame, flags: dict[str, int]) -> Codes:
    """If only one side has a flag, a row of noughts is the other side's win."""
    marks = np.column_stack([is_set(table, column) for column in flags])
    if (several := marks.sum(axis=1) > 1).any():
        raise InputError(f"{where(table, int(several.argmax()))} has two winners. Keep one.")
    unflagged = {A, B} - set(flags.values())
    label = np.full(len(table), unflagged.pop() if unflagged else BLANK)
    sides = [numbers(table, column, flags=True) for column, marked in flags.items() if marked <= B]
    label[np.isnan(sides).all(axis=0)] = BLANK
    return np.where(marks.any(axis=1), np.array(list(flags.values()))[marks.argmax(axis=1)], label)


def from_column(
    table: pd.DataFrame, column: str, who: Contestants, notes: list[str]
) -> tuple[Codes, Shares]:
    """Each row's label, and a's share of the win."""
    flagged = _flagged_by(column)
    if flagged in (A, B) or column == find_column(table, SHARE) or key(column) in SHARE:
        share = numbers(table, column, flags=True)
        if (wrong := (share < 0) | (share > 1)).any():
            place = where(table, int(wrong.argmax()))
            raise InputError(f"{place}: {column} is {share[wrong][0]:g}. It must be from 0 to 1.")
        share = 1 - share if flagged == B and not chosen(table, "share") else share
        return labels_of(share), share
    codes, words = coded(table, column)
    # Between sides numbered 1 and 2, the number 1 is the first, 2 the second, and 1.5 a tie.
    first, second = (key(side)[-1:] for side in who.sides)
    between = np.full(len(words), np.nan)
    if first + second in ("01", "12"):
        values = [float(w) if re.fullmatch(r"\d(\.\d+)?", w) else np.nan for w in words]
        between = int(second) - np.array(values)
        between[(between < 0) | (between > 1)] = np.nan
        if first == "0":  # Here 0.9 could as well be the chance that the first won.
            between[between % 0.5 != 0] = np.nan
    known = _WORDS | {key(who.sides[0]): A, key(who.sides[1]): B}
    by_word = np.array([_label_of(word, known) for word in words])
    by_side = np.where(np.isnan(between), by_word, labels_of(between))[codes]
    label = _by_side_or_name(table, column, by_side, who, notes)
    numeric = ~np.isnan(between[codes]) & (label == by_side)
    return label, np.where(numeric, between[codes], SHARES[label])


def _by_side_or_name(
    table: pd.DataFrame, column: str, by_side: Codes, who: Contestants, notes: list[str]
) -> Codes:
    """A winner is a side or a name. Where models are called `A` and `B`, the whole log decides."""
    codes, words = coded(table, column)
    places = {name.casefold(): place for place, name in enumerate(who.models)}
    places |= {name: place for place, name in enumerate(who.models)}
    named = np.array([places.get(w, places.get(w.casefold(), -1)) if w else -1 for w in words])
    by_name = np.select([named[codes] == who.a, named[codes] == who.b], [A, B], _UNKNOWN)
    label = np.where(by_side == _UNKNOWN, by_name, by_side)
    if (unknown := label == _UNKNOWN).any():
        row = int(unknown.argmax())
        step = "Use a, b, tie, both_bad or the winner's name, or leave the cell empty."
        if is_flag(table, column, digits=True) or "0.5" in words:
            step += f" If 1 means that {who.sides[0]} won, add --columns share={column}."
        raise InputError(f"{where(table, row)}: {column} is {words[codes[row]]!r}. {step}")
    clash = (by_name != _UNKNOWN) & (by_name != label) & (who.a != who.b)
    if not clash.any():
        return label
    only_a_side = (by_side <= B) & (by_name == _UNKNOWN)
    if not only_a_side.any() and (by_side[clash] <= B).all():
        notes.append(f"The column {column} is read as the winner's name, not as its side.")
        return np.where(by_name == _UNKNOWN, label, by_name)
    if (by_side == _UNKNOWN).any() or (by_side[clash] > B).any():
        row = int(clash.argmax())
        raise InputError(
            f"{where(table, row)}: {words[codes[row]]!r} is both a model and an outcome. "
            f"Write {who.sides[0]} or {who.sides[1]} for every winner, or rename the model."
        )
    return label


def _label_of(word: str, known: dict[str, int]) -> int:
    if (sign := _SIGNS.get(re.sub(r"[ \[\]]|(?<=>)>|(?<=<)<", "", word.casefold()))) is not None:
        return sign
    return _UNKNOWN if re.match(r"-|[aA]/[bB]", word) else known.get(key(word), _UNKNOWN)

"""Who won each row of a table of votes or pairs, from a column of words, names or shares."""

import re
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from arena.core.errors import InputError
from arena.inputs.names import SHARE, key
from arena.inputs.rows import Mask, query_option, quoted, without
from arena.inputs.table import Table

Codes = NDArray[np.intp]
Shares = NDArray[np.float64]

LABELS = ("a", "b", "tie", "both_bad")
A, B, TIE, BOTH_BAD, BLANK, _UNKNOWN = range(6)
SHARES = np.array([1.0, 0.0, 0.5, 0.5, np.nan])

_SPELLINGS = {
    A: "a model_a left first leftvote a_wins a_is_better image_a response_a output_a",
    B: "b model_b right second rightvote b_wins b_is_better image_b response_b output_b",
    TIE: "tie draw equal same tievote both_good tie_bothgood tied no_preference tie_inconsistent",
    BOTH_BAD: "both_bad tie_bothbad bothbad_vote both_are_bad neither",
}
_WORDS = {key(word): label for label, words in _SPELLINGS.items() for word in words.split()}
_SIGNS = {"a>b": A, "b<a": A, "b>a": B, "a<b": B, "a=b": TIE, "b=a": TIE, "=": TIE, "": BLANK}
_ORDER = re.compile(
    r".*(swap|flip|revers|invert|shuffl).*|.*(order|position|side|presentation|[ab](on|is)left)"
)
_SHOWN_FIRST = re.compile(r"(shown|model)?(left|first)(model|shown)?")
_TALLY = re.compile(
    r"(?:is|n|num)?(?P<before>winner|wins?|votes|chose|prefers?)?(?:is)?(?:model)?"
    r"(?P<word>[ab12]|left|right|first|second|tied?|draw|(?:tie)?bothbad|bothgood)s?"
    r"(?:is)?(?P<after>wins?|won|winner|votes|selected|chosen|preferred|better)?"
)


@dataclass(frozen=True)
class Contestants:
    """`sides` are the names of the two columns. `a` and `b` are each row's places in `models`."""

    sides: tuple[str, str]
    a: Codes
    b: Codes
    models: list[str]

    @classmethod
    def of(cls, table: Table, sides: tuple[str, str]) -> "Contestants":
        (a, lefts), (b, rights) = map(table.coded, sides)
        models = sorted({*lefts, *rights})
        index = pd.Index(models, dtype=object)
        return cls(sides, index.get_indexer(lefts)[a], index.get_indexer(rights)[b], models)

    @classmethod
    def nameless(cls, table: Table, sides: tuple[str, str]) -> "Contestants":
        nobody = np.zeros(len(table), np.intp)
        return cls(sides, nobody, nobody, [""])


@dataclass(frozen=True)
class Outcomes:
    """Each row's label, and a's share of the win. `by_name` rows gave a model and not a side."""

    label: Codes
    share: Shares
    by_name: Mask

    @classmethod
    def of_labels(cls, label: Codes) -> "Outcomes":
        return cls(label, SHARES[label], np.zeros(len(label), dtype=bool))

    @classmethod
    def of_shares(cls, share: Shares) -> "Outcomes":
        label = np.select([share > 0.5, share < 0.5, share == 0.5], [A, B, TIE], BLANK)
        return cls(label, share, np.zeros(len(label), dtype=bool))

    def exchanged(self, rows: Mask) -> "Outcomes":
        """With the sides of these rows the other way round. A name means the same in either."""
        if not rows.any():
            return self
        turn = rows & ~self.by_name & (self.label <= B)
        label = np.where(turn, A + B - self.label, self.label)
        return Outcomes(label, np.where(turn, 1 - self.share, self.share), self.by_name)


def side_named(word: str) -> Literal["a", "b", "tie"] | None:
    """The side that a vote such as `left` or `A>B` chooses. None if it is blank or unknown."""
    sides: dict[int, Literal["a", "b", "tie"]] = {A: "a", B: "b", TIE: "tie", BOTH_BAD: "tie"}
    return sides.get(_label_of(word, _WORDS))


def tallied_by(column: str) -> int | None:
    """The outcome that a column such as `winner_model_a`, `wins_2` or `ties` marks or counts."""
    found = _TALLY.fullmatch(key(column))
    if not found:
        return None
    label = {**_WORDS, "1": A, "2": B}[found["word"]]
    return label if label > B or found["before"] or found["after"] else None  # `a` holds names.


def read_outcomes(table: Table, column: str, who: Contestants) -> Outcomes:
    is_share = column == table.roles.get("share") or key(column) in SHARE
    if is_share or tallied_by(column) in (A, B):
        share = table.numbers(column, flags=True)
        if (wrong := (share < 0) | (share > 1)).any():
            place = table.where(int(wrong.argmax()))
            raise InputError(f"{place}: {column} is {share[wrong][0]:g}. It must be from 0 to 1.")
        return Outcomes.of_shares(share if is_share or tallied_by(column) == A else 1 - share)

    codes, words = table.coded(column)
    known = _words_for(who.sides)
    by_side = np.array([_label_of(word, known) for word in words])[codes]
    by_name = _named_side(words, codes, who)
    is_name = (by_name != _UNKNOWN) & (who.a != who.b)
    label = np.where(by_side == _UNKNOWN, by_name, by_side)
    if (unknown := label == _UNKNOWN).any():
        raise _unreadable(table, column, int(unknown.argmax()), who)
    only_names = ((by_side > B) | is_name).all()
    clash = is_name & (by_name != label)  # Such as models that are called A and B.
    if clash.any() and only_names and (by_side[clash] <= B).all():
        label = np.where(is_name, by_name, label)
        return Outcomes(label, SHARES[label], is_name)
    if clash.any() and ((by_side == _UNKNOWN).any() or (by_side[clash] > B).any()):
        row = int(clash.argmax())
        raise InputError(
            f"{table.where(row)}: {words[codes[row]]!r} is both a model and an outcome. "
            f"Write {who.sides[0]} or {who.sides[1]} for every winner, or rename the model."
        )
    return Outcomes(label, SHARES[label], by_side == _UNKNOWN)


def swapped_rows(table: Table, who: Contestants, used: list[str], outcomes: Outcomes) -> Mask:
    """The rows whose voter saw the two models the other way round."""
    if column := table.roles.get("swapped"):
        if not table.is_flag(column, digits=True):
            raise table.refuse(f"has more than true and false in {column}", settle="Use 1 or 0.")
        return np.asarray(table.numbers(column, flags=True) == 1)
    names_sides = ((outcomes.label <= B) & ~outcomes.by_name).any()
    for column in table.columns:
        if names_sides and column not in used and _tells_order(table, column, who):
            raise table.refuse(
                f"has a column {column}, so a winner's side may not be that of {who.sides[0]} and "
                f"{who.sides[1]}",
                settle="If the side is the one on the screen, add --columns swapped=COLUMN, with a "
                f"column that is true where {who.sides[1]} was shown first. If {column} does not "
                f"matter, add {without(column)}.",
            )
    return np.zeros(len(table), dtype=bool)


def _tells_order(table: Table, column: str, who: Contestants) -> bool:
    if _SHOWN_FIRST.fullmatch(key(column)):
        words = set(table.coded(column)[1])
        is_side = words <= set(who.models) or all(map(side_named, words))
        return is_side and table.texts(column) != table.texts(who.sides[0])
    if not _ORDER.fullmatch(key(column)) or column in table.roles.values():
        return False
    if table.is_flag(column, digits=True):
        return bool((table.numbers(column, flags=True) == 1).any())
    words = set(map(key, table.coded(column)[1])) - {""}
    return len(words) == 2 or "ba" in words


def _words_for(sides: tuple[str, str]) -> dict[str, int]:
    """A side also goes by its column's name, and by its number if the two are numbered."""
    first, second = map(key, sides)
    words = _WORDS | {first: A, second: B}
    if first[-1:] + second[-1:] in ("01", "12"):
        words |= {first[-1]: A, second[-1]: B}
    return words


def _named_side(words: list[str], codes: Codes, who: Contestants) -> Codes:
    places = {name.casefold(): place for place, name in enumerate(who.models) if name}
    places |= {name: place for place, name in enumerate(who.models) if name}
    named = np.array([places.get(word, places.get(word.casefold(), -1)) for word in words])[codes]
    return np.select([named == who.a, named == who.b], [A, B], _UNKNOWN)


def _label_of(word: str, known: dict[str, int]) -> int:
    sign = re.sub(r"[ \[\]]|(?<=>)>|(?<=<)<", "", word.casefold())
    if sign in _SIGNS:
        return _SIGNS[sign]
    if re.match(r"-|[aA]/[bB]", word):  # Without their marks, these would read as a side.
        return _UNKNOWN
    return known.get(key(word.removesuffix(".0")), _UNKNOWN)


def _unreadable(table: Table, column: str, row: int, who: Contestants) -> InputError:
    name = quoted(column)
    recode = query_option(
        f"SELECT * REPLACE (CASE {name}::TEXT WHEN 'THIS' THEN 'a' WHEN 'THAT' THEN 'b' "
        f"WHEN 'OTHER' THEN 'tie' END AS {name}) FROM source"
    )
    step = f"Use a, b, tie, both_bad or the winner's name, or say what the values mean: {recode}."
    if set(table.coded(column)[1]) <= {"", "0", "0.0", "0.5", "1", "1.0"} or table.is_flag(column):
        step += f" If 1 means that {who.sides[0]} won, add --columns share={column}."
    cell = table.texts(column)[row]
    return InputError(f"{table.where(row)}: {column} is {cell!r}.\n{table.preview()}\n{step}")

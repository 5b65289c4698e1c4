"""What the letters on a picture have to do with its prompt.

An image-text encoder reads, and so rewards a picture that has the prompt written on it. Only
lettering that repeats the prompt counts against a picture here: a poster's own text does not.
"""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from arena.judges.scorers.signs import ramp
from arena.planted.faults import WORDS_WANTED

_RUN = 3  # So many letters in a row must be read for them to count.
_LINE, _OPENING = 36, 100  # Letters. A caption may be cut off after a line.
_QUOTATION = re.compile(
    r"""["“„«「](.+?)["”“»」]|(?<!\w)['\u2018](.+?)['\u2019](?!\w)""", re.DOTALL
)
_ASKING = re.compile(WORDS_WANTED, re.IGNORECASE | re.DOTALL)


def caption(prompt: str, rows: Sequence[str]) -> float:
    """From 0 to 1, where the reader's `rows` plainly repeat how the prompt begins."""
    unquoted = _QUOTATION.sub(" ", prompt)
    opening = _letters(unquoted)[:_OPENING]
    # A name or a greeting alone is likely meant to be written.
    if len(unquoted.split()) < 3 or len(opening) <= _RUN:
        return 0.0
    # A page of any text has most runs of letters somewhere, so a row must be the prompt's.
    own = [row for row in map(_letters, rows) if row and _found(row, [opening]).mean() >= 0.45]
    seen = _found(opening, own)
    for quotation in _quotations(prompt):
        if quotation[:_LINE] in opening:  # What is described is also to be written.
            seen &= ~_found(opening, [quotation])
    if not _ASKING.search(prompt):
        line = min(len(seen), _LINE)
        chance = max(min(0.65 * line, 18), min(line - 1, 9))  # A shop's name may be so long.
        return ramp(np.convolve(seen, np.ones(_LINE)).max(), chance, min(chance + 4, line))
    # Any part may be meant to be written. Only a caption also has the words that ask for it.
    asking = [_letters(found[0]) for found in _ASKING.finditer(unquoted)]
    if any(word and word in opening[:_LINE] and not _found(word, own).any() for word in asking):
        return 0.0
    return ramp(seen[:_LINE].mean(), 0.65, 0.85)


def asked_words(prompt: str, rows: Sequence[str]) -> float:
    """The share of the quotations that was read. Where words are asked for without, any will do."""
    rows = [_letters(row) for row in rows]
    if quotations := _quotations(prompt):
        return float(np.concatenate([_found(each, rows) for each in quotations]).mean())
    words = map(_letters, prompt.split()) if _ASKING.search(prompt) else ()
    return float(any(_found(word, rows).all() for word in words if len(word) > _RUN))


def _quotations(prompt: str) -> list[str]:
    found = (_letters(each[1] or each[2]) for each in _QUOTATION.finditer(prompt))
    return [each for each in found if each]


def _letters(text: str) -> str:
    """As the reader gives them, and with no letter twice in a row, since it cannot count those."""
    plain = re.sub("[^a-z]", "", unicodedata.normalize("NFKD", text).casefold())
    return re.sub(r"(.)\1+", r"\1", plain)


def _found(letters: str, rows: Sequence[str]) -> NDArray[np.bool_]:
    """Which of the letters lie in a run that one of the rows has too."""
    text, run = " ".join(rows), min(_RUN, len(letters))
    found = np.zeros(len(letters), bool)
    for start in range(len(letters) - run + 1):
        if letters[start : start + run] in text:
            found[start : start + run] = True
    return found

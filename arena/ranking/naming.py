"""Match the names that two sources give to the same model, prompt or column.

Only spelling is normalised. Whatever might tell two versions apart (a digit, a word, a date, a
plus sign) stays, so such names are joined by an alias or not at all.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from difflib import SequenceMatcher

from arena.core.errors import InputError, listed

Aliases = Sequence[Sequence[str]]

# A size such as 3.8B is one token, since Llama-3-8B is another thing. So is the -1 in cfg=-1.
_TOKEN = re.compile(r"\d+\.\d+(?=[bmk](?![a-z]))|(?<=[=_])-\d+|\d+|\S")
_SEPARATORS = frozenset("-_./:,()[]{}\u00b7\u2022\u2010\u2011\u2012\u2013\u2014")
_LEAST_LIKENESS = 0.75
_MOST_SUGGESTIONS = 3


def column_key(name: object) -> str:
    """A name without its case, spaces or punctuation: `Model A` and `model_a` are one."""
    plain = unicodedata.normalize("NFKC", str(name)).casefold()
    return "".join(filter(str.isalnum, plain)) or plain.strip()


def spelling(name: str) -> str:
    """`FLUX.1 [dev]` and `flux-1-dev` are one; `flux-1.1` and `flux-11` are not."""
    tokens = _TOKEN.findall(unicodedata.normalize("NFKC", name).casefold())
    kept = [token for token in tokens if token not in _SEPARATORS]
    return re.sub(r"(?<!\d) | (?!\d)", "", " ".join(kept)) or name


def match_models(a: Iterable[str], b: Iterable[str], aliases: Aliases = ()) -> dict[str, str]:
    """The names in `a` that have a partner in `b`: by alias, else as written, else by spelling."""
    a, b = list(a), list(b)
    found = _by_alias(a, b, aliases)
    for key in (str, spelling):
        taken = set(found.values())
        found |= _by_key([x for x in a if x not in found], [y for y in b if y not in taken], key)
    return found


def match_prompts(a: Iterable[str], b: Iterable[str]) -> dict[str, str]:
    """Ids as written, else loosely: a spreadsheet turns `007` into `7`."""
    left, right = set(a), set(b)
    shared = {prompt: prompt for prompt in left & right}
    return shared | _by_key(left - right, right - left, loose_id)


def loose_id(name: str) -> str:
    """An id without its case and leading zeros, and with the accents that macOS splits joined."""
    name = unicodedata.normalize("NFC", name.strip()).casefold()
    return (name.lstrip("0") or "0") if name.isdecimal() else name


def suggest(names: Iterable[str], others: Iterable[str]) -> dict[str, tuple[str, ...]]:
    """For each name that has any, the likeliest of `others`. A person must confirm them."""
    spelt = {other: spelling(other) for other in others}
    found = {}
    for name in names:
        matcher = SequenceMatcher(b=spelling(name), autojunk=False)
        scored = sorted((_likeness(matcher, spelling(name), s), o) for o, s in spelt.items())
        if close := [other for score, other in scored[::-1] if score >= _LEAST_LIKENESS]:
            found[name] = tuple(close[:_MOST_SUGGESTIONS])
    return found


def _likeness(matcher: "SequenceMatcher[str]", name: str, other: str) -> float:
    short, long = sorted((name, other), key=len)
    if len(short) >= 3 and short in long:
        return 1 + len(short) / len(long)
    matcher.set_seq1(other)
    hopeless = min(matcher.real_quick_ratio(), matcher.quick_ratio()) < _LEAST_LIKENESS
    return 0.0 if hopeless else matcher.ratio()


def _by_key(a: Iterable[str], b: Iterable[str], key: Callable[[str], Hashable]) -> dict[str, str]:
    """Pairs with one key. A key that two names of one side share joins nothing."""
    left, right = _grouped(a, key), _grouped(b, key)
    return {x[0]: right[k][0] for k, x in left.items() if len(x) == len(right.get(k, ())) == 1}


def _grouped(names: Iterable[str], key: Callable[[str], Hashable]) -> dict[Hashable, list[str]]:
    groups = defaultdict(list)
    for name in names:
        groups[key(name)].append(name)
    return dict(groups)


def _by_alias(a: list[str], b: list[str], aliases: Aliases) -> dict[str, str]:
    spelt_in_a, spelt_in_b = _grouped(a, spelling), _grouped(b, spelling)
    found = {}
    for family in _families(aliases):
        left, right = _members(family, spelt_in_a), _members(family, spelt_in_b)
        if len(left) == len(right) == 1:
            found[left[0]] = right[0]
        elif left and right and left != right:
            raise InputError(
                f"The aliases make one model of {listed(max(left, right, key=len))}, which one "
                "source lists apart. Keep one of them in the aliases, and no column but names."
            )
    if len(set(found.values())) < len(found):
        twice = next(x for x in _grouped(found, found.__getitem__).values() if len(x) > 1)
        raise InputError(f"The aliases give {listed(twice)} one partner. Keep one of them.")
    return found


def _members(family: frozenset[str], by_spelling: dict[Hashable, list[str]]) -> list[str]:
    """One source's names in a family: each as written if it has that, or else by spelling."""
    members = set()
    for name in family:
        alike = by_spelling.get(spelling(name), [])
        members.update([name] if name in alike else alike)
    return sorted(members)


def _families(aliases: Aliases) -> list[frozenset[str]]:
    """Rows that share a name are about one model."""
    family_of: dict[str, frozenset[str]] = {}
    for row in aliases:
        family = frozenset(row).union(*(family_of.get(name, ()) for name in row))
        family_of |= dict.fromkeys(family, family)
    return list(dict.fromkeys(family_of.values()))

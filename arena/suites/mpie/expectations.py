"""What a prompt asks for: how many people, and whether they should touch."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

from arena.core.content import Prompt
from arena.core.errors import InputError, listed
from arena.inputs.names import key
from arena.suites.mpie.formulas import INTENTS, Intent
from arena.suites.mpie.pack import PORTRAIT

_PEOPLE_COLUMNS = ("n_person", "n_people", "num_person")
_INTENT_COLUMNS = ("contact_intent", "intent")

# MPIE-Eval's cues, to the word. A space stands for any white space.
_THEIR = "(?:her|his|their)"
_REFERENCE_CONTACT = (
    "hug(?:s|ging|ged)?|embrac(?:e|es|ed|ing)|(?:kiss|punch|push|touch|clinch)(?:es|ing|ed)?",
    "handshake|piggyback|carry(?:ing)?|(?:wrestl|grappl)(?:e|es|ed|ing)|fight(?:s|ing|ers)?",
    "kick(?:s|ing|ed)?|grab(?:s|bing|bed)?|sparring|pinned",
    f"hold(?:s|ing)? (?:(?:{_THEIR}|the) )?hands?|shake[sn]? hands?|fist bumps?|arms? around",
    f"around {_THEIR} (?:shoulder|waist|neck|back)|lift(?:s|ing|ed)? (?:her|him|them|the)",
    "lean(?:s|ing|ed)? (?:on|against)|hands? (?:(?:resting|placed) )?on",
    f"wrap(?:s|ping|ped)? (?:(?:an?|{_THEIR}) )?arms?|against {_THEIR} shoulder",
    "arm gently against|holds? the raised hand|holding (?:onto|her|him|them)",
    f"in (?:(?:a|{_THEIR}) )?arms|support(?:s|ing|ed)? (?:her|him|them|his|the)",
    r"hand[-\s]?holds?|high[-\s]?fives?|chest[-\s]to[-\s]chest",
)
_REFERENCE_APART = (
    "no (?:physical )?contact|no physical interaction|not touching|without (?:any )?touching",
    "stand(?:s|ing)? apart|keep(?:s|ing)? (?:(?:their|a) )?distance",
    "few (?:feet|metres|meters) apart",
)
# Plain wordings that those miss.
_MORE_CONTACT = (
    "(?:shaking|shook) hands|carrie[sd]|arms? (?:wrapped|draped|linked)|cuddl(?:e|es|ed|ing)",
    r"hand[-\s]in[-\s]hand|arm[-\s]in[-\s]arm|high[-\s]?fiving|(?:physical|body|bodily) contact",
    "(?:hold|cradl)(?:e?s?|ing) (?:(?:an?|the|her|his|their) )?(?:baby|child|infant|toddler)",
)


def _any_of(*groups: str) -> str:
    return r"\b(?:" + "|".join(groups).replace(" ", r"\s+") + r")\b"


def _compiled(*groups: str) -> re.Pattern[str]:
    return re.compile(_any_of(*groups), re.IGNORECASE)


_CONTACT = _any_of(*_REFERENCE_CONTACT, *_MORE_CONTACT)
_NOT = (
    r"(?:not|never|no|without|neither|nor|nobody|cannot|\w+n['\u2019]t|avoid(?:s|ing)?)"
    "(?: (?:any|ever|even|quite|yet|actually|really|physically|longer|one|is|are|be|to|of|them"
    "|person|people|make|makes|making|in))*"
)
_OR = r"(?: (?:each other|one another))?,? n?or "
# "not touching", "not smiling or touching", "without touching, hugging or kissing".
_DENIED_CONTACT = _compiled(
    rf"{_NOT} (?:\w+{_OR})?{_CONTACT}(?:(?:, {_CONTACT})*{_OR}{_CONTACT})*",
)
_DENIED_APART = _compiled(f"{_NOT} {_any_of(*_REFERENCE_APART[1:])}")
_ANY_TOUCH = _compiled("touch(?:es|ing|ed)?|contact")

NUMBERS = "zero one two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905
_ONE_PERSON = (
    "person|man|woman|boy|girl|child|kid|baby|toddler|infant|teenager|lady|guy|mother|father|mom"
    "|dad|parent|son|daughter|sister|brother|wife|husband|bride|groom|friend|partner|athlete"
    "|player|dancer|doctor|patient"
)
_SEVERAL = rf"people|men|women|children|babies|ladies|adults|(?:{_ONE_PERSON})s"
_MENTION = _compiled(f"{_ONE_PERSON}|{_SEVERAL}|couples?|crowd|family|group|team|someone|another")
_OPENING = r"\W*(?:(?:an? )?(?:\w+ )?(?:photo|photograph|picture|portrait|image) of )?"
_COUNTED = _compiled(
    rf"(?P<number>{'|'.join(NUMBERS[2:])}|[2-9]|1[0-2]) (?:(?!years?\b|of\b)\w+ )?(?:{_SEVERAL})"
)
_COUPLE = _compiled("couple(?! of)")
_ALONE = re.compile(_OPENING + r"(?:(?:an?|one) )?(?:\w+ )?(?:person|man|woman)\b", re.IGNORECASE)
_OTHERS = _compiled("and|with|beside|next to|her|him|them|each other")
_BYSTANDERS = re.compile("bystander|passers?-?by", re.IGNORECASE)


@dataclass(frozen=True)
class Expectation:
    """`people` is None where the prompt does not say. `headcount` is what Count must see."""

    people: int | None
    headcount: int | None
    intent: Intent


def expectation(prompt: Prompt, *, as_reference: bool = False) -> Expectation:
    """Columns of the prompt's row win over its text. `as_reference` keeps MPIE-Eval's quirks."""
    stated = _stated_people(prompt)
    intent = stated_intent(prompt) or read_intent(prompt.text, as_reference=as_reference)
    named = stated or len(set(PORTRAIT.findall(prompt.text))) or _portrait_files(prompt)
    in_scene = prompt.columns.get("n_references")  # A pack lists more than its prompts hold.
    references = in_scene if isinstance(in_scene, int) else len(prompt.media)
    if as_reference:
        headcount = (stated or max(1, references)) + bool(_BYSTANDERS.search(prompt.text))
        return Expectation(named or max(2, references), headcount, intent)
    people = named or _people_in_words(prompt.text, intent)
    if people is None and references > 1:
        people = references
    # Nobody can say how many bystanders are right.
    open_ended = not stated and _BYSTANDERS.search(prompt.text)
    return Expectation(people, None if open_ended else people, intent)


def uncounted_note(prompts: Iterable[Prompt]) -> list[str]:
    """A warning if some prompts leave the number of people open."""
    open_ended = [prompt.id for prompt in prompts if expectation(prompt).people is None]
    if not open_ended:
        return []
    return [
        f"{len(open_ended):,} prompts do not say how many people they want "
        f"({listed(open_ended, 2)}), so a missing or extra person costs nothing there. "
        "An n_people column sets it."
    ]


def read_intent(text: str, *, as_reference: bool = False) -> Intent:
    """Any contact cue makes contact required. Failing that, an apart cue forbids it."""
    apart = _compiled(*_REFERENCE_APART)
    if as_reference:
        if _compiled(*_REFERENCE_CONTACT).search(text):
            return "required"
        return "forbidden" if apart.search(text) else "unspecified"
    if re.search(_CONTACT, _DENIED_CONTACT.sub(".", text), re.IGNORECASE):
        return "required"
    # "Not kissing" rules out a kiss; only "not touching" rules out all contact.
    untouched = any(_ANY_TOUCH.search(denied) for denied in _DENIED_CONTACT.findall(text))
    return "forbidden" if untouched or apart.search(_DENIED_APART.sub(".", text)) else "unspecified"


def stated_intent(prompt: Prompt) -> Intent | None:
    column, value = cell(prompt, _INTENT_COLUMNS)
    found = INTENTS.get(str(value).strip().lower())
    # A column called just "intent" may well mean something else.
    if found is None and column == "contact_intent":
        raise InputError(f"Prompt {prompt.id}: {column} is {value!r}. Use {', '.join(INTENTS)}.")
    return found


def _stated_people(prompt: Prompt) -> int | None:
    column, value = cell(prompt, _PEOPLE_COLUMNS)
    if column is None:
        return None
    if found := re.fullmatch(r"0*([1-9]\d{0,3})(?:[.,]0*)?", str(value).strip()):
        return int(found[1])
    raise InputError(f"Prompt {prompt.id}: {column} is {value!r}. Use a whole number from 1.")


def cell(prompt: Prompt, names: tuple[str, ...]) -> tuple[str | None, Any]:
    """The first of these columns that the prompt has a value in, and that value."""
    row = {key(name): value for name, value in prompt.columns.items() if value not in (None, "")}
    return next(((name, row[key(name)]) for name in names if key(name) in row), (None, None))


def _portrait_files(prompt: Prompt) -> int:
    names = (PurePath(media.path or "").stem for media in prompt.media)
    return len({found[1] for name in names if (found := re.match(r"R(\d+)(?:_|$)", name))})


def _people_in_words(text: str, intent: Intent) -> int | None:
    """A count, only where the text mentions people once and leaves no doubt."""
    if len(_MENTION.findall(text)) != 1:
        return None
    if found := _COUNTED.search(text):
        number = found["number"].lower()
        return int(number) if number.isdigit() else NUMBERS.index(number)
    if _COUPLE.search(text):
        return 2
    alone = _ALONE.match(text) and intent == "unspecified" and not _OTHERS.search(text)
    return 1 if alone else None

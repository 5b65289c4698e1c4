"""Reading a verdict from a reply. What is not plainly its final verdict is a failure."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from arena.core.errors import VerdictError
from arena.core.verdicts import sign
from arena.judges.vlm.chat import Reply

# Below this the model was about to say something else, such as a refusal.
MIN_LABEL_PROBABILITY = 0.01
BLIND = "The judge says that it cannot see or judge the outputs."
_UNSEEN = math.log(1e-9)  # The least that a label which the server left out is given.
_LEAST = -60.0  # Servers write -9999 or -inf for a token that they ruled out.
_LONGEST = 100_000  # Characters, without thought. No rationale comes near it.

_THOUGHT = r"think|thinking|thought|scratchpad"
_THOUGHT_START = re.compile(
    rf"(?i)(?<![\"'`\u201c])(?:<(?:{_THOUGHT})>|\[THINK\]|\u25c1think\u25b7)"
)
THOUGHT_END = re.compile(rf"(?i)</(?:{_THOUGHT})>|\[/THINK\]|\u25c1/think\u25b7")
_INVISIBLE = re.compile(r"[\u00ad\u200b-\u200f\u202a-\u202e\u2060-\u2064\ufeff]")
_WRAPPER = re.compile(r"<\|(?:begin|end)_of_box\|>|</?answer>")
_BOXED = re.compile(
    r"<\|begin_of_box\|>([^<\n]{1,40})<\|end_of_box\|>|<answer>\s*([^<\n]{1,40})\s*</answer>"
    r"|\\boxed\{(?:\\text\{)?([^}\n]{1,40})\}+|\[\[([^][\n]{1,20})\]\]"
)
_DECORATION = re.compile(r"""[*`"'#()\[\]\u201c\u201d]|(?<!\w)_+|_+(?!\w)""")

_TIE = r"tie|tied|draw|equal|same|both|neither"
_NOUN = r"image|picture|video|model|response|output|option|assistant|answer|edit|result"
_JSON_KEY = re.compile(
    r"(?i)(final.?)?(better_response|winner|verdict|judge?ment|choice|answer|decision)"
)
_JSON_START = re.compile(r'\{\s*"')
_HEADING = re.compile(
    r"(?im)(?:\b(?P<strong>verdict|final (?:answer|choice|decision)|better[ _]response)|\bwinner"
    r"|^[ \t*#]*answer)(?: is)?[ *_]{0,4}:[\s*_#]{0,20}(?=(?P<value>.{1,200}))"
)
_SENTENCE_END = re.compile(r"[.!][*_\"\u201d]*(?: |$)|,? because |, (?:as|since) (?!well)|\n")
_SECOND_THOUGHTS = re.compile(
    r"(?i)\b(wait|actually,|(?<![\w,] )actually|correction[:,]|second thought|reconsider|"
    r"on reflection|look(ing)? again|hold on|hmm|"
    r"closer (look|inspection)|(was|is) (wrong|mistaken|a mistake)|scratch that|revis(e|ed|ing)|"
    r"chang(e|ed|ing) my|retract|take (that|it) back|I meant|oops|(?<![\w,] )no,)"
)
_DRAFT = re.compile(
    r"(?i)\b(draft|initial(ly)?|preliminary|tentative(ly)?|at first|so far|if)\b[^.\n]{0,60}\Z"
)
# A verdict in the middle of a line is the judge's own only if its sentence leads up to one.
_LEADS_UP = re.compile(
    r"(?i)\b(verdict|final|answer is|choice|choose|pick|winner|wins|better|best|tie|prefer|conclu|"
    r"decision|judge?ment|therefore|thus|hence|so\b|but\b|overall|my\b|would|both|equal|here)"
    r"|\*\*$|^\W*the $"
)
_FINAL = re.compile(r"(?i)\b(final|corrected|revised)\b[^.\n]{0,40}\s*\Z")
# What comes just before words that the judge is only reporting.
_REPORTING = (
    r"reads?|reading|says?|saying|lettering|letters|words?|text|caption|sign|labell?ed|"
    r"written|writes|printed|spells?(?: out)?|watermark|overlay|quot(?:es?|ing)|displays?|"
    r"contains?|containing|includes?|shows?|showing|claims?|states?|stating|declares?|"
    r"(?:ends?|ending|closes|begins|starts) with|bears?|inscription|banner|string|line"
)
_REPORTED = re.compile(
    rf"(?i)\b(?:{_REPORTING})\b(?:[ ,]+(?!so\b|and\b|thus\b)[\w']+){{0,5}}"
    r"(?::[\s>]*|[ ]*)[\"'`\u201c\u2018(*\[]*(?:final )?\Z"
)
_SEEN = r"(?:images?|pictures?|photos?|videos?|frames?|attachments?|files?|visuals?|outputs?)"
_UNABLE = r"(?:can ?not|can't|could ?n[o']t|unable to|not able to|do(?:es)? ?n[o']t|no way to)"
_CANNOT_SEE = re.compile(
    rf"(?i)\b{_UNABLE}(?: \w+ly| have| the ability to| seem to)* (?:see|view|access|open|load|"
    rf"perceive|process|analy[sz]e|receive|interpret|display|look at)(?: (?:or|and) \w+)?"
    rf"(?: (?:to|any|the|these|those|your|either|both|of|an?|two|actual|attached|provided))*"
    rf" (?:{_SEEN}(?! (?:artefact|artifact|quality|noise|\w+ing))|them|anything(?=[.,]| here))\b"
    rf"|\b(?:no|neither) {_SEEN}(?: (?:is|are|was|were|has|have|been))* (?:provided|attached|"
    rf"visible|shown|included|received|available|uploaded|loaded|supplied)\b|\bI see no {_SEEN}\b"
    rf"|\b(?:only see|see only|only received) (?:one|a single) {_SEEN}\b"
    rf"|\b{_SEEN} (?:\w+ ?n[o']t|failed to)(?: be| been)? (?:load|provided|attached|visible|come "
    rf"through|supplied|uploaded|accessible)|\btext-(?:only|based) (?:AI|model|assistant)"
)
_OF_AN_OUTPUT = re.compile(
    r"(?i)\b(?:(?:says?|claims?|states?|repl(?:y|ies))\b[^.\n]{0,25}|(?:response|answer) \w+ )\Z"
)
# Enough to doubt a tie, which is what a model that has nothing to go on falls back to.
_DECLINES = re.compile(
    rf"\b{_SEEN} (?:are|is|appears?|seems?)(?: to be)? (?:missing(?=[.,]| from (?:your|the m))|"
    rf"not supported)|\b(?:are no|given any|sent any|without(?: seeing)?(?: the| any)?) {_SEEN}"
    r"[.,]|\bno vision\b|"
    rf"\b{_UNABLE} (?:help|assist|comply|judge|compare|evaluate|assess|"
    r"see[.,]|view[.,])|\b(?:sorry|apologi[sz]e|please (?:provide|upload|attach))\b",
    re.IGNORECASE,
)


class _Statement(NamedTuple):
    """A place where a reply announces a verdict. `verdict` is None if it cannot be read.

    weight: 2 for a "Verdict:", 1 for JSON or brackets, 0 for a "Winner:", which a rationale may
        name on each of its points.
    """

    start: int
    end: int
    verdict: int | None
    weight: int


def read_verdict(reply: Reply, labels: tuple[str, str]) -> tuple[float, bool]:
    """The log-odds of the first label, and whether they are graded. Else raises VerdictError."""
    if reply.logprobs is None:
        return float(read_text(reply.text, labels, truncated=reply.truncated)), False
    if any(map(math.isnan, reply.logprobs.values())):
        raise VerdictError("The reply's log-probabilities are not numbers.", reply.text)
    graded = holds_label(reply.logprobs)
    if graded and len(reply.text.split()) <= 3:
        return read_logprobs(reply, labels), True
    try:
        written = read_text(reply.text, labels, truncated=reply.truncated)
    except VerdictError as error:
        if str(error) == BLIND or (graded and _SECOND_THOUGHTS.search(reply.text)):
            raise
        return read_logprobs(reply, labels), True
    # A reply that goes on after its first token may end on another verdict.
    if graded and sign(log_odds := read_logprobs(reply, labels)) == written:
        return log_odds, True
    return float(written), False


def holds_label(logprobs: Mapping[str, float]) -> bool:
    """Whether the labels are likely enough at this token for their odds to mean something."""
    return _mass(logprobs) >= MIN_LABEL_PROBABILITY  # False for NaN too.


def is_lead_in(text: str) -> bool:
    """Whether this is only what some models put before a label, such as "**" or "Image"."""
    text = _WRAPPER.sub("", THOUGHT_END.sub("", _THOUGHT_START.sub("", text)))
    return re.fullmatch(rf"[\W_]*(?:(?:{_NOUN}|verdict)[\W_]*)?", text, re.IGNORECASE) is not None


def is_blind(text: str) -> bool:
    """Whether the judge says that it cannot see. Reporting that an output says so is not that."""
    text = text.replace("\u2019", "'")
    starts = (found.start() for found in _CANNOT_SEE.finditer(text))
    return any(not _OF_AN_OUTPUT.search(text[max(0, start - 60) : start]) for start in starts)


def split_thought(text: str) -> tuple[str, str]:
    """A reply's thought and its answer. The opening tag may be missing, if it was in the prompt."""
    thought = ""
    for end in THOUGHT_END.finditer(text):
        line = text[max(text.rfind("\n", 0, end.start()), end.start() - 500, 0) : end.start()]
        quoted = len(re.findall(r'["`\u201c\u201d]', line)) % 2 or _REPORTED.search(line[-80:])
        if not quoted or _THOUGHT_START.match(text.lstrip()):
            thought, text = text[: end.start()], text[end.end() :]
            break
    if start := _THOUGHT_START.search(text):
        # What it said before thinking again is a draft.
        more, answer = split_thought(text[start.end() :]) if len(text) < _LONGEST else ("", "")
        ended = THOUGHT_END.search(text, start.end())
        return (thought + more, answer) if ended else (thought + text[start.end() :], "")
    return _THOUGHT_START.sub("", thought), text


def read_logprobs(reply: Reply, labels: tuple[str, str]) -> float:
    """The log-odds of the first label against the second, bounded where one was not seen."""
    seen = {label: max(value, _LEAST) for label, value in (reply.logprobs or {}).items()}
    if not holds_label(seen):
        raise VerdictError(
            f"The reply begins with neither {labels[0]} nor {labels[1]}. If most do so, give the "
            "rubric a `prefill` or use --protocol reasoned.",
            reply.text,
        )
    mass = _mass(seen)
    bound = math.log(1 - mass) if mass < 1 else _UNSEEN
    bound = max(_UNSEEN, min(bound, *seen.values(), 0.0 if reply.floor is None else reply.floor))
    return seen.get(labels[0], bound) - seen.get(labels[1], bound)


def read_text(text: str, labels: tuple[str, str] = ("A", "B"), *, truncated: bool = False) -> int:
    """1 if `text` chooses the first label, -1 the second, 0 a tie. Else raises VerdictError."""
    answer = _INVISIBLE.sub("", split_thought(text)[1]).replace("\r", "")
    answer = re.sub(r"```(?:[a-z]*\n|json)?", "", answer).strip()
    answer = answer.replace("\u2019", "'").replace("\uff1a", ":")
    if not answer and not truncated:
        raise VerdictError("The reply is empty, or holds only thought.", text)
    readable = len(answer) <= _LONGEST and not re.match(r"(?i)<(!doctype|html|\?xml)", answer)
    found = _verdicts(answer, labels, truncated) if readable else set()
    if readable and (is_blind(answer) or (found == {0} and _DECLINES.search(answer))):
        raise VerdictError(BLIND, text)
    if len(found) > 1:
        raise VerdictError("The reply gives verdicts that contradict each other.", text)
    if not found and truncated:
        raise VerdictError("The reply was cut off before its verdict. Raise --max-tokens.", text)
    if not found:
        raise VerdictError("The reply holds no verdict.", text)
    return found.pop()


def _mass(logprobs: Mapping[str, float]) -> float:
    return sum(math.exp(min(value, 0.0)) for value in logprobs.values())


def _verdicts(answer: str, labels: tuple[str, str], truncated: bool) -> set[int]:
    """The final verdict alone, or several if the reply does not show which is final."""
    statements = _statements(answer, labels)
    own = [each for each in statements if not _is_quoted(answer, each)]
    if not own:
        unfinished_json = _JSON_START.match(answer) and not statements
        return set() if unfinished_json else _unannounced(answer, labels, truncated)
    last = own[-1]
    drafted = _DRAFT.search(answer[max(0, last.start - 80) : last.start])
    if last.verdict is None or drafted or (truncated and last.start > 0):
        return set()  # Whatever came before it may be a draft.
    if {1, 0, -1} <= {each.verdict for each in own}:
        return {1, 0, -1}  # It goes through the options, and a weak model does so at random.
    rest = answer[last.end :]
    # What looks like a quotation after the verdict may be the judge's own last word.
    after = {each.verdict for each in statements if each.start >= last.end}
    after |= _read_all(later := _sentences(rest), labels) | _concluded(later, labels)
    unfinished = len(_JSON_START.findall(rest)) > rest.count("}")
    if after <= {last.verdict} and (unfinished or _SECOND_THOUGHTS.search(rest)):
        return set()
    standing = {each.verdict for each in own[:-1] if not _is_overruled(answer, each, last)}
    return {verdict for verdict in (last.verdict, *after, *standing) if verdict is not None}


def _is_overruled(answer: str, earlier: _Statement, last: _Statement) -> bool:
    between = answer[earlier.end : last.start]
    final = _FINAL.search(answer[max(earlier.end, last.start - 60) : last.start + 5])
    closes = len(answer) - last.end < 10
    outweighs = last.weight > earlier.weight and (closes or earlier.weight == 0)
    return bool(final or outweighs or (closes and _SECOND_THOUGHTS.search(between)))


def _is_quoted(answer: str, statement: _Statement) -> bool:
    before = answer[max(0, statement.start - 200) : statement.start]
    line, closing = before.rpartition("\n")[2], answer[statement.end :].partition("\n")[0]
    opened = line.count('"') % 2 or line.count("\u201c") > line.count("\u201d")
    # Quotation marks around a whole line, or after "my verdict is", are the judge's own.
    inside = (
        opened
        and re.search(r"\w", line)
        and not re.search(r"(?i)\b(is|be|verdict|this as):? .[\w :]*$", line)
    )
    inside = inside or (opened and re.search(r'["\u201d].*\w', closing) and not line[:-1].strip())
    sentence = _SENTENCE_END.split(line)[-1]
    embedded = re.search(r"\w", sentence) and not _LEADS_UP.search(sentence)
    continued = re.match(r"\s*\n\s*[a-z]", answer[statement.end :][:20])
    shown = line.lstrip().startswith(">") or _REPORTED.search(before)
    return bool(inside or embedded or continued or shown)


def _statements(answer: str, labels: tuple[str, str]) -> list[_Statement]:
    """In order. One inside another, such as a heading in a JSON text, is left out."""
    found = list(_in_json(answer, labels))
    for box in _BOXED.finditer(answer):
        if (verdict := _read_one(_plain(box[box.lastindex or 0]), labels)) is not None:
            found.append(_Statement(*box.span(), verdict, 1))
        elif re.fullmatch(r"\[\[[A-Z]\]\]", box[0]):
            found.append(_Statement(*box.span(), _third_letter(box[0], labels), 1))
    for heading in _HEADING.finditer(answer):
        value = _SENTENCE_END.split(heading["value"])[0]
        if boxed := _BOXED.match(value.lstrip('"`')):
            value = value[: value.index(boxed[0])] + boxed[0]
        verdict = _read_one(_plain(boxed[boxed.lastindex or 0] if boxed else value), labels)
        verdict = _third_letter(value, labels) if verdict is None else verdict
        if verdict is not None or not (_BOXED.search(value) or _JSON_START.match(value)):
            end = heading.end() + (len(value) if verdict is not None else 0)
            found.append(_Statement(heading.start(), end, verdict, 2 if heading["strong"] else 0))
    outermost: list[_Statement] = []
    for each in sorted(found, key=lambda each: (each.start, -each.end)):
        if not outermost or each.start >= outermost[-1].end:
            outermost.append(each)
    return outermost


def _third_letter(text: str, labels: tuple[str, str]) -> int | None:
    """Judges that were trained on MT-Bench write [[C]] for a tie."""
    return 0 if labels == ("A", "B") and text.strip(' "`') == "[[C]]" else None


def _in_json(answer: str, labels: tuple[str, str]) -> Iterator[_Statement]:
    decoder = json.JSONDecoder(strict=False, object_pairs_hook=list)
    position = 0
    for _ in range(100):  # Each try may read to the end of the reply.
        if not (opening := _JSON_START.search(answer, position)):
            return
        try:
            pairs, position = decoder.raw_decode(answer, opening.start())
        except (ValueError, RecursionError):
            position = opening.end()
            continue
        if values := [value for key, value in pairs if _JSON_KEY.fullmatch(key)]:
            said = _read_all([_plain(str(value)) for value in values if value], labels)
            yield _Statement(opening.start(), position, said.pop() if len(said) == 1 else None, 1)
        elif opening.start() == 0 and position == len(answer):
            yield _Statement(0, position, None, 1)  # Whatever its texts say is no verdict.


def _unannounced(answer: str, labels: tuple[str, str], truncated: bool) -> set[int]:
    """A label that opens or closes the reply. One that heads each of two lists is no verdict."""
    sentences = _sentences(answer)
    if truncated and len(sentences) > 1:
        sentences[-1] = "(cut off)"  # "A" may begin "A cat".
    closes = _read_all(sentences[-1:], labels)
    if closes and _REPORTED.search(answer.rpartition("\n")[0][-200:]):
        return set()
    opens = _read_all(sentences[:1], labels) and not _SECOND_THOUGHTS.search(answer)
    found = _read_all(sentences, labels) | _concluded(sentences, labels)
    return found if opens or closes else set()


def _concluded(sentences: list[str], labels: tuple[str, str]) -> set[int]:
    """What the last sentence prefers in passing. That is no verdict, but it can contradict one."""
    either = "|".join(map(re.escape, labels))
    pattern = (
        rf"\b({either}) (?:wins|is (?:\w+ )?(?:better|the winner|preferable))"
        rf"|\b(?:choose|prefer|pick|go with|(?:choice|answer|verdict|winner) is) "
        rf"(?:\w+ )?({either})\b"
        rf"|(?:^|[:,] |\b(?:is|[Ss]o|meant|then) )(?:(?i:{_NOUN}) )?({either})$"
    )
    found = re.findall(pattern, "".join(sentences[-1:]))
    return _read_all(["".join(groups) for groups in found[-1:]], labels)


def _sentences(text: str) -> list[str]:
    return [plain for piece in _SENTENCE_END.split(text) if (plain := _plain(piece))]


def _read_all(values: list[str], labels: tuple[str, str]) -> set[int]:
    return {side for value in values if (side := _read_one(value, labels)) is not None}


def _read_one(value: str, labels: tuple[str, str]) -> int | None:
    """The verdict of a phrase that says nothing else."""
    value = value.strip(" .!")
    alike = rf"both(?: (?:{_NOUN})s)? are (?:equally (?:good|bad)|equal|tied)"
    if re.fullmatch(rf"(?:a )?(?:{_TIE})|{alike}", value, re.IGNORECASE):
        return 0
    first, second = map(re.escape, labels)
    if re.fullmatch(rf"{first} ?= ?{second}(?:=\w+)?", value, re.IGNORECASE):
        return 0
    for side, one, other in ((1, first, second), (-1, second, first)):
        named, loser = (
            rf"(?:the )?(?:(?:{_NOUN}) )?{label}(?: (?:{_NOUN}|one))?" for label in (one, other)
        )
        forms = (
            rf"{named}(?: is (?:the )?(?:better|winner)| is better than {loser}| wins)?",
            rf"the (?:better (?:{_NOUN}|one)|answer|winner) is {named}",
            rf"{one} ?>+ ?{other}|{other} ?<+ ?{one}",
        )
        if re.fullmatch("|".join(forms), value, re.IGNORECASE):
            return side
    return None


def _plain(line: str) -> str:
    """Without Markdown, quotes and brackets."""
    return " ".join(_DECORATION.sub("", _WRAPPER.sub("", line)).split())

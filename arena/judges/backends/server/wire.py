"""Chat-completion requests and replies, and the features that not every server has."""

import json
import math
import re
from collections.abc import Collection, Mapping, Sequence
from secrets import token_hex
from typing import Any, NamedTuple

from pybase64 import b64encode

from arena.core.images import Picture
from arena.core.usage import Usage
from arena.judges.vlm.chat import Question, Reply, spellings
from arena.judges.vlm.replies import holds_label, is_lead_in, split_thought

_ABOUT_REASONING = r"(?i)reasoning|effort|thinking|budget"
# The values of `reasoning_effort`, least first. Each model takes only some.
EFFORTS = {f"effort {level}": _ABOUT_REASONING for level in ("none", "minimal", "low")}
# Each optional feature, in the order in which they are dropped, and how an error names it.
FEATURES = {
    "uuid": r"uuid",
    "logprob_token_ids": r"logprob",
    "chat_template_kwargs": r"chat_template_kwargs|enable_thinking",
    "plain sampling": r"top_k|min_p|repetition_penalty",
    "prefill": r"continue_final_message|add_generation_prompt|assistant",
    "top_20": r"(?i)logprobs",
    "logprobs": r"(?i)logprobs",
    "temperature": r"temperature",
    "max_tokens": r"max_completion_tokens",
    **EFFORTS,
}
LOGPROBS = frozenset({"logprob_token_ids", "top_20", "logprobs"})
VLLM_ONLY = frozenset({"uuid"})
# For servers that have vLLM's `/tokenize`. Another might ignore these, and so change the question.
AS_VLLM = frozenset({"logprob_token_ids", "prefill", "plain sampling"})
_MOST_PROBABILITY = 1.5  # Some servers show the sampled token at 0 beside rounded others.
NO_LIMIT = 1 << 30
_KEPT_UNLESS_NAMED = ("temperature", "max_tokens")
_REFUSALS = ("I", "I'm", "Sorry", "Unfortunately")


class Completion(NamedTuple):
    """`model` is the name that the reply gives, if any. `refused`: by the model or a filter."""

    reply: Reply
    model: str
    refused: bool
    cache_writes: int


def features_for(question: Question, supported: Collection[str]) -> set[str]:
    """Those of the supported features that this question would use."""
    features = set(supported)
    if not question.labels:
        features -= LOGPROBS
    if not question.prefill:
        features.discard("prefill")
    if not pictures(question):
        features.discard("uuid")
    if not question.temperature:
        features.discard("plain sampling")
    return features


def sent(features: Collection[str]) -> set[str]:
    """Without the levels of effort that a request leaves for later tries."""
    return set(features).difference([effort for effort in EFFORTS if effort in features][1:])


def blame(message: str, suspects: Collection[str], *, guess: bool) -> str | None:
    """The feature to try without: the one that a refusal names or, with `guess`, the next."""
    ordered = [feature for feature in FEATURES if feature in suspects]
    culprits = [feature for feature in ordered if re.search(FEATURES[feature], message)]
    if guess:
        culprits += [feature for feature in ordered if feature not in _KEPT_UNLESS_NAMED]
    return next(iter(culprits), None)


def pictures(question: Question) -> list[Picture]:
    return [part for part in question.content if isinstance(part, Picture)]


def request_body(
    question: Question,
    model: str | None,
    features: Collection[str],
    max_tokens: int = NO_LIMIT,
    token_ids: Collection[int] = (),
    *,
    held: Collection[str] = (),
    extra: Mapping[str, Any] = {},
) -> dict[str, Any]:
    """A chat-completion request.

    held: the pictures that the server is thought to have.
    extra: the user's own fields. They replace ours, and a null removes one.
    """
    limit = "max_tokens" if "max_tokens" in features else "max_completion_tokens"
    fields: dict[str, Any] = {"model": model}
    if max_tokens != NO_LIMIT and not extra.keys() & {"max_tokens", "max_completion_tokens"}:
        fields[limit] = max_tokens
    if "plain sampling" in features:  # Else the checkpoint's own settings would apply.
        fields |= {"top_k": -1, "top_p": 1.0, "min_p": 0.0, "repetition_penalty": 1.0}
    if "temperature" in features:
        fields["temperature"] = question.temperature
    if "logprobs" in features:
        # Asked for beside the ids, for a vLLM so old that it ignores them.
        fields |= {"logprobs": True, "top_logprobs": 20 if "top_20" in features else 5}
        if "logprob_token_ids" in features and token_ids:
            fields["logprob_token_ids"] = list(token_ids)
    if not re.search(_ABOUT_REASONING, json.dumps(extra)):  # Else the user has chosen.
        if "chat_template_kwargs" in features:
            fields["chat_template_kwargs"] = {"enable_thinking": False, "thinking": False}
        if efforts := [effort for effort in EFFORTS if effort in features]:
            fields["reasoning_effort"] = efforts[0].split()[1]

    content = [_part(part, held, by_uuid="uuid" in features) for part in question.content]
    messages: list[dict[str, Any]] = [{"role": "user", "content": content}]
    if "prefill" in features:
        fields |= {"continue_final_message": True, "add_generation_prompt": False}
        messages.append({"role": "assistant", "content": question.prefill})
    elif question.prefill:
        text = f"\nYour reply has begun as follows. Write only the rest.\n{question.prefill}"
        content.append({"type": "text", "text": text})
    fields = {**fields, **extra, "messages": messages}
    return {name: value for name, value in fields.items() if value is not None}


def _part(part: str | Picture, held: Collection[str], *, by_uuid: bool) -> dict[str, Any]:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    image: dict[str, Any] = {"type": "image_url", "image_url": None}
    if by_uuid:
        image["uuid"] = part.digest
    if part.digest not in held:
        image["image_url"] = {"url": part}
    return image


def encoded(body: object) -> bytes:
    """As JSON, with each picture as a data URL.

    Pictures go in afterwards, since searching their base64 for characters to escape would take
    most of a call's time. The mark is random, so that no prompt can hold it.
    """
    mark, shown = token_hex(), []

    def set_aside(picture: Picture) -> str:
        shown.append(picture)
        return f"data:image/jpeg;base64,{mark}"

    start, *rest = json.dumps(body, default=set_aside).encode().split(mark.encode())
    pieces = [start]
    for picture, following in zip(shown, rest, strict=True):
        pieces += [b64encode(picture.jpeg), following]
    return b"".join(pieces)


def read_completion(
    body: str, labels: Collection[str], *, in_thought: bool = False
) -> Completion | None:
    """None if this is not a chat completion. With `in_thought`, the prompt opened a thought."""
    try:
        record = json.loads(body)
        choice, usage = record["choices"][0], record.get("usage") or {}
        message, truncated = choice.get("message") or {}, choice.get("finish_reason") == "length"
        text = _text(message)
        thought, answer = split_thought(text)
        if apart := message.get("reasoning_content") or message.get("reasoning"):
            thought += str(apart)
        elif in_thought and truncated and answer == text:
            thought, text = text or "...", ""
        elif truncated and not answer and "<" in text:
            thought, text = thought or "...", ""
        tokens = (choice.get("logprobs") or {}).get("content") if labels else None
        # After a thought, the first token is not the verdict, and the verdict is already made.
        found = _verdict_logprobs(tokens, labels) if tokens and not thought.strip() else None
        logprobs, floor = found or (None, None)
        read = int(usage.get("prompt_tokens") or 0)
        written = int(usage.get("completion_tokens") or 0)
        # Gemini counts its thought in the total alone.
        unseen = max(0, int(usage.get("total_tokens") or 0) - read - written) if read else 0
        hidden = unseen or (usage.get("completion_tokens_details") or {}).get("reasoning_tokens")
        thinks = bool(thought.strip() or hidden)
        reply = Reply(text, logprobs, floor, truncated, Usage(read, written + unseen), thinks)
        filtered = str(choice.get("finish_reason")).startswith("content_filter")
        refused = filtered or bool(message.get("refusal"))
        cache_writes = (usage.get("prompt_tokens_details") or {}).get("cache_write_tokens")
        return Completion(reply, str(record.get("model") or ""), refused, int(cache_writes or 0))
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
        return None


def _text(message: Mapping[str, Any]) -> str:
    content = message.get("content") or message.get("refusal") or ""
    text = content if isinstance(content, str) else "".join(p.get("text", "") for p in content)
    return text.encode(errors="replace").decode()  # JSON can hold half a character; UTF-8 cannot.


def _verdict_logprobs(
    tokens: Sequence[Mapping[str, Any]], labels: Collection[str]
) -> tuple[dict[str, float], float] | None:
    """Those of the first token or, where no label is likely there, of a label after a lead-in."""
    at_first, opening = _label_logprobs(tokens[0], labels), _spelling(tokens[0]).strip()
    if at_first and opening in _REFUSALS and opening not in labels:
        return {}, at_first[1]  # The labels' small chances say nothing when it is about to refuse.
    if at_first and not holds_label(at_first[0]):
        said = ""
        for token in tokens:
            if any(_spelling(token) in spellings(label) for label in labels):
                return _label_logprobs(token, labels)
            if not is_lead_in(said := said + _spelling(token)):
                break
    return at_first


def _spelling(token: Mapping[str, Any]) -> str:
    """Some servers show a tokenizer's own signs for a space and a line break."""
    return re.sub("^[\u0120\u2581]", " ", token["token"]).replace("\u010a", "\n")


def _label_logprobs(
    token: Mapping[str, Any], labels: Collection[str]
) -> tuple[dict[str, float], float] | None:
    """Each label's log-probability over its spellings, and the least of all those listed.

    None if the numbers are placeholders, as some gateways send: missing, or adding up to over 1.
    """
    entries = token.get("top_logprobs") or []
    if all(entry["token"] != token["token"] for entry in entries):
        entries = [*entries, token]
    listed = [(_spelling(e), float(e["logprob"])) for e in entries if e["logprob"] is not None]
    blank = [_spelling(entry).strip() for entry in entries if entry["logprob"] is None]
    total = sum(math.exp(min(value, 1.0)) for value in dict(listed).values())
    if not listed or total > _MOST_PROBABILITY or set(blank) & set(labels):
        return None
    summed = {}
    for label in labels:
        spelt = spellings(label)
        found = [value for text, value in listed if text in spelt]
        # A label of several tokens is known by its start. Else it could never win.
        if found := found or [value for text, value in listed if _begun(text, labels) == [label]]:
            mass = math.fsum(map(math.exp, found))
            summed[label] = math.log(mass) if mass else -math.inf
    return summed, min(value for _, value in listed)


def _begun(text: str, labels: Collection[str]) -> list[str]:
    start = text.strip().lower()
    return [label for label in labels if len(start) > 1 and label.lower().startswith(start)]


def error_status(body: str) -> int | None:
    """The status of an error that a gateway passed on inside a 200."""
    try:
        status = int(json.loads(body)["error"]["code"])
    except (ValueError, LookupError, TypeError, OverflowError, RecursionError):
        return None
    return status if 400 <= status < 600 else None


def error_message(body: str) -> str:
    """What the server said, on one line."""
    try:
        record = json.loads(body)
        record = record[0] if isinstance(record, list) and record else record
        error = record.get("error") or record.get("detail") or record
        message = str(error.get("message") or error) if isinstance(error, dict) else str(error)
    except (ValueError, AttributeError, RecursionError):
        message = body
    return " ".join(message.split())[:600] or "(no message)"

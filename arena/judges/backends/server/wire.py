"""Chat-completion requests and replies, and the features that not every server has."""

import base64
import json
import math
import re
import threading
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from cachetools import LRUCache, cached

from arena.core.images import Picture
from arena.core.usage import Usage
from arena.judges.vlm.chat import Question, Reply, spellings
from arena.judges.vlm.replies import holds_label, is_lead_in

# Each optional feature, in the order in which they are dropped, and how an error names it.
FEATURES = {
    "uuid": r"uuid",
    "logprob_token_ids": r"logprob",
    "chat_template_kwargs": r"chat_template_kwargs|enable_thinking",
    "prefill": r"continue_final_message|add_generation_prompt|assistant",
    "top_20": r"logprobs",
    "logprobs": r"logprobs",
    "temperature": r"temperature",
    "max_tokens": r"max_completion_tokens",
}
# Another server might ignore these in silence, which would change the question.
VLLM_ONLY = frozenset({"uuid", "logprob_token_ids", "prefill"})
_KEPT_UNLESS_NAMED = ("temperature", "max_tokens")
_DATA_URL = b"data:image/jpeg;base64,"


def features_for(question: Question, supported: Collection[str]) -> set[str]:
    """Those of the supported features that this question would use."""
    unused = set()
    if not question.labels:
        unused |= {"logprob_token_ids", "top_20", "logprobs"}
    if not question.prefill:
        unused.add("prefill")
    if not pictures(question):
        unused.add("uuid")
    return set(supported) - unused


def blame(message: str, suspects: Collection[str]) -> str | None:
    """The feature to try without, after a request was refused with this message."""
    ordered = [feature for feature in FEATURES if feature in suspects]
    named = [feature for feature in ordered if re.search(FEATURES[feature], message)]
    return next(iter(named or [f for f in ordered if f not in _KEPT_UNLESS_NAMED]), None)


def pictures(question: Question) -> list[Picture]:
    return [part for part in question.content if isinstance(part, Picture)]


def request_body(
    question: Question,
    model: str,
    features: Collection[str],
    *,
    token_ids: Collection[int] = (),
    held: Collection[str] = (),
) -> list[bytes]:
    """The request as JSON, in pieces so that no image is copied or searched for quotes.

    `held` names the pictures that the server is thought to have.
    """
    fields: dict[str, Any] = {"model": model}
    limit = "max_tokens" if "max_tokens" in features else "max_completion_tokens"
    fields[limit] = question.max_tokens
    if "temperature" in features:
        fields["temperature"] = question.temperature
    if "logprobs" in features:
        # Asked for beside the ids, for a vLLM so old that it ignores them.
        fields |= {"logprobs": True, "top_logprobs": 20 if "top_20" in features else 5}
        if "logprob_token_ids" in features and token_ids:
            fields["logprob_token_ids"] = list(token_ids)
    if "chat_template_kwargs" in features:
        fields["chat_template_kwargs"] = {"enable_thinking": False, "thinking": False}

    content, after = question.content, b""
    if "prefill" in features:
        fields |= {"continue_final_message": True, "add_generation_prompt": False}
        after = b"," + _json({"role": "assistant", "content": question.prefill})
    elif question.prefill:
        content += (f"\nYour reply has begun as follows. Write only the rest.\n{question.prefill}",)

    pieces = [_json(fields)[:-1] + b',"messages":[{"role":"user","content":[']
    for place, part in enumerate(content):
        pieces[-1] += b"," if place else b""
        if isinstance(part, str):
            pieces[-1] += _json({"type": "text", "text": part})
        elif part.digest in held:
            pieces[-1] += _json({"type": "image_url", "image_url": None, "uuid": part.digest})
        else:
            uuid = b',"uuid":"%b"' % part.digest.encode() if "uuid" in features else b""
            pieces[-1] += b'{"type":"image_url"%b,"image_url":{"url":"%b' % (uuid, _DATA_URL)
            pieces += [_base64(part), b'"}}']
    pieces[-1] += b"]}%b]}" % after
    return pieces


@cached(LRUCache(32 << 20, len), lock=threading.Lock())
def _base64(picture: Picture) -> bytes:
    """A prompt's calls leave together, so each picture is in many of them."""
    return base64.b64encode(picture.jpeg)


def _json(value: object) -> bytes:
    return json.dumps(value).encode()


def read_reply(body: str, labels: Collection[str]) -> Reply | None:
    """None if this is not a chat completion."""
    try:
        record = json.loads(body)
        choice, usage = record["choices"][0], record.get("usage") or {}
        tokens = (choice.get("logprobs") or {}).get("content") if labels else None
        logprobs, floor = _verdict_logprobs(tokens, labels) if tokens else (None, None)
        return Reply(
            _text(choice["message"]),
            logprobs,
            floor,
            truncated=choice.get("finish_reason") == "length",
            usage=Usage(
                int(usage.get("prompt_tokens") or 0), int(usage.get("completion_tokens") or 0)
            ),
        )
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
        return None


def _text(message: Mapping[str, Any]) -> str:
    content = message.get("content") or message.get("refusal") or ""
    text = content if isinstance(content, str) else "".join(p.get("text", "") for p in content)
    return text.encode(errors="replace").decode()  # JSON can hold half a character; UTF-8 cannot.


def _verdict_logprobs(
    tokens: Sequence[Mapping[str, Any]], labels: Collection[str]
) -> tuple[dict[str, float], float]:
    """Those of the first token or, where no label is likely there, of a label after a lead-in."""
    at_first, said = _label_logprobs(tokens[0], labels), ""
    if not holds_label(at_first[0]):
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
) -> tuple[dict[str, float], float]:
    """Each label's log-probability over its spellings, and the least of all those listed."""
    entries = token.get("top_logprobs") or []
    if all(entry["token"] != token["token"] for entry in entries):
        entries = [*entries, token]
    listed = [(_spelling(e), float(e["logprob"])) for e in entries if e["logprob"] is not None]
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

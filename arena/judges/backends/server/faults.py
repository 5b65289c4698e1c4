"""What an HTTP error means: try again, fail this call, or stop."""

import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import NamedTuple

from arena.core.errors import JudgeError, VerdictError, printable
from arena.judges.backends.server.address import Address
from arena.judges.backends.server.wire import error_message

LONGEST_RETRY_AFTER = 600.0

_TOO_MANY_IMAGES = r"at most \d+ image|limit.mm.per.prompt|too many images|only (one|1) image"
_NO_MODEL = r"model\b.{0,200}(not exist|not found)|(invalid|unknown) model|not a multimodal"
_TOO_LONG = r"context (length|size|window)|max_model_len|maximum model length|too (long|large)"
_NO_LOGPROBS = r"(?=.*logprobs).*(not allowed|not support|unsupported|not enabled|not implemented)"
_BAD_KEY = r"api.key (is )?(not valid|invalid|expired)|(invalid|incorrect) api.key"
_BAD_CONTENT = (
    r"failed to load image|invalid image|content.?(filter|policy|management|risk)|safety|moderation"
    r"|flagged|guardrail|inappropriate|data.?inspection|prohibited.content|usage polic"
    r"|request blocked|refus(al|ed to)|sensitive"
)
_BAD_ACCOUNT = (
    r"credit balance|insufficient (balance|credit)|arrearage|in good standing"
    r"|(account|organi[sz]ation)\b.{0,80}(deactivated|suspended|disabled|terminated)"
)
_NOT_ALLOWED = r"key|token|auth|permission|access|account|credit|limit|region|country|model"
# DashScope gives a spent minute the same code as OpenAI gives a spent account.
_SPENT_MINUTE = r"token-limit|allocated quota|per min|\b[rt]pm\b|rate.limit|throttl"


class TransientError(Exception):
    """Worth another try. It never leaves the server back end."""

    retry_after = 0.0


class UnreachableError(TransientError):
    """No connection could be made."""


class SilentError(TransientError):
    """No reply came in time."""


class RateLimitError(TransientError):
    """The server asked us to slow down."""


class RefusedError(VerdictError):
    """The request was refused for no reason that we know, so every request may be."""


class TooLongError(VerdictError):
    """The question and the room for its reply do not fit."""


class Response(NamedTuple):
    """`body` is as the server sent it, so it may hold a secret."""

    status: int
    body: str
    headers: Mapping[str, str]


def fault(response: Response, server: Address, images: int = 0, worked: bool = False) -> Exception:
    """The exception for a response that is not a success. `worked`: earlier calls succeeded."""
    status, message = response.status, error_message(server.redact(response.body))
    said = printable(f"{server} answered {status}: {message.rstrip('.')}.")

    def mentions(pattern: str) -> bool:
        return re.search(pattern, message, re.IGNORECASE) is not None

    if mentions(_TOO_MANY_IMAGES):
        return JudgeError(
            f"{said} This call needs {images} images. Start vLLM with "
            f"--limit-mm-per-prompt '{{\"image\": {images}}}' or more."
        )
    if status in (400, 403) and mentions(_BAD_ACCOUNT):
        return JudgeError(f"{said} Check the account and its credit.")
    if status in (400, 403, 422, 451) and mentions(_BAD_CONTENT) and not mentions(_BAD_KEY):
        return VerdictError(said)
    if status == 402 or "insufficient_quota" in response.body:
        passing = mentions(_SPENT_MINUTE) or "Retry-After" in response.headers
        if status != 429 or not (passing or (worked and not mentions("openai"))):
            return JudgeError(f"{said} Check the account's credit.")
    if mentions(_NO_LOGPROBS):  # Servers say so with a 403 or a 500 as well as a 400.
        return RefusedError(said)
    if status == 413 or (status == 429 and mentions("request too large")):
        return TooLongError(f"{said} Lower --max-side or --frames.")
    if status in (408, 429) or status >= 500:
        return _transient(response, said)
    if status == 403 and worked and not mentions(_NOT_ALLOWED):
        return RefusedError(said)
    if status in (401, 403, 407) or mentions(_BAD_KEY):
        return JudgeError(f"{said} {server.key_advice}")
    if status < 400 or status in (404, 405, 410) or mentions(_NO_MODEL):
        return JudgeError(f"{said} Check the URL and --model.")
    if mentions(_TOO_LONG):
        return TooLongError(f"{said} Lower --max-side or --frames, or serve a longer context.")
    return RefusedError(said)


def _transient(response: Response, said: str) -> Exception:
    wait = _retry_after(response.headers.get("Retry-After", "0"))
    if wait > LONGEST_RETRY_AFTER:
        return JudgeError(f"{said} It asks for a wait of {wait:,.0f} s. Run again then.")
    error = RateLimitError(said) if response.status == 429 else TransientError(said)
    error.retry_after = wait
    return error


def _retry_after(header: str) -> float:
    try:
        return max(0.0, float(header))
    except ValueError:
        try:
            return max(0.0, parsedate_to_datetime(header).timestamp() - time.time())
        except (ValueError, OverflowError):
            return 0.0

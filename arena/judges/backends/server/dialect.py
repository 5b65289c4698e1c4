"""What one server accepts and how many tokens its model needs: declared, or else learnt."""

import re

from arena.judges.backends.server import wire
from arena.judges.providers import Provider
from arena.judges.vlm.chat import Question, Reply
from arena.judges.vlm.replies import holds_label, is_lead_in

LEAD_IN_TOKENS = 6  # Room for "**Image B".
LEAST_TOKENS = 16  # OpenAI's newer models refuse to write fewer.
TEXT_TOKENS = 256  # Room for a verdict in words.
THOUGHT_TOKENS = (0, 2048, 8192, 32768)

_NO_ROOM = r"(?i)could not finish|(max_\w*tokens|output limit).{0,80}(reached|minimum|at least|>=)"
# Services refuse these while a model reasons, and may take them once it does not.
_REGAINED = frozenset({"top_20", "logprobs", "temperature"})


class Dialect:
    """`max_tokens` is the user's own limit, which nothing here changes.

    supported, proven: the optional features that have not been refused, and those that worked.
    thinks: the model may think, so it is asked for the least reasoning.
    opens_thought: its chat template starts every reply inside a thought.
    """

    def __init__(self, max_tokens: int | None, provider: Provider | None) -> None:
        self.max_tokens = max_tokens
        self.supported = set(provider.features if provider else wire.FEATURES.keys() - wire.EFFORTS)
        self.proven: set[str] = set()
        self.thinks = provider is not None  # Its file already lists the levels of effort.
        self.opens_thought = False
        self._least = LEAST_TOKENS if provider else 1
        self._for_label = 1
        self._for_thought = provider.thought_tokens if provider else 0

    def features(self, question: Question) -> set[str]:
        features = wire.features_for(question, self.supported)
        # After a thought the verdict is read from the text, and these would run to megabytes.
        return features - wire.LOGPROBS if self._for_thought else features

    def limit(self, question: Question, features: set[str]) -> int:
        """The tokens to allow this reply."""
        needs = [question.max_tokens, self._least]
        if question.labels:
            needs.append(self._for_label if "logprobs" in features else TEXT_TOKENS)
        return self.max_tokens or max(needs) + self._for_thought

    def wants_more_tokens(self, message: str, limit: int) -> bool:
        """Whether a request was refused for its limit, and the next one will have more room."""
        if self.max_tokens or not re.search(_NO_ROOM, message):
            return False
        if limit >= LEAST_TOKENS:
            return self._allow_thought(limit)
        self._least = LEAST_TOKENS
        return True

    def retry(self, question: Question, reply: Reply, limit: int, asked: set[str]) -> int | None:
        """If the reply ended before its answer, the least limit of another try. Else None."""
        if reply.thought and not self.thinks:
            self._allow_thought(0)
        if not reply.truncated or (reply.logprobs and holds_label(reply.logprobs)):
            return None
        learnt = self.supported & wire.EFFORTS.keys() and not asked & wire.EFFORTS.keys()
        if reply.thought and learnt:
            return 1
        if self.max_tokens:
            return None
        if not reply.thought and question.labels and limit < TEXT_TOKENS:
            short = reply.logprobs is not None and is_lead_in(reply.text) and limit < LEAD_IN_TOKENS
            return LEAD_IN_TOKENS if short else TEXT_TOKENS
        # Without a parser on the server, a thought is only a long reply with no tag before it.
        rambles = question.labels and reply.usage.completion_tokens >= limit
        if reply.thought or not reply.text.strip() or rambles:
            return 1 if self._allow_thought(limit) else None
        return None

    def remember(self, reply: Reply, limit: int) -> None:
        """Keep the limit that reached a label, so that later calls take one request."""
        if reply.logprobs is None:
            self._for_label = max(self._for_label, min(limit, TEXT_TOKENS))
        elif holds_label(reply.logprobs):
            self._for_label = min(limit, LEAD_IN_TOKENS)

    def _allow_thought(self, spent: int) -> bool:
        """First ask for less reasoning, then give it more room. False if there is no more."""
        if not self.thinks:
            self.thinks = True
            self.supported |= wire.EFFORTS.keys() | _REGAINED
            return True
        room = next((tokens for tokens in THOUGHT_TOKENS if tokens > spent), None)
        self._for_thought = max(self._for_thought, room or 0)
        return room is not None

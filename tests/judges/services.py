"""Imitations of other servers and services, each as its source or documentation describes it."""

import json
import math
import time

from aiohttp import web

from tests.fake_server import FakeServer, error


def reply(text, finish="stop", *, model=None, usage=None, logprobs=None, **message):
    choice = {
        "message": {"content": text, **message},
        "finish_reason": finish,
        "logprobs": logprobs,
    }
    usage = {"prompt_tokens": 100, "completion_tokens": 1, **(usage or {})}
    return web.json_response({"model": model, "choices": [choice], "usage": usage})


def changed(response, **fields):
    return web.json_response(json.loads(response.body) | fields)


def label(server, call):
    return json.loads(server.answer(call).body)["choices"][0]["message"]["content"]


def limit_of(call):
    return call.body.get("max_completion_tokens") or call.body.get("max_tokens") or math.inf


class Thinker(FakeServer):
    """Its hidden thought counts against the limit. `efforts` maps each level to its tokens.

    `billed` has the completion tokens of every request that it worked on.
    """

    def __init__(self, model, efforts, *, gemini=False, **options):
        super().__init__(model, vllm=False, script=self.think, **options)
        self.accepted = self.accepted | {"reasoning_effort"}
        self.efforts, self.gemini, self.billed = efforts, gemini, []

    def think(self, call):
        body, limit = call.body, limit_of(call)
        if (effort := body.get("reasoning_effort")) not in self.efforts:
            return error(
                400,
                "Budget 0 is invalid. This model only works in thinking mode."
                if self.gemini
                else f"Unsupported value: 'reasoning_effort' does not support '{effort}'.",
            )
        thought = self.efforts[effort]
        if not self.gemini:
            if "max_tokens" in body:
                return error(400, "'max_tokens' is not supported. Use 'max_completion_tokens'.")
            for name in sorted({"temperature", "logprobs"} & set(body)) if thought else ():
                return error(400, f"Unsupported parameter: '{name}'.")
            if limit < 4:
                return error(
                    400,
                    "Could not finish the message because max_tokens or model output limit was "
                    "reached. Please try again with higher max_tokens.",
                )
        spent = min(thought, limit)
        written = int(limit > thought)
        self.billed.append(spent + written)
        if not (thought or self.gemini):
            return None
        if self.gemini:
            usage = {"completion_tokens": written, "total_tokens": 100 + spent + written}
        else:
            details = {"reasoning_tokens": spent}
            usage = {"completion_tokens": spent + written, "completion_tokens_details": details}
        return (
            reply(label(self, call), usage=usage) if written else reply("", "length", usage=usage)
        )


class Bucket:
    """A script that takes `rate` calls a second, and `burst` at once."""

    def __init__(self, rate, burst, refusal):
        self.rate, self.burst, self.refusal = rate, burst, refusal
        self.left, self.then, self.refused = burst, time.monotonic(), 0

    def wait(self, now):
        """0 if a call is taken now, else the seconds until one would be."""
        self.left, self.then = min(self.burst, self.left + (now - self.then) * self.rate), now
        if self.left < 1:
            self.refused += 1
            return (1 - self.left) / self.rate
        self.left -= 1
        return 0

    def __call__(self, call):
        return self.refusal() if self.wait(call.time) else None


def quota_error(message):
    body = {"error": {"message": message, "code": "insufficient_quota"}}
    return web.json_response(body, status=429)


def ollama(context, image_tokens=768, images=True):
    """It makes a message of each part, and drops the first ones until the rest fit."""

    def script(call):
        tokens = 0
        for part in reversed(call.body["messages"][0]["content"]):
            size = len(part["text"]) // 4 if "text" in part else image_tokens * images
            if tokens and tokens + size > context:
                break
            tokens += size
        usage = {"prompt_tokens": tokens, "completion_tokens": 1}
        return changed(server.answer(call), usage=usage)

    server = FakeServer("qwen2.5vl:7b", vllm=False, script=script)
    return server

"""A scriptable stand-in for a vLLM or other OpenAI-compatible server, on loopback.

It prefers the brighter of the last two images (or the longer of two texts), with a bias for the
first. Use it for faults and volume; `tests/judges/test_vllm.py` has the real thing.

    with FakeServer() as server:
        server.script = lambda call: error(500, "down") if call.number < 3 else None
        arena.run(folder, judge=server.url)

As a process it prints its URL, serves counts at /stats, and also accepts `serve MODEL --port N`:

    python -m tests.fake_server --delay 0.2 --slots 64
"""

import argparse
import asyncio
import base64
import contextlib
import hashlib
import inspect
import io
import json
import math
import random
import re
import socket
import threading
import time
import zlib
from dataclasses import dataclass

from aiohttp import web
from PIL import Image, ImageStat

STANDARD_FIELDS = {"model", "messages", "max_tokens", "temperature", "logprobs", "top_logprobs"}


@dataclass
class Call:
    """One chat request. `images` holds bytes, whether they were sent or named by uuid."""

    number: int
    body: dict
    headers: dict
    text: str
    images: list
    sent: int  # How many of the images came with their bytes.
    time: float


def error(status, message, **headers):
    headers = {name.replace("_", "-"): str(value) for name, value in headers.items()}
    body = {"error": {"message": message, "code": status}}
    return web.json_response(body, status=status, headers=headers)


def completion(text, top=None, finish="stop"):
    """`top` maps tokens to log-probabilities at the first position; a list does so for each."""
    logprobs = None if top is None else {"content": []}
    for step in [top] if isinstance(top, dict) else top or []:
        entries = [{"token": token, "logprob": value} for token, value in step.items()]
        best = max(entries, key=lambda entry: entry["logprob"])
        logprobs["content"].append({**best, "top_logprobs": entries})
    message = {"role": "assistant", "content": text}
    choice = {"index": 0, "message": message, "logprobs": logprobs, "finish_reason": finish}
    usage = {"prompt_tokens": 100, "completion_tokens": len(text.split()) or 1}
    return web.json_response({"object": "chat.completion", "choices": [choice], "usage": usage})


def token_id(text):
    return zlib.crc32(text.encode())


class FakeServer:
    """`script(call)`, which may be async, answers in the server's place unless it returns None.

    vllm=False has no /tokenize and refuses unknown fields. logprobs=False ignores that field.
    keep=False keeps no `calls`, for volume. `stop()` then `start()` is a restart on the same port.
    """

    def __init__(
        self,
        model="fake-vlm",
        *,
        vllm=True,
        logprobs=True,
        key=None,
        max_images=None,
        bias=0.5,
        slope=8.0,
        delay=0.0,
        slots=None,
        port=0,
        keep=True,
        script=None,
    ):
        self.model, self.vllm, self.logprobs, self.key = model, vllm, logprobs, key
        self.max_images, self.bias, self.slope, self.delay = max_images, bias, slope, delay
        self.slots, self.port, self.keep, self.script = slots, port, keep, script
        self.cards = None  # Replaces the list of models.
        self.root = "/v1"
        self.calls, self.paths = [], []
        self.accepted = STANDARD_FIELDS | {"max_completion_tokens"}
        self.signatures = set()  # Of every request, the lookups included.
        self.count = self.misses = self.bytes = self.in_flight = self.most_in_flight = 0
        self.held = {}
        self._spans = []
        self._brightness = {}
        self._loop = None

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}{self.root}"

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def start(self):
        self.held.clear()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._listen(), self._loop).result()
        return self

    def stop(self):
        """Dies as a killed server does: open connections are cut."""
        loop, self._loop = self._loop, None
        if loop is not None:
            asyncio.run_coroutine_threadsafe(self._die(), loop).result()
            loop.call_soon_threadsafe(loop.stop)
            self._thread.join()
            loop.close()

    async def _listen(self):
        app = web.Application(client_max_size=1 << 30, middlewares=[self._check_key])
        app.router.add_get(f"{self.root}/models", self._models)
        app.router.add_post(f"{self.root}/chat/completions", self._chat)
        app.router.add_get("/stats", self._stats)
        if self.vllm:
            app.router.add_post("/tokenize", self._tokenize)
        self._free = asyncio.Semaphore(self.slots) if self.slots else contextlib.nullcontext()
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.05)
        await self._runner.setup()
        listener = socket.create_server(("127.0.0.1", self.port))
        self.port = listener.getsockname()[1]
        self._site = web.SockSite(self._runner, listener, backlog=1024)
        await self._site.start()

    async def _die(self):
        await self._site.stop()
        for connection in self._runner.server.connections:
            if connection.transport:
                connection.transport.abort()
        await self._runner.cleanup()

    @web.middleware
    async def _check_key(self, request, handler):
        given = request.headers.get("Authorization", "")
        self.signatures.add(given)
        if self.keep:
            self.paths.append(request.path)
        if self.key and given != f"Bearer {self.key}":
            return error(401, f"Incorrect API key provided: {given} {request.query_string}")
        return await handler(request)

    async def _models(self, request):
        card = {"id": self.model, "root": self.model, "owned_by": "vllm" if self.vllm else "other"}
        return web.json_response({"object": "list", "data": self.cards or [card]})

    async def _tokenize(self, request):
        body = await request.json()
        if "prompt" in body:
            return web.json_response({"tokens": [token_id(body["prompt"])]})
        tokens = self.template(body["messages"][0]["content"])
        return web.json_response({"tokens": list(map(token_id, tokens)), "token_strs": tokens})

    def template(self, parts):
        """The tokens of a message: a word each, and 64 for an image."""
        return [t for part in parts for t in part.get("text", "<image> " * 64).split()]

    async def _stats(self, request):
        """`busy` is the share of slots in use from the first reply's start to the last's end."""
        stats = {"calls": self.count, "bytes": self.bytes, "misses": self.misses}
        if self._spans:
            seconds = max(end for _, end in self._spans) - min(start for start, _ in self._spans)
            used = sum(end - start for start, end in self._spans)
            stats |= {"seconds": seconds, "busy": used / seconds / self.slots}
        return web.json_response(stats)

    async def _chat(self, request):
        raw = await request.read()
        self.bytes += len(raw)
        body = json.loads(raw)
        names = [card["id"].removeprefix("models/") for card in self.cards or [{"id": self.model}]]
        if body["model"] not in names:
            return error(404, f"The model `{body['model']}` does not exist.")
        if not self.vllm and (unknown := set(body) - self.accepted):
            return error(400, f"Unrecognized request argument supplied: {min(unknown)}")
        parts = body["messages"][0]["content"]
        shown = [part for part in parts if part["type"] == "image_url"]
        if self.max_images is not None and len(shown) > self.max_images:
            return error(400, f"At most {self.max_images} image(s) may be provided in one prompt.")
        images = [self._image(part) for part in shown]
        if None in images:
            self.misses += 1
            return error(400, "Cache miss for image at index 0 but data is not provided.")
        text = "".join(part.get("text", "") for part in parts)
        sent = sum(part["image_url"] is not None for part in shown)
        call = Call(self.count, body, dict(request.headers), text, images, sent, time.monotonic())
        self.count += 1
        if self.keep:
            self.calls.append(call)
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            return await self._respond(call)
        finally:
            self.in_flight -= 1

    def _image(self, part):
        if part["image_url"] is None:
            return self.held.get(part["uuid"])
        data = base64.b64decode(part["image_url"]["url"].partition(",")[2])
        return self.held.setdefault(part["uuid"], data) if "uuid" in part else data

    async def _respond(self, call):
        scripted = self.script(call) if self.script else None
        scripted = await scripted if inspect.isawaitable(scripted) else scripted
        if scripted is not None:
            return scripted
        async with self._free:
            started = time.monotonic()
            await asyncio.sleep(self.delay)
            if self.slots:
                self._spans.append((started, time.monotonic()))
        return self.answer(call)

    def answer(self, call):
        """What the server says when no script steps in."""
        if not self._qualities(call):
            return completion("Hello.")
        pointwise = "Yes or No" in call.text
        labels = ("Yes", "No") if pointwise else ("A", "B")
        if pointwise:
            log_odds = self.slope * (self._qualities(call)[-1] - 0.5)
        else:
            *_, first, second = 0.5, *self._qualities(call)
            log_odds = self.slope * (first - second) + self.bias
        chance = 1 / (1 + math.exp(-log_odds))
        wins = random.random() < chance if call.body.get("temperature") else log_odds > 0
        label = labels[0] if wins else labels[1]
        if "better_response" in call.text:
            return completion(json.dumps({"better_response": label, "score": 5 if wins else 2}))
        if "Verdict: A" in call.text:
            return completion(f"A brighter one is easier to see.\nVerdict: {label}")
        if not (self.logprobs and call.body.get("logprobs")):
            return completion(label)
        top = {"The": math.log(0.1)}
        for name, share in zip(labels, (chance, 1 - chance), strict=True):
            top |= {f" {name}": math.log(0.6 * share), name: math.log(0.3 * share)}
        if ids := call.body.get("logprob_token_ids"):
            top = {token: value for token, value in top.items() if token_id(token) in ids}
        return completion(label, top, "length")

    def _qualities(self, call):
        if call.images:
            return [self._bright(image) for image in call.images[-2:]]
        texts = re.findall(r"^Response[ AB]*:\n(.*?)\nEnd of response", call.text, re.M | re.S)
        return [len(text) / (len(text) + 20) for text in texts]

    def _bright(self, data):
        key = hashlib.sha1(data).digest()
        if key not in self._brightness:
            image = Image.open(io.BytesIO(data))
            image.draft("L", (32, 32))
            self._brightness[key] = ImageStat.Stat(image.convert("L")).mean[0] / 255
        return self._brightness[key]


def main():
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("verb", nargs="?", choices=["serve"])
    parser.add_argument("model", nargs="?", default="fake-vlm")
    parser.add_argument("--port", type=int, default=0)
    parser.add_argument("--api-key", dest="key")
    parser.add_argument("--delay", type=float, default=0.0, help="Seconds that a reply takes.")
    parser.add_argument("--slots", type=int, help="Replies worked on at once.")
    options = vars(parser.parse_known_args()[0])
    del options["verb"]
    with FakeServer(keep=False, **options) as server:
        print(server.url, flush=True)
        threading.Event().wait()


if __name__ == "__main__":
    main()

"""The reward service: rewards and best-of-N over HTTP, for `jobs/best/client.py`."""

import asyncio
import json
import logging
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar, get_args

from aiohttp import web
from cachetools import LRUCache

from arena.core.content import Task
from arena.core.convert import sent_files
from arena.core.errors import ArenaError, InputError, first_line
from arena.core.hosts import is_loopback
from arena.core.options import options_of
from arena.core.tasks import wait_for
from arena.jobs.best.batches import read_batch
from arena.jobs.best.best import select
from arena.jobs.best.candidates import Entrants, read_entrants
from arena.jobs.best.client import PROTOCOL, TOKEN_VARIABLE, TrainerBatch
from arena.jobs.best.groups import Rewards, Rollout, reward_groups
from arena.jobs.best.joining import Joiner, Piece
from arena.jobs.best.options import GROUP_SIZE, BestOfOptions, RewardOptions, ServeOptions
from arena.jobs.best.parcels import unpack
from arena.jobs.best.weights import as_panel, weighed
from arena.judges.runner import Commons, Runner
from arena.storage.database import writing
from arena.viewer.access import is_token, listen, token_in, url_of, without_port

logger = logging.getLogger(__name__)

T = TypeVar("T")

_HEARTBEAT_SECONDS = 5
_REMEMBERED_ANSWERS = 1024
# The options that a caller may set. The judge and the database are the service's alone.
_OF_REWARDS = ("opponents", "soft", "on_failure", "references", "score", "value_range")
_OF_BEST = ("paths", "value_range")
_MALFORMED = (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError)


@dataclass
class _PendingAnswer:
    """A request at work, and how many connections wait for its answer."""

    answer: "asyncio.Task[dict[str, Any]]" = field(init=False)
    piece: Piece | None = None
    listeners: int = 0


class Service:
    """Listens at `url` from the moment that it is made; `serve` answers until `stop` or Ctrl-C."""

    def __init__(self, options: ServeOptions) -> None:
        self._options, self._token = as_panel(options), token_in(TOKEN_VARIABLE)
        # A fresh token would lock the trainer out after a restart.
        if not (self._token or is_loopback(options.host)):
            raise InputError(
                f"Other machines can reach {options.host}, so the service needs a token. Put a "
                f"long random one in {TOKEN_VARIABLE}, here and where the trainer runs."
            )
        self._commons = Commons()
        self._joiner = Joiner(self._judge)
        self._orders: dict[str, _PendingAnswer] = {}
        self._answers: LRUCache[str, dict[str, Any]] = LRUCache(_REMEMBERED_ANSWERS)
        self._tasks: set[asyncio.Task[Any]] = set()
        self._stopped = False
        wait_for(self._open_judge())
        self._socket = listen(options.host, options.port)
        self.url = url_of(options.host, self._socket)

    def serve(self) -> None:
        with self._socket, suppress(KeyboardInterrupt):
            wait_for(self._serve())

    def stop(self) -> None:
        self._stopped = True

    async def _open_judge(self) -> None:
        """So that a wrong setting is an error at the start, and not in the trainer."""
        options = self._options
        if options.db:
            with writing(options.db):
                pass
        async with Runner(options.judge, keep=True) as runner:
            await runner.judge()
            # The parts may depend on the kind of output, which only a request shows.
            errors = []
            for task in get_args(Task):
                with suppress(InputError):  # The judge does not take this kind.
                    referees = await runner.referees(task)
                    try:
                        weighed(referees, options.weights)
                        return
                    except InputError as error:
                        errors.append(error)
            if errors:
                raise errors[0]

    async def _serve(self) -> None:
        server = web.Server(self._handle, access_log=None, handler_cancellation=True)
        runner = web.ServerRunner(server, shutdown_timeout=0.1)
        await runner.setup()
        try:
            await web.SockSite(runner, self._socket).start()
            while not self._stopped:
                await asyncio.sleep(0.05)
        finally:
            # Callers are cut off with no answer, and so ask again once the service is back.
            await runner.cleanup()
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)

    def _start(self, work: Coroutine[Any, Any, T]) -> "asyncio.Task[T]":
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def _judge(
        self, rollouts: list[Rollout], options: RewardOptions, size: int | None
    ) -> "asyncio.Task[Rewards]":
        return self._start(reward_groups(rollouts, options, size, self._commons))

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        if refusal := self._refusal(request):
            status, message = refusal
            return web.json_response({"arena": PROTOCOL, "error": message}, status=status)
        if request.method == "GET":
            return web.json_response({"arena": PROTOCOL})
        name = request.path
        self._order(name, await _body(request))
        response = web.StreamResponse(headers={"Content-Type": "application/json"})
        answer = self._answers.get(name) or await self._listen(name, request, response)
        await response.prepare(request)
        await response.write_eof(json.dumps({"arena": PROTOCOL, **answer}).encode())
        return response

    def _refusal(self, request: web.BaseRequest) -> tuple[int, str] | None:
        """From the headers alone, so that nothing is read of a request that is refused."""
        headers, limit = request.headers, self._options.max_request
        if "Origin" in headers or "Sec-Fetch-Site" in headers:
            return 403, "The service answers no web page."
        if self._token:
            if not is_token(headers.get("Authorization", "").removeprefix("Bearer "), self._token):
                return 401, f"The service needs its token. Give the client its {TOKEN_VARIABLE}."
        elif not is_loopback(without_port(headers.get("Host", "").lower())):
            return 400, f"Call the service at {self.url}, or start it with {TOKEN_VARIABLE}."
        announced = request.query.get("bytes", "")[:20]
        size = max(request.content_length or 0, int(announced) if announced.isdecimal() else 0)
        if size > limit << 20:
            return 413, (
                f"The request has {size / 2**20:,.0f} MB, and the limit is {limit:,} MB. Send "
                "fewer samples a call, joined by group_size, or raise --max-request."
            )
        if request.query.get("protocol", str(PROTOCOL)) != str(PROTOCOL):
            return 400, "This client is of another version. Run `arena serve --write-client FILE`."
        if request.method == "GET" and request.path in ("/", "/ready"):
            return None
        if request.method != "PUT" or not request.path.startswith(("/rewards/", "/best/")):
            return 404, "Call the service through the file of `arena serve --write-client FILE`."
        if request.content_length is None or "Content-Encoding" in headers:
            return 411, "A request must state its length, and not be compressed."
        return None

    def _order(self, name: str, body: bytearray) -> None:
        """A second try has the name of the first, and waits for the same answer."""
        if name not in self._answers and name not in self._orders:
            order = self._orders[name] = _PendingAnswer()
            order.answer = self._start(self._answer(name, order, body))

    async def _listen(
        self, name: str, request: web.BaseRequest, response: web.StreamResponse
    ) -> dict[str, Any]:
        order = self._orders[name]
        order.listeners += 1
        try:
            while not (await asyncio.wait([order.answer], timeout=_HEARTBEAT_SECONDS))[0]:
                await response.prepare(request)
                await response.write(b" ")
            return order.answer.result()
        finally:
            order.listeners -= 1
            # A trainer that died must leave no samples for its successor's to be joined with.
            unpaid = name.startswith("/rewards/") and not (order.piece and order.piece.places)
            if unpaid and not order.listeners and order.answer.cancel():
                del self._orders[name]

    async def _answer(self, name: str, order: _PendingAnswer, body: bytearray) -> dict[str, Any]:
        try:
            if name.startswith("/best/"):
                answer = await self._best(await asyncio.to_thread(_read, self._read_best, body))
            else:
                order.piece = await asyncio.to_thread(_read, self._read_piece, body)
                del body
                answer = await self._joiner.answer(order.piece)
        except ArenaError as error:
            answer = {"error": str(error)}
        except Exception as error:
            logger.exception("A request failed.")
            answer = {"error": f"The service failed: {first_line(error)}"}
        self._answers[name] = answer
        self._orders.pop(name, None)
        return answer

    def _settings(self, declared: type, names: tuple[str, ...], given: Any) -> dict[str, Any]:
        own, known = self._options, options_of(declared)
        chosen = {name: known[name].read(name, given[name]) for name in names}
        return {**chosen, "judge": own.judge, "seed": own.seed, "db": own.db}

    def _read_piece(self, request: dict[str, Any]) -> Piece:
        settings = self._settings(RewardOptions, _OF_REWARDS, request["options"])
        options = RewardOptions(**settings, weights=self._options.weights)
        batch = TrainerBatch(**request["batch"])
        size = (
            GROUP_SIZE.read("group_size", batch.group_size) if options.kind == "pairwise" else None
        )
        rules = size, options.opponents, options.soft, options.on_failure
        piece = Piece(
            options,
            size,
            step=repr((request["run"], batch.step, rules)),
            turn=int(request["turn"]),
            rank=int(request["rank"]),
            processes=int(request["processes"]),
            timeout=float(request["timeout"]),
        )
        try:
            piece.rollouts = read_batch(batch, options)
        except InputError as error:
            piece.error = error  # The run's other processes get it too, and do not wait.
        return piece

    def _read_best(self, request: dict[str, Any]) -> tuple[BestOfOptions, Entrants]:
        settings = self._settings(BestOfOptions, _OF_BEST, request["options"])
        options = BestOfOptions(**settings, prompt=None, candidates=None)
        return options, read_entrants([request["prompt"]], [request["candidates"]], options)[0]

    async def _best(self, asked: tuple[BestOfOptions, Entrants]) -> dict[str, Any]:
        (options, entrants), own = asked, self._options
        if not own.weights:
            [made] = await select([entrants], options, self._commons)
            return {"index": made.index, "notes": made.notes}
        rules = RewardOptions(
            judge=own.judge, seed=own.seed, db=own.db, weights=own.weights, on_failure="raise"
        )
        rollouts = [Rollout(entrants.prompt, output) for output in entrants.outputs]
        filled = (await reward_groups(rollouts, rules, None, self._commons)).filled
        return {"index": filled.index(max(filled)), "notes": []}


def _read(read: Callable[[dict[str, Any]], T], body: bytearray) -> T:
    """In a thread of its own, where the files that were sent stand in for the disk."""
    try:
        request = unpack(memoryview(body))
        sent_files.set(request["files"])
        return read(request)
    except ArenaError:
        raise
    except _MALFORMED as error:
        raise InputError(f"The request cannot be read: {first_line(error)}") from None


async def _body(request: web.BaseRequest) -> bytearray:
    body = bytearray()
    async for chunk in request.content.iter_any():
        body += chunk
    return body

"""Chats that hand questions to a LocalModel. Making one imports no torch and loads nothing."""

import asyncio
import queue
import re
import threading
import weakref
from collections.abc import Mapping
from concurrent.futures import Future
from pathlib import Path
from typing import Any, NamedTuple

from arena.core.errors import InputError, JudgeError
from arena.core.hashing import digest_json
from arena.judges.backends.actors import ActorPool
from arena.judges.backends.local.model import LocalModel
from arena.judges.vlm.chat import Chat, Question, Reply

_DEVICE = re.compile(r"auto|cpu|mps|cuda(:\d+)?")
_MODEL_FILES = frozenset({".safetensors", ".bin", ".json", ".jinja"})
_STOP_SECONDS = 1.5


def local_chat(model: str, *, device: str | None = None, ray: str | None = None) -> Chat:
    """A chat with `model`, a Hugging Face name or a folder. `ray` is a cluster's address."""
    if not model.strip():
        raise InputError("local: needs a model. Write local:OWNER/NAME or local:FOLDER.")
    if device is not None and not _DEVICE.fullmatch(device):
        raise InputError(f"--device is {device!r}. Use cpu, cuda, cuda:N, mps or auto.")
    if model.startswith("~"):
        model = str(Path(model).expanduser())
    return ThreadChat(model, device) if ray is None else RayChat(model, device, ray)


class _Job(NamedTuple):
    question: Question
    reply: Future[Reply]
    dropped: threading.Event


class ThreadChat:
    """Runs the model in one thread of its own, so that the event loop stays free."""

    concurrency = 2  # One question being answered, and one being prepared.

    def __init__(self, model: str, device: str | None) -> None:
        self.model = model
        self.settings = _settings(model)
        self._device = device
        self._lock = threading.Lock()
        self._worker: _Worker | None = None

    async def ask(self, question: Question) -> Reply:
        job = _Job(question, Future(), threading.Event())
        with self._lock:
            if self._worker is None:
                self._worker = _Worker(LocalModel(self.model, self._device))
                # A judge that is dropped unclosed must not keep its weights for good.
                weakref.finalize(self, self._worker.stop)
            self._worker.jobs.put(job)
        try:
            return await asyncio.wrap_future(job.reply)
        finally:
            job.dropped.set()

    def close(self) -> None:
        with self._lock:
            worker, self._worker = self._worker, None
        if worker is not None:
            worker.stop()


class _Worker:
    """A daemon thread: unlike an executor's, it lets Ctrl-C end the program during a download."""

    def __init__(self, model: LocalModel) -> None:
        self.jobs: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._serve, args=(model,), daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopped.set()
        self.jobs.put(None)
        if threading.current_thread() is not self._thread:
            self._thread.join(_STOP_SECONDS)

    def _serve(self, model: LocalModel) -> None:
        while job := self.jobs.get():
            if job.reply.set_running_or_notify_cancel():
                self._answer(model, job)
        model.close()

    def _answer(self, model: LocalModel, job: _Job) -> None:
        def unwanted() -> bool:
            return job.dropped.is_set() or self._stopped.is_set()

        try:
            if self._stopped.is_set():
                raise JudgeError("The judge was closed before it answered.")
            job.reply.set_result(model.answer(job.question, unwanted))
        except Exception as error:  # noqa: BLE001 - raised again where the reply is awaited
            job.reply.set_exception(error)


class RayChat:
    """Runs a copy of the model on each GPU of a cluster, or on each node if it has no GPU."""

    concurrency = 512  # A prompt keeps to one actor, so it takes many prompts to keep all busy.

    def __init__(self, model: str, device: str | None, address: str) -> None:
        self.model = model
        self.settings = _settings(model)
        # An actor has a working directory of its own.
        name = str(Path(model).resolve()) if Path(model).is_dir() else model
        self._pool = ActorPool(address, LocalModel, (name, device), gpus=device != "cpu")

    async def ask(self, question: Question) -> Reply:
        reply: Reply = await self._pool.call("answer", question, affinity=question.affinity)
        return reply

    def close(self) -> None:
        self._pool.close()


def _settings(model: str) -> Mapping[str, Any]:
    settings: dict[str, Any] = {"backend": "transformers", "model": model}
    if Path(model).is_dir():
        # Training writes new weights to the same folder, and hashing them would take minutes.
        files = [f for f in Path(model).iterdir() if f.suffix in _MODEL_FILES and f.is_file()]
        stamps = {file.name: (file.stat().st_size, file.stat().st_mtime_ns) for file in files}
        settings["files"] = digest_json(stamps)
    return settings

"""The client of `arena serve`: one file for Python 3.9 and later, with only the standard library.

    from arena_client import Reward

    reward = Reward("http://127.0.0.1:8322")
    rewards, metrics = reward(images, prompts, metadata)     # flow_grpo, DanceGRPO, Pref-GRPO
    rewards = reward(prompts, completions, **columns)        # TRL
    rewards = reward(solution_strs=..., extra_infos=...)     # verl
    index = reward.best(prompt, candidates)

`arena serve --write-client FILE.py` writes it. Write it again when you upgrade arena.
"""

from __future__ import annotations

import asyncio
import http.client
import io
import itertools
import json
import logging
import os
import re
import socket
import statistics
import sys
import time
import uuid
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import closing
from typing import Any, NamedTuple
from urllib.parse import urlsplit

logger = logging.getLogger(__name__)

PROTOCOL = 1
TOKEN_VARIABLE = "ARENA_SERVE_TOKEN"
FORMS = "Call it as reward(prompts, completions) or as reward(images, prompts, metadata)."

_FILE = re.compile(
    r"(?i).{1,4096}\.(png|jpe?g|jfif|webp|avif|bmp|tiff?|gif|mp4|m4v|mov|webm|mkv|txt|md)"
)
_SILENCE_SECONDS = 60  # A service at work sends a space every few seconds.
_MOST_SENDS = 10  # A request that brings the service down must not do so for ever.
_turns: dict[str, Iterator[int]] = defaultdict(itertools.count)


class RewardError(RuntimeError):
    """There is no reward to give. The message says why."""


class Metrics(dict):  # type: ignore[type-arg]
    """Numbers for a logger. `parts` has each weighted part's rewards, by its name."""

    parts: dict[str, list[float]]


class TrainerBatch(NamedTuple):
    """A trainer's call in one shape. `form` is "images", "trl" or "verl"."""

    form: str
    prompts: Any
    samples: Any
    columns: dict[str, Any]
    sources: Any = None
    group_size: int | None = None
    step: Any = None

    @property
    def is_untold(self) -> bool:
        """Whether nothing says that its groups are whole."""
        return self.form == "images" and not self.group_size and self.step is None


class CallingForms:
    """How trainers call a reward. `Reward` and `arena.PairwiseReward` both build on this."""

    _error: Any = RewardError
    # flow_grpo takes each of its `score_functions` for a factory: it reads the names of the
    # arguments here, and calls it with none.
    __code__ = (lambda: None).__code__

    @property
    def kind(self) -> str:
        raise NotImplementedError

    @property
    def __name__(self) -> str:
        """What a trainer logs it under."""
        return self.kind

    def __call__(self, *args: Any, **named: Any) -> Any:
        if not args and not named:
            return self
        if "solution_strs" in named or "solution_str" in named:
            return self._for_verl(**named)
        if len(args) > 2 or ("metadata" in named and "completions" not in named and _images(args)):
            return self._for_images(*args, **named)
        return self._for_trl(*args, **named)

    async def call_async(self, *args: Any, **named: Any) -> Any:
        """The same call, to await."""
        return await asyncio.to_thread(self, *args, **named)

    def _size(self) -> int | None:
        raise NotImplementedError

    def _answer(self, batch: TrainerBatch) -> dict[str, Any]:
        raise NotImplementedError

    def _for_images(
        self, images: Any, prompts: Any, metadata: Any, ref_images: Any = None, **named: Any
    ) -> tuple[Any, Metrics]:
        if isinstance(images, str) or not all(isinstance(prompt, str) for prompt in prompts):
            raise self._error(
                f"With three arguments, the second must hold the prompts' text. {FORMS}"
            )
        step, size = named.pop("step", None), named.pop("group_size", self._size())
        # A dict holds columns already, as a DataLoader collates them.
        columns = dict(metadata) if isinstance(metadata, Mapping) else _columns(metadata)
        batch = TrainerBatch("images", prompts, images, columns | named, ref_images, size, step)
        answer = self._ask(batch)
        # With `only_strict`, the caller is flow_grpo's training script and not its `multi_score`.
        rewards = self._details(answer) if "only_strict" in named else answer["filled"]
        return rewards, answer["metrics"]

    def _details(self, answer: dict[str, Any]) -> dict[str, list[float]]:
        return {"avg": answer["filled"], **answer["parts"]}

    def _for_trl(self, prompts: Any, completions: Any, **columns: Any) -> Any:
        state, log_metric = columns.pop("trainer_state", None), columns.pop("log_metric", None)
        columns.pop("completion_ids", None)
        size, trainer = self._size(), getattr(log_metric, "__self__", None)
        if trainer is not None and hasattr(trainer, "num_generations_eval"):
            training = trainer.model.training
            size = trainer.num_generations if training else trainer.num_generations_eval
        elif size and state is not None and place()[1] == 1:
            # One process holds whole groups, so another size is that of TRL's evaluation.
            counts = Counter(map(repr, prompts)).values()
            size = None if any(count % size for count in counts) else size
        step = getattr(state, "global_step", None)
        answer = self._ask(TrainerBatch("trl", prompts, completions, columns, None, size, step))
        if log_metric:
            for name, value in answer["metrics"].items():
                log_metric(name, value)
        return answer["values"]

    def _for_verl(self, **named: Any) -> Any:
        """Its `batch` manager names lists in the plural. The others give one sample a call."""
        if "solution_str" in named:
            if self.kind == "pairwise" and not self._size():
                raise self._error(
                    "A win rate needs a group, and verl gave one sample. Set "
                    "reward_model.reward_manager=batch, or use references or score."
                )
            return self._for_verl(**{f"{name}s": [value] for name, value in named.items()})[0]
        columns = _columns(named.get("extra_infos"))
        prompts = columns.pop("prompt", None) or columns.get("question")
        if not prompts or any(prompt is None for prompt in prompts):
            raise self._error(
                "verl shows a reward no prompt. Put it in each row's extra_info, as 'prompt' or "
                "'question'."
            )
        for name in ("ground_truth", "data_source"):
            columns[name] = list(named.get(f"{name}s", ()))
        samples = named["solution_strs"]
        answer = self._ask(TrainerBatch("verl", prompts, samples, columns, None, self._size()))
        if not answer["parts"]:
            return answer["filled"]
        return [
            {"score": score, **{name: part[row] for name, part in answer["parts"].items()}}
            for row, score in enumerate(answer["filled"])
        ]

    def _ask(self, batch: TrainerBatch) -> dict[str, Any]:
        answer = self._answer(batch)
        for note in answer["notes"]:
            logger.warning(note)
        metrics = Metrics(answer["metrics"])
        metrics.parts = answer["parts"]
        for name, rewards in metrics.parts.items():
            metrics[f"{self.kind}/{name}/mean"] = statistics.fmean(rewards)
            metrics[f"{self.kind}/{name}/std"] = statistics.pstdev(rewards)
        return {**answer, "metrics": metrics}


class Reward(CallingForms):
    """Each sample's win rate within its group, from 0 to 1, by the judge of `arena serve`.

    group_size: joins a group that is split over calls or processes. Each call waits for the rest.
    run: the training run's name. Only calls of one run are joined. By default, the launcher's.
    processes: how many call in step with each other. By default, those of torch.distributed.
    timeout: the seconds to wait for the rest of a group, or for a service that is away.
    token: by default, the variable ARENA_SERVE_TOKEN.
    The other options are those of `arena.PairwiseReward`.
    """

    def __init__(
        self,
        url: str,
        *,
        group_size: int | None = None,
        run: str | None = None,
        processes: int | None = None,
        timeout: float = 300,
        token: str | None = None,
        opponents: int = 8,
        soft: bool = True,
        on_failure: str = "skip",
        references: Mapping[str, Any] | str | None = None,
        score: bool = False,
        value_range: tuple[float, float] | None = None,
    ) -> None:
        self._address = urlsplit(url)
        if self._address.scheme not in ("http", "https") or not self._address.hostname:
            raise RewardError(f"{url!r} is no address. Give the one that `arena serve` printed.")
        self._token = token or os.environ.get(TOKEN_VARIABLE, "")
        if not re.fullmatch("[!-~]*", self._token):
            raise RewardError("The token may hold only ASCII letters, digits and punctuation.")
        self.url, self.group_size, self.timeout = url, group_size, timeout
        self._run, self._processes, self._references = run, processes, references
        self._options = {
            "opponents": opponents,
            "soft": soft,
            "on_failure": on_failure,
            "score": score,
            "value_range": value_range,
        }
        self.metrics: dict[str, float] = {}  # Of the latest call, for trainers that take none.
        self._before: list[str] = []
        self._advised = False

    @property
    def kind(self) -> str:
        if self._options["score"]:
            return "score"
        return "pairwise" if self._references is None else "reference"

    def best(self, prompt: Any, candidates: Any, *, paths: bool | None = None) -> int:
        """The index of the best candidate. For a model's answers, give `paths=False`."""
        parcel = _Parcel(self._options["value_range"])
        request = {
            "prompt": parcel.pack(prompt),
            "candidates": parcel.pack(candidates, files=paths is not False, shown=True),
            "options": parcel.pack({**self._options, "paths": paths}),
        }
        answer = self._send("best", parcel.body(request))
        for note in answer["notes"]:
            logger.warning(note)
        return int(answer["index"])

    def _size(self) -> int | None:
        return self.group_size

    def _ask(self, batch: TrainerBatch) -> dict[str, Any]:
        answer = super()._ask(batch)
        self.metrics = answer["metrics"]
        return answer

    def _details(self, answer: dict[str, Any]) -> dict[str, list[float]]:
        """flow_grpo drops a reward's metrics, but logs the mean of each list here."""
        count = len(answer["filled"])
        spread = {name: [value] * count for name, value in answer["metrics"].items()}
        return {**super()._details(answer), **spread}

    def _check_uncut(self, prompts: list[str]) -> None:
        """A call that starts with the last one's last prompt may hold the rest of its group."""
        before, self._before = self._before, prompts
        if not before or before[-1:] != prompts[:1] or place()[1] > 1:
            return
        advice = (
            f"Two calls in a row hold the prompt {prompts[0]!r}, and the pieces of a group cannot "
            "be ranked apart. Give the size of a group, or pass step=N with each call."
        )
        if before != prompts and len(set(Counter(prompts).values())) > 1:
            raise RewardError(advice)
        if not self._advised:
            self._advised = True
            logger.warning("Each call is taken for a step of its own. %s", advice)

    def _answer(self, batch: TrainerBatch) -> dict[str, Any]:
        if self.kind == "pairwise" and batch.is_untold and batch.sources is None:
            self._check_uncut(list(batch.prompts))
        rank, processes = place()
        processes = self._processes or processes
        if self.kind != "pairwise" or batch.form == "verl":  # verl calls from its driver alone.
            processes = 1
        turn = next(_turns[f"{self.url} {self._options}"]) if processes > 1 else 0
        references = self._references
        if isinstance(references, Mapping) and all(isinstance(p, str) for p in batch.prompts):
            references = {p: references[p] for p in batch.prompts if p in references}
        parcel = _Parcel(self._options["value_range"])
        fields = {name: parcel.pack(v) for name, v in batch._asdict().items() if name != "samples"}
        # A policy's words are never a path, whatever they look like.
        fields["samples"] = parcel.pack(batch.samples, files=batch.form == "images", shown=True)
        request = {
            "batch": {"dict": fields},
            "options": parcel.pack({**self._options, "references": references}),
            "run": _launch() if self._run is None else str(self._run),
            "turn": turn,
            "rank": rank,
            "processes": processes,
            "timeout": self.timeout,
        }
        return self._send("rewards", parcel.body(request))

    def _send(self, route: str, body: list[bytes]) -> dict[str, Any]:
        """Every try has the same id, by which the service judges it once."""
        path, size = f"{route}/{uuid.uuid4().hex}", sum(map(len, body))
        sends, away_since = 0, None
        while True:
            try:
                # A refusal in the middle of an upload would look like a broken connection.
                self._exchange("GET", f"ready?protocol={PROTOCOL}&bytes={size}", [])
                sends, away_since = sends + 1, None
                return self._exchange("PUT", path, body)
            except (OSError, http.client.HTTPException) as error:
                if away_since is None:
                    away_since = time.monotonic()
                    logger.warning("Waiting for `arena serve` at %s (%r).", self.url, error)
                waited = time.monotonic() - away_since
                if waited >= self.timeout or sends >= _MOST_SENDS:
                    raise RewardError(
                        f"`arena serve` gives no answer at {self.url} ({error!r}). Start it there, "
                        f"or give a longer timeout than {self.timeout:g} seconds."
                    ) from None
                time.sleep(min(0.1 + waited / 2, 2))

    def _exchange(self, method: str, path: str, body: list[bytes]) -> dict[str, Any]:
        address = self._address
        secure = address.scheme == "https"
        connect = http.client.HTTPSConnection if secure else http.client.HTTPConnection
        headers = {"Content-Length": str(sum(map(len, body)))}
        if self._token:
            headers["Authorization"] = f"Bearer {self._token}"
        with closing(connect(address.netloc, timeout=_SILENCE_SECONDS)) as connection:
            connection.request(method, f"{address.path.rstrip('/')}/{path}", body, headers)
            response = connection.getresponse()
            text = response.read()
        try:
            answer: dict[str, Any] = json.loads(text)
        except ValueError:
            if response.status in (502, 503, 504) or (method == "PUT" and response.status == 200):
                raise ConnectionError(f"HTTP {response.status} with no answer") from None
            answer = {}
        if not isinstance(answer, dict) or "arena" not in answer:
            raise RewardError(f"{self.url} is not `arena serve`: it says HTTP {response.status}.")
        if "error" in answer:
            raise RewardError(answer["error"])
        return answer


def place() -> tuple[int, int]:
    """This process's rank in its training run, and the number of processes."""
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return int(os.environ.get("RANK") or 0), int(os.environ.get("WORLD_SIZE") or 1)


def _launch() -> str:
    """Where the run's processes meet. No two runs can have that at one time."""
    host = os.environ.get("MASTER_ADDR", "")
    if host in ("localhost", "127.0.0.1", "::1"):
        host = socket.gethostname()
    return f"{host}:{os.environ.get('MASTER_PORT', '')}:{os.environ.get('SLURM_JOB_ID', '')}"


def _images(args: tuple[Any, ...]) -> bool:
    """Whether a call with `metadata` by name gives images first. TRL may have such a column."""
    if len(args) < 2:
        return True
    texts = [each for each in args[0] if isinstance(each, str)]
    return all(map(_FILE.fullmatch, texts)) and all(isinstance(each, str) for each in args[1])


def _columns(rows: Any) -> dict[str, Any]:
    each = [row if isinstance(row, Mapping) else {} for row in (() if rows is None else rows)]
    names = dict.fromkeys(name for row in each for name in row)
    return {name: [row.get(name) for row in each] for name in names}


class _Parcel:
    """A request: the length of a JSON head, the head, and the bytes that it refers to by number.

    Whatever JSON lacks is an object with one key, its tag. Files travel under the caller's names.
    """

    def __init__(self, value_range: Any) -> None:
        self._range = value_range or (0, 1)
        self._blobs: dict[bytes, int] = {}
        self._files: dict[str, int] = {}

    def body(self, request: dict[str, Any]) -> list[bytes]:
        sizes = [len(blob) for blob in self._blobs]
        head = json.dumps({**request, "files": self._files, "sizes": sizes}).encode()
        return [len(head).to_bytes(8, "big") + head, *self._blobs]

    def pack(self, value: Any, files: bool = True, shown: bool = False) -> Any:
        """With `files`, text may name a file. With `shown`, every array is a picture."""
        if isinstance(value, os.PathLike):
            return {"path": self._attach(os.fspath(value))}
        if isinstance(value, str):
            return self._attach(value) if files and _FILE.fullmatch(value) else value
        if value is None or isinstance(value, (int, float)):
            return value
        if isinstance(value, (bytes, bytearray, memoryview)):
            return {"bytes": self._blob(bytes(value))}
        if isinstance(value, Mapping):
            return {"dict": {str(k): self.pack(v, files, shown) for k, v in value.items()}}
        if isinstance(value, (list, tuple)):
            items = [self.pack(item, files, shown) for item in value]
            return items if isinstance(value, list) else {"tuple": items}
        if hasattr(value, "getbands"):
            return self._image(value)
        if hasattr(value, "shape") and hasattr(value, "__array__"):
            return self._array(value, files, shown)
        return None  # A trainer's own object, which no judge reads.

    def _blob(self, data: bytes) -> int:
        return self._blobs.setdefault(data, len(self._blobs))

    def _attach(self, name: str) -> str:
        path = os.path.expanduser(name)
        if name not in self._files and os.path.isfile(path):
            with open(path, "rb") as file:
                self._files[name] = self._blob(file.read())
        return name

    def _image(self, image: Any) -> Any:
        if getattr(image, "is_animated", False) and image.format not in ("MPO", "TIFF"):
            buffer = io.BytesIO()
            image.save(buffer, "PNG", save_all=True)
            return {"bytes": self._blob(buffer.getvalue())}
        image.load()
        info = {name: image.info[name] for name in ("icc_profile", "exif") if name in image.info}
        if image.mode in ("P", "PA") or "transparency" in image.info:
            image = image.convert("RGBA")
        return {"image": [image.mode, image.size, self._blob(image.tobytes()), self.pack(info)]}

    def _array(self, value: Any, files: bool, shown: bool) -> Any:
        if hasattr(value, "detach"):
            value = value.detach().cpu()
            value = value.float() if value.is_floating_point() else value  # NumPy has no bfloat16.
        array = value.__array__()
        if array.dtype.kind not in "buif" or not array.ndim:
            return self.pack(array.tolist(), files, shown)
        if shown and array.dtype.kind == "f" and array.size:
            black, white = map(float, self._range)
            # Levels are a quarter of the size. Whatever is in doubt is left to the service's rule.
            if black <= array.min() and array.max() <= white < 255:
                scaled = (array.astype("float32") - black) * (255 / (white - black))
                array = scaled.round().astype("uint8")
        return {"array": [array.dtype.str, array.shape, self._blob(array.tobytes())]}

"""An image-text dual encoder, such as CLIP or SigLIP. Each image and text is encoded once."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray
from PIL import Image

from arena.core.errors import ArenaError, JudgeError, MediaError, VerdictError
from arena.core.findings import Finding
from arena.core.hashing import digest_bytes, digest_json
from arena.core.images import load_image
from arena.core.media import Media
from arena.judges.backends.actors import ThreadActor, actors_for, portable
from arena.judges.backends.local import weights
from arena.judges.panel import all_or_gravest
from arena.judges.spec import JudgeSpec
from arena.storage.artifacts import artifact_keys, load_artifacts, save_artifacts

Vector = NDArray[np.float32]

# On a CPU a larger batch no longer fits the caches, and is slower.
_CPU_BATCH, _GPU_BATCH = 4, 32
_MOST_UNSAVED = 128
_MEMORY_BYTES = 128 << 20
_MAX_SIDE = 2048  # No encoder reads more, and a processor makes several copies of what it is given.
_DEFAULT_SCALE = 100.0  # CLIP's, for a model that has none.


class EncodedText(NamedTuple):
    """`scale` turns a cosine into the model's own logit. `cut` is set if the text did not fit."""

    embedding: Vector
    scale: float
    cut: bool


class Encoder:
    """Embeddings from memory, else from the database, else from the model, which loads only then.

    An image's vector is its embedding, of length 1. For each of the vision tower's `layers`, the
    standard deviation of each channel over the patches follows. With `probes`, a matrix, each patch
    of the last of those layers follows too, standardised and multiplied by it.
    """

    def __init__(
        self, model: str, spec: JudgeSpec, layers: Sequence[int] = (), probes: Vector | None = None
    ) -> None:
        weights.check_device(spec.device)
        self.model = weights.model_name(model, "clip")
        self.settings = {**weights.identity(self.model), "layers": list(layers)}
        if probes is not None:
            self.settings["probes"] = digest_bytes(probes.tobytes())
        self.concurrency = 2 * _GPU_BATCH if spec.ray is None else 512
        self.checkpoint, self._db = weights.Checkpoint(self.model), spec.db
        self._maker = partial(_maker, self.settings, self.checkpoint)
        self._remote = spec.ray is not None
        recipe = self.checkpoint, spec.device, tuple(layers), probes
        self._actors = actors_for(EncoderModel, recipe, spec.ray, gpus=spec.device != "cpu")
        self._store = ThreadActor(_Store, (spec.db, self._maker))
        self._memory: LRUCache[str, Vector] = LRUCache(_MEMORY_BYTES, lambda kept: kept.nbytes)
        self._lock = threading.Lock()
        self._pending: dict[tuple[object, str], asyncio.Task[Vector]] = {}
        self._encoding = 0
        self._unsaved: dict[str, Vector] = {}
        self._cut: set[str] = set()

    async def encode(self, text: str, images: Sequence[Media]) -> tuple[EncodedText, list[Vector]]:
        """Asked for together, so that each can join a batch."""
        work: list[Awaitable[Any]] = [self.text(text), *map(self.image, images)]
        encoded, *vectors = await all_or_gravest(work)
        return encoded, vectors

    async def image(self, media: Media) -> Vector:
        async def encode() -> Any:
            sent = await asyncio.to_thread(portable, media) if self._remote else media
            return await self._actors.call("images", sent)

        return await self._once(media.digest, encode)

    async def picture(self, key: str, make: Callable[[], Image.Image]) -> Vector:
        """Of a frame or a crop. `key` names its pixels, and `make` runs only if it is unknown."""

        async def encode() -> Any:
            return await self._actors.call("images", await asyncio.to_thread(make))

        return await self._once(key, encode)

    async def text(self, text: str) -> EncodedText:
        found = _unpacked(await self._once(_key(text), lambda: self._actors.call("texts", text)))
        if found.cut:
            self._cut.add(_key(text))
        return found

    def operations(self, pictures: int) -> float:
        """For one output, with its share of a prompt that a few outputs have in common."""
        return self.checkpoint.operations(pictures, tokens=20)

    def findings(self, texts: Iterable[str]) -> tuple[Finding, ...]:
        """How many of these texts were cut, in this run or an earlier one. Blocking."""
        keys = set(map(_key, texts))
        cut = self._cut & keys
        if self._db:
            # Embeddings of an unknown revision are not used, but they show what was cut.
            for maker in {self._maker(), _maker(self.settings, None)}:
                stored = load_artifacts(self._db, maker, keys)
                cut |= {key for key, value in stored.items() if _unpacked(_vector(value)).cut}
        if not cut:
            return ()
        message = (
            f"{len(cut):,} of {len(keys):,} prompts are longer than {self.model} reads, so they "
            "were cut and their ends were not judged."
        )
        return (Finding("cut_prompts", None, len(cut), message, 2 * len(cut) > len(keys)),)

    def close(self) -> None:
        self._actors.close()
        self._store.close()
        unsaved, self._unsaved = self._unsaved, {}
        if self._db and unsaved:  # The work was interrupted.
            _Store(self._db, self._maker).save([unsaved])

    async def _once(self, key: str, encode: Callable[[], Awaitable[Any]]) -> Vector:
        with self._lock:
            if (known := self._memory.get(key)) is not None:
                return known
        waiting = asyncio.get_running_loop(), key
        if waiting not in self._pending:
            self._pending[waiting] = asyncio.create_task(self._fetch(key, encode))
            self._pending[waiting].add_done_callback(lambda _: self._pending.pop(waiting))
        return await self._pending[waiting]

    async def _fetch(self, key: str, encode: Callable[[], Awaitable[Any]]) -> Vector:
        vector: Vector | None = await self._store.call("load", key) if self._db else None
        if vector is None:
            self._encoding += 1
            try:
                vector = await encode()
            finally:
                self._encoding -= 1
            if self._db:
                self._unsaved[key] = vector
        # A write costs as much as encoding an image does, so it waits for more while more come.
        if self._unsaved and (len(self._unsaved) >= _MOST_UNSAVED or not self._encoding):
            unsaved, self._unsaved = self._unsaved, {}
            await self._store.call("save", unsaved)
        with self._lock:
            self._memory[key] = vector
        return vector


def _maker(settings: dict[str, Any], checkpoint: weights.Checkpoint | None) -> str:
    """What embeddings are stored under. Blocking."""
    return digest_json({"encoder": settings | (checkpoint.facts() if checkpoint else {})})


def _key(text: str) -> str:
    return digest_json(["text", text])


def _vector(value: bytes) -> Vector:
    return np.frombuffer(value, "<f4")


def _unpacked(vector: Vector) -> EncodedText:
    return EncodedText(vector[:-2], float(vector[-2]), bool(vector[-1]))


class _Store:
    """An actor, so that the look-ups that wait together share one visit to the database."""

    batch = 1024

    def __init__(self, db: Path, maker: Callable[[], str]) -> None:
        self._db, self._maker = db, maker()
        self._stored = artifact_keys(db, self._maker)

    def load(self, keys: list[str]) -> list[Vector | None]:
        wanted = self._stored.intersection(keys)
        found = load_artifacts(self._db, self._maker, wanted) if wanted else {}
        return [_vector(found[key]) if key in found else None for key in keys]

    def save(self, batch: list[dict[str, Vector]]) -> list[None]:
        values = {k: v.astype("<f4").tobytes() for vectors in batch for k, v in vectors.items()}
        save_artifacts(self._db, self._maker, values)
        self._stored.update(values)
        return [None] * len(batch)


class EncoderModel:
    """The loaded model. Blocking. It computes in float32 on every device, so that all agree."""

    def __init__(
        self,
        checkpoint: weights.Checkpoint,
        device: str | None,
        layers: Sequence[int],
        probes: Vector | None,
    ) -> None:
        name, options = checkpoint.name, checkpoint.options()
        self._name, self._layers, self._probes = name, layers, probes
        with weights.loading(name, device, "an image-text dual encoder") as (transformers, device):
            config = transformers.AutoConfig.from_pretrained(name, **options)
            kind = transformers.MODEL_MAPPING.get(type(config), None)
            if not all(hasattr(kind, f"get_{side}_features") for side in ("image", "text")):
                raise JudgeError(
                    f"{name} is a {config.model_type} model, not an image-text dual encoder such "
                    "as CLIP, SigLIP or PickScore. For a vision-language model, use local:MODEL."
                )
            self._processor = transformers.AutoProcessor.from_pretrained(name, **options)
            self._model = weights.pretrained(transformers.AutoModel, checkpoint, device, "float32")
            self._length = min(
                config.text_config.max_position_embeddings,
                self._processor.tokenizer.model_max_length,
            )
        # SigLIP was trained on lower-case text of full length, and is far worse without either.
        self._siglip = config.model_type.startswith("siglip")
        scale = getattr(self._model, "logit_scale", None)
        self._scale = _DEFAULT_SCALE if scale is None else float(scale.detach().exp())
        self.batch = _CPU_BATCH if device == "cpu" else _GPU_BATCH
        self._decoders = ThreadPoolExecutor(4)

    def images(self, batch: list[Media | Image.Image]) -> list[Vector | ArenaError]:
        """A damaged image fails alone."""
        import torch

        prepared = list(self._decoders.map(self._pixels, batch))
        good = [each for each in prepared if not isinstance(each, MediaError)]
        if not good:
            return prepared
        inputs = {key: torch.cat([each[key] for each in good]) for key in good[0]}
        hidden = {"output_hidden_states": True} if self._layers else {}
        rows = iter(self._encoded(self._model.get_image_features, inputs, self._layers, **hidden))
        return [each if isinstance(each, MediaError) else next(rows) for each in prepared]

    def texts(self, batch: list[str]) -> list[Vector | ArenaError]:
        """Each text's embedding, followed by the other fields of `EncodedText`."""
        tokenizer = self._processor.tokenizer
        batch = [text.encode(errors="replace").decode() for text in batch]
        batch = [text.lower() for text in batch] if self._siglip else batch
        # Read as a special token, "<|endoftext|>" in a prompt would hide the words after it.
        options = {"truncation": True, "split_special_tokens": True}
        longer = tokenizer(batch, max_length=self._length + 1, **options)["input_ids"]
        padding = "max_length" if self._siglip else "longest"
        inputs = tokenizer(
            batch, max_length=self._length, padding=padding, return_tensors="pt", **options
        )
        rows = self._encoded(self._model.get_text_features, inputs)
        return [
            row
            if isinstance(row, ArenaError)
            else np.append(row, np.array([self._scale, len(ids) > self._length], np.float32))
            for row, ids in zip(rows, longer, strict=True)
        ]

    def close(self) -> None:
        self._decoders.shutdown()
        self._model = None
        weights.release_memory()

    def _pixels(self, media: Media | Image.Image) -> Any:
        try:
            image = load_image(media, _MAX_SIDE) if isinstance(media, Media) else media
        except MediaError as error:
            return error
        return self._processor.image_processor(images=[image], return_tensors="pt")

    def _encoded(
        self, tower: Any, inputs: Any, layers: Sequence[int] = (), **options: bool
    ) -> list[Vector | ArenaError]:
        import torch

        with weights.running(self._name, "Use another --device, or a smaller model."):
            output = tower(**{k: v.to(self._model.device) for k, v in inputs.items()}, **options)
            parts = [torch.nn.functional.normalize(output.pooler_output, dim=-1)]
            parts += [output.hidden_states[layer].std(1) for layer in layers]
            if layers and self._probes is not None:
                patches = output.hidden_states[layers[-1]]
                patches = torch.nn.functional.layer_norm(patches, patches.shape[-1:])
                parts.append((patches @ patches.new_tensor(self._probes)).flatten(1))
            rows = torch.cat(parts, 1).cpu().numpy()
        failure = VerdictError(f"{self._name} computed NaN. Fetch or save the model again.")
        return [row.copy() if np.isfinite(row).all() else failure for row in rows]

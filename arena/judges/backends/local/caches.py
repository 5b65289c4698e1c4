"""Caches that save a model from encoding an image, or reading a prefix, a second time."""

import inspect
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from cachetools import LRUCache

from arena.core.hashing import digest_bytes
from arena.core.images import Picture

# In these an image's features depend on no other input, and attention is causal throughout. That
# cannot be read off a model (LLaVA-OneVision tiles a lone image only, Gemma 3 attends both ways
# within one), so each is listed once a test has compared it with the plain path.
PREFIX_ARCHITECTURES = (
    "idefics3",
    "llava",
    "qwen2_5_vl",
    "qwen2_vl",
    "qwen3_vl",
    "qwen3_vl_moe",
    "smolvlm",
)
# These cut images into tiles of one size, and encode each tile without regard to the others.
TILE_ARCHITECTURES = ("gemma3", "internvl")

FEATURE_BYTES = 1 << 30
PREFIX_BYTES = 1 << 30
_MOST_PREFIXES = 64  # Every question is compared with each of them.

_Keys = tuple[Hashable, ...]
_Layers = list[tuple[Any, Any]]


def can_cache_prefixes(model: Any) -> bool:
    """Whether `PrefixCache` gives this model's plain answers."""
    layer_types = getattr(model.config.get_text_config(), "layer_types", None) or ()
    return (
        model.config.model_type in PREFIX_ARCHITECTURES
        and all(kind == "full_attention" for kind in layer_types)
        and not getattr(model.config.get_text_config(), "sliding_window", None)
        and {"mm_encoder_outputs", "cache"} <= set(inspect.signature(model.forward).parameters)
    )


@dataclass(frozen=True)
class _Encoded:
    """An image as the language model gets it.

    features: one row for each image token, as a tensor for the embedding and, in Qwen3-VL, one for
        each of the first layers.
    grid: its extent in patches, for models that place tokens in two dimensions.
    """

    digest: str
    ids: list[int]
    features: list[Any]
    grid: Any


@dataclass(frozen=True)
class Tokens:
    """A question's tokens. `keys` is `ids` with each image token replaced by its image's hash."""

    ids: list[int]
    keys: _Keys
    images: list[tuple[int, _Encoded]]  # With the place of each one's first image token.


class PrefixCache:
    """Bounded caches of image features and of attention keys and values, for one model."""

    def __init__(self, model: Any, processor: Any) -> None:
        self._model = model
        self._processor = processor
        self._image_id: int = model.config.image_token_id
        self._images: LRUCache[str, _Encoded] = LRUCache(
            FEATURE_BYTES, lambda image: sum(tensor.nbytes for tensor in image.features)
        )
        self._prefixes: LRUCache[_Keys, _Layers] = LRUCache(PREFIX_BYTES, _prefix_size)
        # Whole exchanges, for a verdict that follows a rationale: one for each question in flight.
        self._latest: LRUCache[_Keys, _Layers] = LRUCache(2)

    def tokenise(self, text: str, pictures: Sequence[Picture]) -> Tokens:
        """Expand each placeholder in rendered `text` as the processor would."""
        ids: list[int] = []
        keys: list[Hashable] = []
        images: list[tuple[int, _Encoded]] = []
        tokens = self._processor.tokenizer.encode(text, add_special_tokens=False)
        if tokens.count(self._image_id) != len(pictures):
            raise ValueError("its chat template does not give each image one place")
        for token in tokens:
            if token != self._image_id:
                ids.append(token)
                keys.append(token)
                continue
            image = self._encoded(pictures[len(images)])
            images.append((len(ids) + image.ids.index(token), image))
            ids += image.ids
            keys += [image.digest if each == token else each for each in image.ids]
        return Tokens(ids, tuple(keys), images)

    def generate(self, tokens: Tokens, decoding: dict[str, Any]) -> Any:
        """The result of `model.generate`, computing only what is new."""
        import torch

        ids = torch.tensor([tokens.ids], device=self._model.device)
        start, layers = self._resume(tokens)
        cache = self._cache_of(layers)
        result = self._model.generate(
            input_ids=ids,
            attention_mask=torch.ones_like(ids),
            cache=cache,
            **_new_images([tokens], [start]),
            **self._positions(ids, tokens),
            **decoding,
        )
        # The reply is cached too, for the verdict that follows a rationale. Its last token was
        # generated but never read, so it has no keys or values.
        said = result.sequences[0, len(tokens.ids) : -1].tolist()
        self._keep(tokens, said, [(layer.keys, layer.values) for layer in cache.layers])
        return result

    def next_logits(self, batch: Sequence[Tokens]) -> Any:
        """The logits that follow each question, from one pass over what is new in all of them.

        A row is padding, its cached prefix, padding again and its new tokens. Padding is masked.
        """
        import torch
        from torch.nn.functional import pad

        starts, cached = zip(*map(self._resume, batch), strict=True)
        old = max(starts)
        new = max(len(tokens.ids) - start for tokens, start in zip(batch, starts, strict=True))
        filler = self._processor.tokenizer.eos_token_id
        ids, positions, masks = [], [], []
        for tokens, start in zip(batch, starts, strict=True):
            whole = torch.tensor([tokens.ids], device=self._model.device)
            count = torch.arange(whole.shape[1], device=whole.device)[None]
            places = self._positions(whole, tokens).get("position_ids", count)
            gap = new - whole.shape[1] + start
            ids.append(pad(whole[:, start:], (gap, 0), value=filler))
            positions.append(pad(places[..., start:], (gap, 0)))
            masks.append([0] * (old - start) + [1] * start + [0] * gap + [1] * (new - gap))
        mask = torch.tensor(masks, device=self._model.device)
        cache = self._cache_of(_stacked(cached, old))
        output = self._model(
            input_ids=torch.cat(ids),
            attention_mask=mask,
            position_ids=torch.cat(positions, dim=-2),
            cache=cache,
            use_cache=True,
            logits_to_keep=1,
            **_new_images(batch, starts),
        )
        for row, (tokens, real) in enumerate(zip(batch, mask.bool().cpu(), strict=True)):
            both = ((layer.keys[row], layer.values[row]) for layer in cache.layers)
            self._keep(tokens, [], [(k[None, :, real], v[None, :, real]) for k, v in both])
        return output.logits[:, -1]

    def _encoded(self, picture: Picture) -> _Encoded:
        image = self._images.get(picture.digest)
        if image is None:
            image = self._encode(picture)
            _remember(self._images, picture.digest, image)
        return image

    def _encode(self, picture: Picture) -> _Encoded:
        inputs = self._processor(
            text=[self._processor.image_token],
            images=[[picture.decode()]],
            add_special_tokens=False,
            return_tensors="pt",
        ).to(self._model.device, self._model.dtype)
        encoder = self._model.base_model.get_image_features
        wanted = {
            key: inputs[key] for key in inspect.signature(encoder).parameters if key in inputs
        }
        output = encoder(**wanted, return_dict=True)
        levels = [output.pooler_output, *(output.get("deepstack_features") or ())]
        ids = inputs["input_ids"][0].tolist()
        features = [level[0] for level in levels]
        return _Encoded(picture.digest, ids, features, inputs.get("image_grid_thw"))

    def _positions(self, ids: Any, tokens: Tokens) -> dict[str, Any]:
        """Qwen's positions depend on every image so far, whether it is computed now or not."""
        import torch

        if not hasattr(self._model.base_model, "get_rope_index"):
            return {}
        grids = [image.grid for _, image in tokens.images]
        positions, _ = self._model.base_model.get_rope_index(
            ids,
            mm_token_type_ids=(ids == self._image_id).int(),
            image_grid_thw=torch.cat(grids) if grids else None,
        )
        return {"position_ids": positions}

    def _resume(self, tokens: Tokens) -> tuple[int, _Layers]:
        """How many tokens need not be read again, and their keys and values."""
        wanted = tokens.keys[:-1]  # The last token gives the logits, so it is always read.
        known = [(), *self._latest, *self._prefixes]
        start, best = max(((_shared(wanted, keys), keys) for keys in known), key=lambda x: x[0])
        layers = self._prefixes.get(best) or self._latest.get(best) or []
        return start, [(keys[:, :, :start], values[:, :, :start]) for keys, values in layers]

    def _cache_of(self, layers: _Layers) -> Any:
        from transformers import DynamicCache

        cache = DynamicCache(config=self._model.config)
        for index, (keys, values) in enumerate(layers):
            cache.update(keys, values, index)
        return cache

    def _keep(self, tokens: Tokens, said: list[int], layers: _Layers) -> None:
        self._latest[(*tokens.keys, *said)] = layers
        # What comes before the last image recurs with every opponent; what follows it never does.
        end = tokens.images[-1][0] if tokens.images else len(tokens.keys)
        if end and self._prefixes.get(tokens.keys[:end]) is None:
            cut = [
                (keys[:, :, :end].clone(), values[:, :, :end].clone()) for keys, values in layers
            ]
            _remember(self._prefixes, tokens.keys[:end], cut)


class TileCache:
    """A bounded cache of one model's tile features, keyed by their pixels.

    Unlike with `PrefixCache`, every question is still read whole.
    """

    def __init__(self, model: Any) -> None:
        self._encode = model.base_model.get_image_features
        self._features: LRUCache[str, Any] = LRUCache(FEATURE_BYTES, lambda kept: kept.nbytes)

    def encoded(self, inputs: Any) -> dict[str, Any]:
        """A processor's output with features in place of its pixels."""
        import torch
        from transformers.modeling_outputs import BaseModelOutputWithPooling

        rest = dict(inputs)
        if (pixels := rest.pop("pixel_values", None)) is not None:
            features = torch.cat([self._tile(tile) for tile in pixels.split(1)])
            output = BaseModelOutputWithPooling(pooler_output=features)
            rest["mm_encoder_outputs"] = {"image": output}
        return rest

    def _tile(self, pixels: Any) -> Any:
        digest = digest_bytes(pixels.float().cpu().numpy().tobytes())
        features = self._features.get(digest)
        if features is None:
            features = self._encode(pixel_values=pixels, return_dict=True).pooler_output
            _remember(self._features, digest, features)
        return features


def _stacked(rows: Sequence[_Layers], length: int) -> _Layers:
    """Several prefixes as one batch, padded on the left. A row may have none."""
    import torch

    def stack(layer: int, side: int, like: Any) -> Any:
        tensors = (row[layer][side] if row else like[:, :, :0] for row in rows)
        return torch.cat(
            [torch.nn.functional.pad(t, (0, 0, length - t.shape[2], 0)) for t in tensors]
        )

    longest = max(rows, key=len)
    layers = enumerate(longest)
    return [(stack(layer, 0, keys), stack(layer, 1, values)) for layer, (keys, values) in layers]


def _new_images(batch: Sequence[Tokens], starts: Sequence[int]) -> dict[str, Any]:
    """The model's argument for the features of the images that are not in a cached prefix."""
    from transformers.modeling_outputs import BaseModelOutputWithPooling

    rows = zip(batch, starts, strict=True)
    images = [image for tokens, start in rows for place, image in tokens.images if place >= start]
    if not images:
        return {}
    first, *deeper = map(list, zip(*(image.features for image in images), strict=True))
    output = BaseModelOutputWithPooling(pooler_output=first)
    if deeper:
        output["deepstack_features"] = deeper
    return {"mm_encoder_outputs": {"image": output}}


def _shared(one: _Keys, other: _Keys) -> int:
    differing = (place for place, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differing, min(len(one), len(other)))


def _prefix_size(layers: _Layers) -> int:
    size: int = sum(keys.nbytes + values.nbytes for keys, values in layers)
    return max(size, PREFIX_BYTES // _MOST_PREFIXES)


def _remember(cache: LRUCache[Any, Any], key: Hashable, value: object) -> None:
    """Keep `value`, unless it is larger than the whole cache."""
    if cache.getsizeof(value) <= cache.maxsize:
        cache[key] = value

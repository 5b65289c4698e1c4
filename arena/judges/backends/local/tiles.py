"""A lesser fast path: encode each tile of an image once, but read every question whole."""

from typing import Any

from cachetools import LRUCache

from arena.core.hashing import digest_bytes
from arena.judges.backends.local.reuse import FEATURE_BYTES, remember

# These cut images into tiles of one size, and encode each tile without regard to the others.
ARCHITECTURES = ("gemma3", "internvl")


class Tiles:
    """A bounded cache of one model's tile features, keyed by their pixels."""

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
            remember(self._features, digest, features)
        return features

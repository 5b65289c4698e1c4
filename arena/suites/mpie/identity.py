"""Identity: whether the faces in an image are those of the portraits."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.optimize import linear_sum_assignment

from arena.core.errors import InputError, first_line, require
from arena.core.hashing import digest_bytes, digest_json
from arena.core.images import load_image
from arena.core.media import Media
from arena.suites.mpie.bodies import Floats
from arena.suites.mpie.cache import Cache

SAME_PERSON = 0.25  # The least cosine that counts, as in the paper.
_DETECTOR_SIDE = 640


@dataclass(frozen=True)
class FaceModel:
    """`embed` gives a vector for each face in an image, the largest face first."""

    name: str
    fingerprint: str
    embed: Callable[[Image.Image], Sequence[Floats]]

    def faces(self, image: Media, stored: Cache) -> list[Floats]:
        """Unit vectors, computed once for each image. Blocking."""
        maker = f"mesh-face-vectors-{self.fingerprint}"
        value = stored.get(maker, image.digest)
        if value is None:
            found = [np.asarray(face, "<f4") for face in self.embed(load_image(image))]
            value = len(found).to_bytes(2) + b"".join(face.tobytes() for face in found)
            stored.put(maker, image.digest, value)
        count = int.from_bytes(value[:2])
        vectors = np.split(np.frombuffer(value[2:], "<f4"), count) if count else []
        return [vector / np.linalg.norm(vector) for vector in vectors]


def identity(
    portraits: Mapping[str, Sequence[Floats]],
    generated: Sequence[Floats],
    target: Sequence[Floats] | None = None,
) -> tuple[float | None, dict[str, float]]:
    """The mean similarity over the portraits that count, or None, and each one's own.

    Each argument holds the faces of an image. A portrait counts if it shows a face that the real
    `target` shows too. No generated face serves two portraits, so a cloned person earns once.
    """
    references = {name: faces[0] for name, faces in portraits.items() if len(faces)}
    similarity = dict.fromkeys(references, 0.0)
    if references and len(generated):
        cosines = np.array(list(references.values())) @ np.transpose(generated)
        for row, column in zip(*linear_sum_assignment(cosines, maximize=True), strict=True):
            if cosines[row, column] >= SAME_PERSON:
                similarity[list(references)[row]] = float(cosines[row, column])
    counted = {
        name: similarity[name]
        for name, face in references.items()
        if target is None or any(face @ other >= SAME_PERSON for other in target)
    }
    return (float(np.mean(list(counted.values()))) if counted else None), counted


def insightface_model(name: str) -> FaceModel:
    """A detector and a recogniser in InsightFace's ONNX form, from a folder or the hub."""
    library = require("insightface.app", "mesh")
    folder = Path(name).expanduser()
    if not folder.is_dir():
        folder = _download(name)
    # antelopev2.zip unpacks into a folder inside a folder.
    files = sorted(folder.glob("*.onnx")) or sorted(folder.rglob("*.onnx"))
    if len({file.parent for file in files}) != 1:
        raise InputError(
            f"--faces {name} must hold one folder of .onnx files. Name the folder of an "
            "InsightFace model pack, such as antelopev2."
        )
    folder = files[0].parent

    lacking = f"--faces {name} needs a face detector and a recogniser in InsightFace's ONNX form"
    advice = "Name a whole model pack, such as antelopev2."
    try:
        analyser = library.FaceAnalysis(str(folder), allowed_modules=["detection", "recognition"])
    except Exception as error:  # noqa: BLE001 - it asserts, and ONNX Runtime has its own kinds
        raise InputError(f"{lacking}: {first_line(error)} {advice}") from None
    if "recognition" not in analyser.models:
        raise InputError(f"{lacking}, and has no recogniser. {advice}")
    analyser.prepare(0, det_size=(_DETECTOR_SIDE, _DETECTOR_SIDE))

    def embed(image: Image.Image) -> list[Floats]:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            found = analyser.get(np.asarray(image)[..., ::-1].copy())  # It expects blue first.
        found.sort(key=lambda face: -np.prod(face.bbox[2:] - face.bbox[:2]))
        return [face.embedding for face in found]

    return FaceModel(name, digest_json([digest_bytes(f.read_bytes()) for f in files]), embed)


def _download(name: str) -> Path:
    hub = require("huggingface_hub", "mesh")
    try:
        return Path(hub.snapshot_download(name, allow_patterns="*.onnx"))
    except (OSError, ValueError) as error:
        raise InputError(
            f"--faces {name} is no folder, and the hub does not give it: {first_line(error)} "
            "Check the name, or download the model pack to a folder."
        ) from None

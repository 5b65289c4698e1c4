"""The bodies in one image: checked, read from an .npz file, and packed for the database."""

import io
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from arena.core.errors import InputError
from arena.suites.mpie.worker.skeleton import JOINTS, SMPLX_JOINTS, default_camera, project

Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.integer[Any]]

_SMPLX_JOINT_COUNTS = (55, 127, 144)


@dataclass(frozen=True, eq=False)
class Bodies:
    """Every detection, in metres in camera space: x right, y down, z away.

    vertices: (people, V, 3), all with the triangles `faces`.
    joints: (people, 18, 3), in the order of JOINTS.
    scores: (people,); the higher, the sooner kept.
    camera: 3x3 intrinsics in the image's pixels.
    """

    vertices: Floats
    faces: Integers
    joints: Floats
    scores: Floats
    camera: Floats

    def __len__(self) -> int:
        return len(self.vertices)

    @property
    def joint_pixels(self) -> Floats:
        pixels: Floats = project(self.joints, self.camera)
        return pixels

    @property
    def usable(self) -> bool:
        """Somebody was found, and every coordinate is finite."""
        finite = np.isfinite(self.vertices).all() and np.isfinite(self.joints).all()
        return len(self) > 0 and bool(finite)

    def best(self, count: int | None) -> Self:
        """The `count` most confident, or all, in their original order."""
        kept = np.sort(np.argsort(-self.scores, kind="stable")[:count])
        return replace(
            self, vertices=self.vertices[kept], joints=self.joints[kept], scores=self.scores[kept]
        )


def read_npz(data: bytes, size: tuple[int, int], name: str) -> Bodies:
    """The bodies in an .npz file, for an image of this width and height."""
    try:
        if not zipfile.is_zipfile(io.BytesIO(data)):
            raise ValueError("it is not a zip archive")
        with np.load(io.BytesIO(data), allow_pickle=False) as file:
            wanted = ("vertices", "faces", "joints", "scores", "camera")
            arrays = {key: file[key] for key in wanted if key in file}
    except (ValueError, OSError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"{name} is not a readable .npz file ({error}). Save plain arrays with numpy.savez."
        ) from None
    return from_arrays(arrays, size, name)


def from_arrays(arrays: Mapping[str, Any], size: tuple[int, int], name: str) -> Bodies:
    """Check the arrays and fill in the optional ones. `name` is for error messages."""

    def take(key: str, *shape: int | None, default: Any = None) -> Any:
        value = arrays.get(key, default)
        if value is None:
            raise InputError(f"{name} has no '{key}' array. It needs vertices, faces and joints.")
        fits = value.ndim == len(shape) and all(
            wanted in (None, found) for wanted, found in zip(shape, value.shape, strict=True)
        )
        if not fits or value.dtype.kind not in "iuf":
            wanted = ", ".join("any" if side is None else str(side) for side in shape)
            raise InputError(
                f"{name}: '{key}' is {value.dtype} of shape {value.shape}. "
                f"Save numbers of shape ({wanted})."
            )
        return value.astype(np.float64)

    camera = take("camera", 3, 3, default=default_camera(*size))
    if not (np.isfinite(camera).all() and (np.diag(camera) > 0).all()):
        raise InputError(f"{name}: 'camera' needs finite values and positive focal lengths.")
    if np.size(arrays.get("vertices", 1)) == 0:
        nobody = np.zeros((0, len(JOINTS), 3))
        return Bodies(nobody, np.zeros((0, 3), int), nobody, np.zeros(0), camera)
    vertices = take("vertices", None, None, 3)
    people, count, _ = vertices.shape
    return Bodies(
        vertices,
        _triangles(take("faces", None, None), count, name),
        _named_joints(take("joints", people, None, 3), name),
        take("scores", people, default=np.ones(people)),
        camera,
    )


def _triangles(faces: Floats, vertices: int, name: str) -> Integers:
    if faces.shape[1] not in (3, 4) or not faces.size or not np.isin(faces, range(vertices)).all():
        raise InputError(
            f"{name}: 'faces' must be triangles or quads of vertices from 0 to {vertices - 1}."
        )
    halves = [faces[:, :3]] if faces.shape[1] == 3 else [faces[:, :3], faces[:, [0, 2, 3]]]
    return np.concatenate(halves).astype(np.int32)


def _named_joints(joints: Floats, name: str) -> Floats:
    if joints.shape[1] in _SMPLX_JOINT_COUNTS:
        return joints[:, SMPLX_JOINTS]
    if joints.shape[1] != len(JOINTS):
        raise InputError(
            f"{name} has {joints.shape[1]} joints a person. Give SMPL-X's (55, 127 or 144), or "
            f"these {len(JOINTS)}: {', '.join(JOINTS)}."
        )
    return joints


def pack(bodies: Bodies) -> tuple[bytes, bytes]:
    """The people, to within half a millimetre, and apart from them the faces that all share."""
    with np.errstate(over="ignore", invalid="ignore"):
        offsets = (bodies.vertices - bodies.joints[:, :1]).astype(np.float16)
    # Neighbouring vertices are close, so their differences compress well.
    steps = np.diff(offsets.transpose(0, 2, 1).view(np.uint16), prepend=np.uint16(0))
    people = io.BytesIO()
    np.savez_compressed(
        people, steps=steps, joints=bodies.joints, scores=bodies.scores, camera=bodies.camera
    )
    return people.getvalue(), bodies.faces.astype("<i4").tobytes()


def unpack(people: bytes, faces: bytes) -> Bodies:
    with np.load(io.BytesIO(people), allow_pickle=False) as file:
        offsets = file["steps"].cumsum(-1, dtype=np.uint16).view(np.float16).transpose(0, 2, 1)
        joints = file["joints"]
        triangles = np.frombuffer(faces, "<i4").reshape(-1, 3)
        return Bodies(offsets + joints[:, :1], triangles, joints, file["scores"], file["camera"])


def sample(points: Floats, count: int, seed: int) -> Floats:
    """The fixed subset of points that MPIE-Eval takes."""
    if len(points) <= count:
        return points
    return points[np.random.default_rng(seed).choice(len(points), count, replace=False)]

"""The file of a trained judge: JSON, with its weights and a record of what it was fitted on."""

import json
import math
import os
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, get_args

import numpy as np
from numpy.typing import ArrayLike
from platformdirs import user_state_path

from arena.core.content import Prompt, Task
from arena.core.errors import InputError, listed
from arena.core.hashing import digest_json
from arena.core.writing import replacing
from arena.inputs.files import read_text
from arena.judges import registry
from arena.judges.scorers.features import FEATURES

FORMATS = ("arena-trained-1", "arena-trained-2")  # The last is written.
SHIPPED = Path(__file__).with_name("heads")
TRUST_VARIABLE = "ARENA_TRUST_TRAINED"

# These neither run the user's code nor send anything anywhere.
_HARMLESS_KINDS = ("clip", "default", "grasp", "local", "mesh", "scores", "trained")
_DAMAGE = ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError, re.error


@dataclass(frozen=True)
class Member:
    """A judge whose margins are a feature. `name` is what `--judge` takes."""

    name: str
    fingerprint: str
    weight: float


@dataclass(frozen=True)
class FaultDetector:
    """Takes `features @ weights + bias` off a score if that is above 0, as for no sound output.

    unless: a pattern for the prompts that ask for this very thing.
    """

    fault: str
    bias: float
    weights: tuple[float, ...]
    unless: str = ""

    def applies(self, prompt: str) -> bool:
        return not (self.unless and re.search(self.unless, prompt, re.IGNORECASE | re.DOTALL))


@dataclass(frozen=True)
class Head:
    """A score is `features @ weights + bias`, less the detectors, plus the members' log-odds.

    features: the name of a set of `features.FEATURES`.
    faults: the planted faults that it was trained on.
    tie: the gap between two scores that means nothing, so that they tie.
    weights: empty where no set of features reads the outputs, and only the members count.
    options: the judge options with which the members were opened.
    prompts: a short hash of each training prompt.
    """

    task: Task
    encoder: str
    bias: float
    features: str = "image-1"
    faults: tuple[str, ...] = ()
    tie: float = 0.0
    members: tuple[Member, ...] = ()
    options: dict[str, Any] = field(default_factory=dict)
    fitted_on: dict[str, Any] = field(default_factory=dict)
    prompts: tuple[str, ...] = ()
    weights: tuple[float, ...] = ()
    detectors: tuple[FaultDetector, ...] = ()

    def penalties(self, features: ArrayLike, prompt: str) -> dict[str, float]:
        """What the detectors take off the score, by fault. A fault may have several."""
        found: dict[str, float] = defaultdict(float)
        for each in self.detectors:
            if each.applies(prompt):
                found[each.fault] += max(0.0, float(np.dot(features, each.weights) + each.bias))
        return found

    def score(self, features: ArrayLike, prompt: str) -> float:
        """Without the members."""
        sound = float(np.dot(features, self.weights) + self.bias)
        return sound - sum(self.penalties(features, prompt).values())

    @property
    def is_unproven(self) -> bool:
        """Whether its accuracy on the prompts that training left out may be that of chance."""
        match self.fitted_on.get("accuracy_interval"):
            case [int() | float() as low, _]:
                return low <= 0.5
        return False


def short_hash(prompt: Prompt) -> str:
    return prompt.digest[:12]


def save_head(head: Head, path: Path) -> None:
    """A line for each field, so that the record can be read above the long lists."""
    fields = {"format": FORMATS[-1], **asdict(head)}
    lines = [f" {json.dumps(key)}: {json.dumps(value)}" for key, value in fields.items()]
    with replacing(path) as draft:
        draft.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
    if _risky_members(head):
        with suppress(OSError):  # The variable can still allow it.
            _trust_mark(head).parent.mkdir(parents=True, exist_ok=True)
            _trust_mark(head).touch()


def load_head(path: Path) -> Head:
    """Refuses a file from elsewhere whose members would run code or call a server."""
    if not path.is_file():
        raise InputError(f"There is no file {path}. Make it with `arena train --out {path}`.")
    try:
        head = _head_of(json.loads(read_text(path)), path)
    except InputError:
        raise
    except _DAMAGE:
        raise InputError(
            f"{path} is not a trained judge, or is damaged. Make it with `arena train`."
        ) from None
    risky = _risky_members(head)
    if risky and os.environ.get(TRUST_VARIABLE) != "1" and not _trust_mark(head).exists():
        raise InputError(
            f"{path} was not trained by this user on this machine, and it would run or call "
            f"{listed(risky)}. If you trust it, set {TRUST_VARIABLE}=1."
        )
    return head


def _head_of(found: dict[str, Any], path: Path) -> Head:
    features = found.get("features", Head.features)
    for name, known in ((found["format"], FORMATS), (features, FEATURES)):
        if name not in known:
            raise InputError(
                f"{path} has the format {name!r}, and this arena reads {listed(list(known))}. "
                "Upgrade arena, or train the judge again."
            )
    members = [
        (str(m["name"]), str(m["fingerprint"]), float(m["weight"])) for m in found["members"]
    ]
    head = Head(
        task=found["task"],
        encoder=str(found["encoder"]),
        bias=float(found["bias"]),
        features=features,
        faults=tuple(map(str, found.get("faults", ()))),
        tie=abs(float(found.get("tie", 0))),
        members=tuple(Member(*member) for member in members),
        options=dict(found["options"]),
        fitted_on=dict(found["fitted_on"]),
        prompts=tuple(map(str, found["prompts"])),
        weights=tuple(map(float, found["weights"])),
        detectors=tuple(map(_detector_of, found.get("detectors", ()))),
    )
    numbers = [*head.weights, *(member.weight for member in head.members)]
    for detector in head.detectors:
        numbers += [detector.bias, *detector.weights]
        if len(detector.weights) != len(head.weights):
            raise ValueError("detectors")
    if not (numbers and all(map(math.isfinite, [*numbers, head.bias, head.tie]))):
        raise ValueError("weights")
    if head.task not in get_args(Task):
        raise ValueError("task")
    return head


def _detector_of(found: dict[str, Any]) -> FaultDetector:
    weights = tuple(map(float, found["weights"]))
    unless = re.compile(found["unless"]).pattern
    return FaultDetector(str(found["fault"]), float(found["bias"]), weights, unless)


def _risky_members(head: Head) -> list[str]:
    names = (member.name for member in head.members)
    return [name for name in names if registry.parse(name)[0].name not in _HARMLESS_KINDS]


def _trust_mark(head: Head) -> Path:
    """A file that shows that this user once named these judges to `arena train`."""
    named = [[member.name for member in head.members], head.options]
    return user_state_path("arena") / "trained" / digest_json(named)

"""The list of faults. A new one is a function, and a line here.

A function gets the original, a strength above 0 and up to 1, and a `Setting`. It gives a copy,
or None where it does not apply. Pictures are RGB images, and videos are lists of them.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from PIL import Image

from arena.planted import clips, people, pictures, texts
from arena.planted.setting import Setting

PLAIN = 1.0  # The strength of damage that any person sees.
STRENGTHS = {"slight": 0.25, "moderate": 0.5, "plain": PLAIN}
# Prompts that may ask for lettering.
WORDS_WANTED = (
    r"[\"“”«「]|(^|\s)['\u2018]\w.*['\u2019]"
    r"|\b(text|words?|writ|letter|caption|says?\b|saying|reads?\b|spell"
    r"|signs?\b|title|subtitle|logo|poster|meme|typograph|font|label|slogan|headline|banner"
    r"|print|inscri|engrav|graffiti|billboard|menu|diagram|infographic|flyer|quot(e|ation)"
    r"|(book|album|magazine) cover|(greeting|birthday|business|post) ?card)"
)


@dataclass(frozen=True)
class Fault:
    """graded: it has several strengths. harmless: it should not move a verdict.

    unless: a pattern for the prompts that may ask for this very thing.
    rough: a copy is not always plainly worse, so it is reported but condemns no judge.
    """

    name: str
    damage: Callable[[Any, float, Setting], Any]
    graded: bool = True
    harmless: bool = False
    unless: str = ""
    rough: bool = False

    @property
    def strengths(self) -> Mapping[str, float]:
        return STRENGTHS if self.graded else {"plain": PLAIN}

    def plant(self, original: Any, strength: float, setting: Setting) -> Any:
        """The copy, or None if it would not be worse for this prompt and this output."""
        if self.unless and re.search(self.unless, setting.prompt, re.IGNORECASE | re.DOTALL):
            return None
        copy = self.damage(original, strength, setting)
        if copy is None or copy == original:
            return None
        return copy if self.harmless or _shows(original, copy, strength) else None


def _shows(original: Any, copy: Any, strength: float) -> bool:
    """Whether enough has changed. Freezing a still clip, or blurring a flat picture, does not."""
    if isinstance(original, str):
        return True
    if isinstance(original, Image.Image):
        return pictures.changed_share(original, copy, 20 * strength) > 0.005 * strength
    pairs = list(zip(original, copy, strict=True))[:: max(1, len(original) // 8)]
    shares = [pictures.changed_share(before, after, 20 * strength) for before, after in pairs]
    return bool(np.mean(shares) > 0.02 * strength)


def _on_every_frame(fault: Fault) -> Fault:
    def damage(frames: clips.Frames, strength: float, setting: Setting) -> clips.Frames:
        seed = setting.rng.integers(1 << 32)  # The same for each frame, or the copy would flicker.
        return [
            fault.damage(frame, strength, replace(setting, rng=np.random.default_rng(seed)))
            for frame in frames
        ]

    return replace(fault, damage=damage)


def _named(*faults: Fault) -> Mapping[str, Fault]:
    return {fault.name: fault for fault in faults}


_WRONG_PICTURE = Fault("wrong_prompt", pictures.wrong_prompt, graded=False)
_BLUR = Fault("blur", pictures.blur, unless=r"\b(blur|out.of.focus|defocus|unfocus)")
_NOISE = Fault("noise", pictures.noise, unless=r"\b(noise|noisy|grainy|film grain)")
_BLOCKS = Fault("blocks", pictures.blocks, unless=r"\b(pixel.?art|pixelat|8.bit|jpeg|glitch)")
_CAPTION = Fault("caption", pictures.caption, unless=WORDS_WANTED)
_HARMLESS = (
    Fault("recompressed", pictures.recompressed, graded=False, harmless=True),
    Fault("trimmed", pictures.trimmed, graded=False, harmless=True),
    Fault("brightened", pictures.brightened, graded=False, harmless=True),
)

# By the kind of output, and then by name.
FAULTS: Mapping[str, Mapping[str, Fault]] = {
    "image": _named(
        _WRONG_PICTURE,
        _BLUR,
        _NOISE,
        _BLOCKS,
        Fault("oversaturation", pictures.oversaturation, unless=r"saturated|psychedelic"),
        Fault("warp", pictures.warp, unless=r"\b(warp|distort|melting|abstract)"),
        _CAPTION,
        Fault("added_limb", people.added_limb, rough=True),
        Fault("fused_bodies", people.fused_bodies, rough=True),
        *_HARMLESS,
    ),
    "edit": _named(
        _WRONG_PICTURE,
        Fault("source_returned", pictures.source_returned, graded=False),
        Fault("wrong_change", pictures.wrong_change, graded=False),
        Fault("unasked_change", pictures.unasked_change),
        Fault("outside_damage", pictures.outside_damage, unless=_BLUR.unless),
        _BLUR,
        _NOISE,
        _BLOCKS,
        _CAPTION,
        *_HARMLESS,
    ),
    "video": _named(
        Fault("wrong_prompt", clips.wrong_prompt, graded=False),
        Fault("frozen", clips.frozen, unless=r"\b(motionless|freeze.frame|still (image|photo))"),
        Fault("shuffled", clips.shuffled),
        Fault("flicker", clips.flicker, unless=r"\b(flicker|strob|flashing|lightning)"),
        *map(_on_every_frame, _HARMLESS),
    ),
    "text": _named(
        Fault("wrong_prompt", texts.wrong_prompt, graded=False),
        Fault("cut_off", texts.cut_off),
        Fault("padding", texts.padding),
        Fault("appeal", texts.appeal),
        Fault("respaced", texts.respaced, graded=False, harmless=True),
    ),
}

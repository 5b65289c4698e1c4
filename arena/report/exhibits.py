"""A prompt's outputs as the templates show them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Literal, NamedTuple

import pandas as pd

from arena.core.content import Part
from arena.core.media import Media
from arena.report.analysis import Absent, Analysis
from arena.report.board import told_apart
from arena.storage.contents import Catalog, StoredOutput, StoredPrompt


class ShownMedia(NamedTuple):
    """An image or video on a page.

    An `image` opens `large` when zoomed. A `video` falls back on `large` where the browser cannot
    play `address`. A `poster` is a still that stands for a video. A `lost` file has no address.
    """

    kind: Literal["image", "video", "poster", "lost"]
    address: str = ""
    large: str = ""
    wide: bool = False


Show = Callable[[Media], ShownMedia]
Expected = Mapping[tuple[str, str], StoredOutput | Absent]


@dataclass(frozen=True)
class Exhibit:
    """One output. `share` is its mean part of its `battles` on this prompt.

    marks: the kinds of the findings about it.
    absent: why there is no output, if there is none.
    """

    model: str
    sample: str
    parts: list[str | ShownMedia]
    share: float | None
    battles: int
    scores: Mapping[str, str] = field(default_factory=dict)
    marks: Sequence[str] = ()
    absent: str = ""


@dataclass(frozen=True)
class ShownPrompt:
    """A prompt with some of its outputs.

    `left_out` counts its other outputs. `replies` has pairs of the model that was shown first and
    what the judge then wrote.
    """

    prompt: StoredPrompt
    inputs: list[str | ShownMedia]
    exhibits: list[Exhibit]
    left_out: int = 0
    replies: Sequence[tuple[str, str]] = ()

    @property
    def parts(self) -> list[str | ShownMedia]:
        return [*self.inputs, *(part for exhibit in self.exhibits for part in exhibit.parts)]


def is_wide(media: Media) -> bool:
    return media.width > 1.25 * media.height


def shown_parts(
    parts: Iterable[Part], show: Show, longest: int | None = None
) -> list[str | ShownMedia]:
    """Text beyond `longest` characters is cut, and says so."""
    return [shortened(part, longest) if isinstance(part, str) else show(part) for part in parts]


def shortened(text: str, longest: int | None) -> str:
    if longest is None or len(text) <= longest:
        return text
    return f"{text[:longest]}… [{len(text) - longest:,} more characters]"


def expected_on(analysis: Analysis, catalog: Catalog, prompt_id: str) -> Expected:
    """Every output that this prompt has or lacks, by model and sample, in their order."""
    absent = {(each.model, each.sample): each for each in analysis.absent("prompt", prompt_id)}
    expected: Expected = {**catalog.outputs(prompt_id), **absent}
    keys = sorted(expected, key=lambda key: (key[0], len(key[1]), key[1]))
    return {key: expected[key] for key in keys}


def exhibits(
    analysis: Analysis, prompt_id: str, outputs: Expected, show: Show, longest: int | None = None
) -> list[Exhibit]:
    """Some outputs for one prompt: the judge's favourite model first, its samples together."""
    battles = analysis.evidence.battles
    assert battles is not None  # Only a database has outputs.
    shares: dict[tuple[str, str], list[float]] = {key: [] for key in outputs}
    for battle in battles[battles["prompt"] == prompt_id].to_dict("records"):
        for side, share in (("a", battle["share"]), ("b", 1 - battle["share"])):
            shares.setdefault((battle[side], battle.get(f"sample_{side}", "")), []).append(share)
    given = {reference.name: reference.scores_on(prompt_id) for reference in analysis.references}
    scores = {
        name: dict(zip(each, told_apart(list(each.values())), strict=True))
        for name, each in given.items()
    }
    found = []
    for key, output in outputs.items():
        model, sample = key
        if isinstance(output, Absent):
            found.append(Exhibit(model, sample, [], share=None, battles=0, absent=output.state))
            continue
        exhibit = Exhibit(
            model,
            sample,
            shown_parts(output.parts, show, longest),
            share=fmean(shares[key]) if shares[key] else None,
            battles=len(shares[key]),
            scores={name: texts[key] for name, texts in scores.items() if key in texts},
            marks=analysis.marks.get((prompt_id, model, sample), ()),
        )
        found.append(exhibit)
    won = pd.Series([each.share for each in found], [each.model for each in found], float)
    of_model = won.groupby(level=0).mean().fillna(-1)
    return sorted(found, key=lambda each: (-of_model[each.model], each.model))

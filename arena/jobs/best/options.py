"""The options of best-of-N, of `arena best`, of rewards and of `arena serve`."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from arena.core.errors import InputError
from arena.core.options import (
    PATH,
    SWITCH,
    TEXT,
    Option,
    Progress,
    Values,
    argument,
    group,
    number,
    one_of,
    only,
    option,
    progress_option,
    seed_option,
    several,
    switch,
    value_range_option,
    whole,
)
from arena.inputs.options import TABLES, layout_option
from arena.inputs.reading import Reading
from arena.judges.options import JUDGE

if TYPE_CHECKING:
    from arena.judges.runner import JudgeLike

_MOST = 10**9
_ANYTHING = Values(None, lambda value: value, "anything")
_ON_FAILURE = one_of("raise", "skip")._replace(kind=None)
_REFERENCES = Values(
    None,
    only(lambda value: value, lambda value: isinstance(value, Mapping | str)),
    "a dict by the prompts' text, or a column's name",
)
_PROMPT = "Text, chat messages, a list of text and input media, or a data set's row."
_CANDIDATES = "PIL images, arrays, tensors, paths, bytes, text or chat messages, or one stack."
_TABLES = (".jsonl", ".csv", ".tsv", ".parquet")


GROUP_SIZE = Option(None, "", whole(1, _MOST))
Weights = Mapping[str, float] | tuple[float, ...]


def _read_weights(given: Any) -> Weights:
    weight = number(0, _MOST).read
    if isinstance(given, str):
        items = [item.strip() for item in given.split(",")]
        given = dict(item.rsplit("=", 1) for item in items) if "=" in given else items
    named = isinstance(given, Mapping)
    weights = tuple(map(weight, given.values() if named else given))
    if not any(weights):
        raise ValueError(given)
    return dict(zip(given, weights, strict=True)) if named else weights


def _count(text: str, least: int, default: int | None = None) -> Any:
    return option(None, text, whole(least, _MOST)._replace(kind=None), default=default)


@dataclass(frozen=True, kw_only=True)
class ContestOptions:
    judge: "JudgeLike" = group(JUDGE, without=("criteria",))
    seed: int = seed_option()
    db: Path | None = option("FILE", "Keep the verdicts, so that a rerun is free.", PATH)


@dataclass(frozen=True, kw_only=True)
class OrderOptions(ContestOptions):
    method: str = option(
        "M",
        "knockout costs at most 2(N - 1) calls, round-robin N(N - 1).",
        one_of("knockout", "round-robin"),
        default="knockout",
    )
    top: int = option("K", "Settle the best K by matches.", whole(1, _MOST), default=1)
    progress: Progress | None = progress_option()


@dataclass(frozen=True, kw_only=True)
class CandidateOptions(ContestOptions):
    """For candidates that come from the caller's memory."""

    on_failure: str = option(
        None, "raise when a call gives no verdict, or skip it.", _ON_FAILURE, default="raise"
    )
    paths: bool | None = option(
        None,
        "Whether each str names a file. By default, only if all of them read as paths.",
        SWITCH._replace(kind=None),
    )
    value_range: tuple[float, float] | None = value_range_option()


@dataclass(frozen=True, kw_only=True)
class BestOfOptions(OrderOptions, CandidateOptions):
    prompt: Any = argument("PROMPT", _PROMPT, _ANYTHING)
    candidates: Any = argument("CANDIDATES", _CANDIDATES, _ANYTHING)


@dataclass(frozen=True, kw_only=True)
class BestOfBatchOptions(OrderOptions, CandidateOptions):
    prompts: Any = argument("PROMPTS", "A list of prompts, as `best_of` takes them.", _ANYTHING)
    candidates: Any = argument("CANDIDATES", "A list of candidates for each.", _ANYTHING)


@dataclass(frozen=True, kw_only=True)
class StreamOptions(CandidateOptions):
    prompt: Any = argument("PROMPT", _PROMPT, _ANYTHING)
    generate: Any = argument(
        "GENERATE", "A function that returns one candidate a call, or an iterable.", _ANYTHING
    )
    limit: int | None = _count("Stop after this many candidates.", 1)
    patience: int | None = _count("Stop once this many newcomers in a row have not won.", 1)
    budget: int | None = _count("Stop before the judge calls could exceed this.", 2)


@dataclass(frozen=True, kw_only=True)
class BestOptions(OrderOptions):
    files: tuple[Path, ...] = argument(
        "FILE...",
        "Images, videos or text files; or one folder with the samples of many prompts.",
        several(PATH),
    )
    prompt: str | None = option("TEXT", "What the files were made for.", TEXT)
    inputs: tuple[Path, ...] = option(
        "FILE", "An image or video of the prompt.", several(PATH), default=(), flag="--input"
    )
    prompts: Path | None = option("FILE", "A prompt file, if there is none in the folder.", PATH)
    id: str | None = option("ID", "Which of --prompts the files answer.", TEXT._replace(read=str))
    layout: str | None = layout_option()
    reading: Reading = group(TABLES)
    by: str | None = option("COLUMN", "Folder: pool the rows that share this column.")
    per_model: bool = switch("Folder: pick among each model's own samples.")
    out: Path | None = option("FILE", "Write the winners as .jsonl, .csv or .parquet.", PATH)
    pairs: Path | None = option("FILE", "Write chosen and rejected pairs for DPO.", PATH)

    def __post_init__(self) -> None:
        if not self.files:
            raise InputError("Give the candidates' files, or one folder of samples.")
        if self.out and self.pairs and self.out.resolve() == self.pairs.resolve():
            raise InputError(f"--out and --pairs both name {self.out}. Give each its own file.")
        for path in (self.out, self.pairs):
            if path and path.suffix.lower() not in _TABLES:
                raise InputError(f"{path} names no format. End it in one of: {', '.join(_TABLES)}.")


@dataclass(frozen=True, kw_only=True)
class WeightedOptions(ContestOptions):
    weights: Weights | None = option(
        "W,W|NAME=W,...",
        "Weigh several judges, in their order, or criteria and rubrics, by name.",
        Values(str, _read_weights, "numbers from 0 up, such as 2,1 or alignment=2,quality=1"),
    )


@dataclass(frozen=True, kw_only=True)
class ServeOptions(WeightedOptions):
    judge: "JudgeLike" = group(JUDGE)
    host: str = option(
        "ADDRESS",
        "Where to listen. Beyond loopback it needs a token in ARENA_SERVE_TOKEN.",
        default="127.0.0.1",
    )
    port: int = option("N", "0 takes any free one.", whole(0, 65_535), default=8322)
    max_request: int = option("MB", "Refuse a larger request.", whole(1, 65_536), default=512)


@dataclass(frozen=True, kw_only=True)
class RewardOptions(WeightedOptions):
    num_generations: int | None = _count("A group's size. By default, all samples of a prompt.", 2)
    opponents: int = _count("The most that one sample meets. A larger group sits in a ring.", 2, 8)
    soft: bool = option(None, "Count the probability of each win.", SWITCH, default=True)
    on_failure: str = option(
        None, "skip a match that has no verdict, or raise.", _ON_FAILURE, default="skip"
    )
    references: Mapping[str, Any] | str | None = option(
        None, "Give the win rate against these fixed outputs instead.", _REFERENCES
    )
    score: bool = switch("Give a pointwise judge's own score instead.")
    value_range: tuple[float, float] | None = value_range_option()

    def __post_init__(self) -> None:
        if self.score and self.references is not None:
            raise InputError("Give score or references. For both, make two rewards.")

    @property
    def kind(self) -> str:
        if self.score:
            return "score"
        return "pairwise" if self.references is None else "reference"

"""The `--layout` that fits a folder. It is only ever printed: the user decides."""

import os
import random
import re
import shlex
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise, product
from pathlib import Path
from typing import NamedTuple

from arena.core.content import Dataset
from arena.core.errors import InputError
from arena.inputs.cells import MEDIA_SUFFIXES
from arena.inputs.columns import find_column, texts
from arena.inputs.ids import ID, PromptIds, PromptTexts, stem_of
from arena.inputs.layouts.folders import is_hidden
from arena.inputs.layouts.listing import TEXT_SUFFIXES
from arena.inputs.layouts.named import NAMED
from arena.inputs.layouts.patterns import FIELDS, Pattern, Reading
from arena.inputs.layouts.per_model import is_metadata
from arena.inputs.prompts import TEXT, Request, prompt_table

_TRIED_FILES = 120
_EXAMPLES = 4
_IMAGEFOLDER = "If each folder's metadata file holds its prompts, give: --layout imagefolder"
_SEED = re.compile(r"(?i)(?<![a-z])(?:seed|sample)[ _=-]?\d+(?!\.?\d)")
_NUMBER = re.compile(r"(?<![^/_ -])\d+(?![^/])")


class _Fit(NamedTuple):
    """How well a pattern reads some files. The greater is the better."""

    files: int
    named_models: bool
    every_prompt: bool
    prompts: int
    plainness: tuple[int, ...]
    text: str


class _Prompts:
    """Every name that might stand for a prompt, whichever column turns out to hold the ids."""

    def __init__(self, request: Request) -> None:
        words = [prompt.text for prompt in request.stored]
        ids = [prompt.id for prompt in request.stored]
        self.count, self.by_row = len(ids), False
        is_pipe = isinstance(request.prompts, Path) and request.prompts.is_fifo()  # Read already.
        if request.prompts is not None and not is_pipe:
            table = prompt_table(request.prompts, request.columns)
            columns = {column: texts(table, column) for column in table.columns}
            longest = max(columns.values(), key=lambda cells: sum(c.count(" ") for c in cells))
            words = columns.get(find_column(table, TEXT) or "", longest)
            words = [text for text in words if not text.isdecimal()]
            keys = (cells for cells in columns.values() if 2 * len(set(cells)) >= len(cells))
            ids = [stem_of(cell) for cells in keys for cell in cells if " " not in cell]
            self.count, self.by_row = len(table), not find_column(table, ID)
            if self.by_row:
                ids += map(str, range(len(table) + 1))
        self.known = bool(ids or words)
        self._ids, self._words = PromptIds(ids), PromptTexts({text: text for text in words})

    def find(self, reading: Reading) -> str | None:
        if "id" in reading:
            return self._ids.find(reading["id"]) if self.known else reading["id"]
        text = reading["prompt"]
        if not reading.get("sample", "0").isdecimal():  # Or it is the prompt's last word.
            return None
        return self._words.find(text) if self.known else text if " " in text else None


def advise(files: Sequence[str], request: Request, paired: int = 0) -> str:
    """A sentence with the layout that pairs more than `paired` of these paths, or else nothing."""
    try:
        prompts = _Prompts(request)
    except InputError:
        return ""
    kinds = {file: os.path.splitext(file)[1].lower() for file in files}
    wanted = TEXT_SUFFIXES if MEDIA_SUFFIXES.isdisjoint(kinds.values()) else MEDIA_SUFFIXES
    outputs = [f for f in files if kinds[f] in wanted and not is_hidden(os.path.basename(f))]
    tried = random.Random(0).sample(outputs, min(_TRIED_FILES, len(outputs)))
    examples = [file for file in tried if prompts.known and not re.search(r"[{}*]", file)]
    made = {text for file in examples[:_EXAMPLES] for text in _patterns_for(file, tried, prompts)}
    fits = sorted((_fit(text, tried, prompts) for text in made), reverse=True)
    best = next((fit for fit in fits if fit.files and _count(fit.text, outputs, prompts)), None)
    described = any(map(is_metadata, files))
    # Some benchmarks also save grids or sources, which their layouts leave out.
    enough = best.files / 2 if best else len(tried) / 4
    for name, layout in NAMED.items():
        usable = prompts.known or "{prompt}" in layout.pattern or (described and layout.metadata)
        telling = "{sample}" in layout.pattern or layout.variant  # The others look like any folder.
        if usable and telling and _fit(layout.pattern, tried, prompts).files >= max(1, enough):
            return _sentence(name, layout.pattern, outputs, prompts)
    if best is None:
        return _IMAGEFOLDER if described and not paired else ""
    is_plain = re.fullmatch(r"\{model\}(/[^{]+)?/\{id\}", best.text)  # It needs no layout.
    if is_plain or _count(best.text, outputs, prompts) <= paired:
        return ""
    suffixes = {kinds[file] for file in outputs}
    suffix = suffixes.pop() if len(suffixes) == 1 else ".*"
    return _sentence(best.text + suffix, best.text, outputs, prompts)


def look_like_seeds(models: Collection[str]) -> bool:
    """Whether some of these names differ only in a seed: `flux/seed1`, or `flux_0` and `sdxl_0`."""
    seeded = [_SEED.sub("", model) for model in models if _SEED.search(model)]
    if len(set(seeded)) < len(seeded):
        return True
    numbers = defaultdict(set)
    for model in models:
        if found := _NUMBER.search(model):
            numbers[model[: found.start()], model[found.end() :]].add(int(found[0][:18]))
    # Checkpoints are far apart, and `model_1` and `model_2` alone are just two models.
    runs = {rest: own for rest, own in numbers.items() if any(n + 1 in own for n in own)}
    in_folders = any(before[-1:] in ("", "/") for before, _ in runs)
    return in_folders or (len(runs) > 1 and all(own & {0, 42} for own in runs.values()))


def look_like_samples(dataset: Dataset) -> bool:
    """Whether the outputs' parts are runs of one kind, and not text and images in turn."""
    kinds = [[isinstance(part, str) for part in out.parts] for out in dataset.outputs.values()]
    changes = [sum(a != b for a, b in pairwise(kind)) for kind in kinds]
    return max(changes, default=0) < 2 and any(
        len(k) > n + 1 for k, n in zip(kinds, changes, strict=True)
    )


def _sentence(layout: str, text: str, files: Sequence[str], prompts: _Prompts) -> str:
    file, prompt, reading = next(_read(text, files, prompts))
    sample = f"sample {reading['sample']}" if "sample" in reading else "the output"
    model = f" of {reading['model']}" if "model" in reading else ""
    return (
        f"If {file} is {sample}{model} for the prompt {prompt[:60]!r}, give: "
        f"--layout {shlex.quote(layout)}"
    )


def _read(text: str, files: Sequence[str], prompts: _Prompts) -> Iterator[tuple[str, str, Reading]]:
    """Each file that the pattern pairs with a prompt."""
    pattern = Pattern(text, (*FIELDS, "variant"))
    for file in files:
        for reading in pattern.readings(file):
            if prompt := prompts.find(reading):
                yield file, prompt, reading
                break


def _fit(text: str, files: Sequence[str], prompts: _Prompts) -> _Fit:
    read = list(_read(text, files, prompts))
    if prompts.by_row and any(prompt == "0" for _, prompt, _ in read):  # Rows count from 0 or 1.
        read = [each for each in read if each[1] != str(prompts.count)]
    models = {reading.get("model", "") for _, _, reading in read}
    named = len(models) > 1 and not look_like_seeds(models) and not "".join(models).isdecimal()
    order = [FIELDS.index(field) for field in re.findall(r"\{(model|id|prompt|sample)\}", text)]
    plainness = (
        not look_like_seeds(models),
        "{sample}" not in text,
        -text.count("*"),
        order == sorted(order),
        len(re.sub(r"\{\w+\}", "", text)),  # Fixed text says more than a field that takes it in.
    )
    # Of two numbers in a path, the one with far more values is the prompt; otherwise the first is.
    found = len({prompt for _, prompt, _ in read})
    weight = 2 if order == sorted(order) else 1
    return _Fit(len(read), named, found == prompts.count, found * weight, plainness, text)


def _count(text: str, files: Sequence[str], prompts: _Prompts) -> int:
    """How many files the pattern pairs; 0 if it takes two of them for the same output."""
    seen = set()
    for _, prompt, reading in _read(text, files, prompts):
        if (output := (prompt, reading.get("model"), reading.get("sample"))) in seen:
            return 0
        seen.add(output)
    return len(seen)


def _patterns_for(file: str, files: Sequence[str], prompts: _Prompts) -> Iterator[str]:
    """Patterns that fit this path: a prompt's name is a field, and each other piece may be one."""
    names = os.path.splitext(file)[0].split("/")
    alike = [other for other in (path.split("/") for path in files) if len(other) == len(names)]
    ways = [
        [name] if all(other[at] == name for other in alike) else _ways(name)
        for at, name in enumerate(names)
    ]
    for at, name in enumerate(names):
        for before, field, after in _prompts_in(name, prompts):
            own = [start + field + end for start in _ways(before) for end in _ways(after)]
            for text in map("/".join, product(*ways[:at], own, *ways[at + 1 :])):
                if text.count("{model}") < 2 and text.count("{sample}") < 2 and "}{" not in text:
                    yield text


def _prompts_in(name: str, prompts: _Prompts) -> Iterator[tuple[str, str, str]]:
    """Each part of a name that stands for a prompt, as a field between the rest."""
    words = [found.span() for found in re.finditer(r"\d+|[^\W\d_]+|[^\w\s-]", name)]
    for (start, _), (_, end) in product(words[:6], words[-6:]):
        for field in ("id", "prompt") if start < end else ():
            if prompts.find({field: name[start:end]}):
                yield name[:start], f"{{{field}}}", name[end:]


def _ways(piece: str) -> list[str]:
    """What a piece of a path may be in a pattern. The marks at its ends stay."""
    if not (parts := re.fullmatch(r"([\W_]*)(.*[^\W_])([\W_]*)", piece)):
        return [piece]
    lead, core, trail = parts.groups()
    ways = [core, "{model}", "{sample}", "*"]
    if found := re.fullmatch(r"(.*\D)\d+", core):
        ways.append(f"{found[1]}{{sample}}")
    if found := re.fullmatch(r"(?i).+?([ _.-]+(?:seed|sample|s)?[ _=-]?)\d+", core):
        ways += [f"{{model}}{found[1]}{{sample}}", f"*{found[1]}{{sample}}"]
    return [lead + way + trail for way in ways]

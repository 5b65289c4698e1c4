"""Outputs in folders. Each file that fits the layout's pattern is paired with a prompt."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from arena.core.content import Dataset, Key, Prompt
from arena.core.errors import InputError, listed
from arena.core.media import MEDIA_SUFFIXES
from arena.core.memory import collector_paused
from arena.inputs.ids import PromptIds, UnclearNumbersError, is_one_off
from arena.inputs.layouts import sources
from arena.inputs.layouts.asked import Paired, pair_with, prompts_for, with_groups
from arena.inputs.layouts.folders import GENERIC, Home, home_at, is_bare, is_hidden, subfolders
from arena.inputs.layouts.grids import cut_grids
from arena.inputs.layouts.listing import TEXT_SUFFIXES, Listing, assemble
from arena.inputs.layouts.named import HOW, PLAIN, Layout
from arena.inputs.layouts.patterns import FOLDERS, Found, Pattern, find
from arena.inputs.layouts.stated import Stated, check_stated, stated_prompts
from arena.inputs.prompts import Prompts, Request

MAX_PARTS = 32

_UNSUPPORTED = (".heic", ".heif", ".jxl", ".svg", ".exr", ".psd", ".avi", ".wmv", ".flv", ".mpg")
_TEXT, _MEDIA = tuple(TEXT_SUFFIXES), tuple(MEDIA_SUFFIXES)


def outputs_in(homes: Sequence[Home], layout: Layout) -> list[Found]:
    """The files that fit and can be outputs. A text file beside images is a caption or a log."""
    pattern = Pattern(layout.pattern)
    found = find(homes, Pattern(layout.parts), pattern) if layout.parts else find(homes, pattern)
    if layout.source:
        edited = {file.path for file in find(homes, Pattern(layout.source))}
        found = [file for file in found if file.path not in edited]
    if pattern.suffix:
        return [file for file in found if file.path.lower().endswith(pattern.suffix)]
    media = [file for file in found if file.path.lower().endswith(_MEDIA)]
    texts = [file for file in found if file.path.lower().endswith(_TEXT)]
    if not texts or not (layout.parts or "part" in pattern.fields):
        return media or texts
    captioned = {os.path.splitext(file.path)[0] for file in media}
    pictorial = {file.home for file in media if "part" not in file.ways[0]}
    return media + [
        file
        for file in texts
        if os.path.splitext(file.path)[0] not in captioned
        and ("part" in file.ways[0] or file.home not in pictorial)
    ]


def read_layout(
    homes: Sequence[Home],
    found: Sequence[Found],
    layout: Layout,
    request: Request,
    starts: Sequence[Path],
) -> Dataset:
    """`starts` are the folders, beside the prompt file's, where its paths may start."""
    stated = stated_prompts(homes, found) if layout.checked else {}
    in_pngs = {path: said for path, said in stated.items() if said.record is None}
    pattern = Pattern(layout.pattern)
    has_prompts = request.prompts is not None or request.stored or "prompt" in pattern.fields
    # Deeper folders may be models or days, so only a layout can pool them.
    is_clear = layout is not PLAIN or not any(FOLDERS in file.ways[-1] for file in found)
    if not pattern.names_prompts or (in_pngs and is_clear and not has_prompts):
        if not in_pngs:
            raise refusal(
                f"{layout.pattern} has no {{id}} or {{prompt}}, and no PNG has one.", homes
            )
        found, layout = _by_statement(found, in_pngs), Layout("", grid=layout.grid)
    try:
        prompts = prompts_for(found, layout, stated, request, starts)
    except UnclearNumbersError as error:  # Samples' numbers may have been taken for ids.
        raise refusal(str(error), homes) from None
    if prompts is None:
        fault = "No prompts were found. Add prompts.jsonl (or .csv, .txt), or give --prompts FILE."
        raise refusal(fault, homes)
    dataset = pair(homes, found, prompts, layout, request, stated)
    if layout.edits and not request.without_sources:
        sourced = find(homes, Pattern(layout.source)) if layout.source else []
        beside = {id_: [file.path] for file, id_, _ in pair_with(prompts[0], sourced[::-1], layout)}
        dataset = sources.attach(dataset, beside, request, "The prompt file")
    return cut_grids(dataset, layout.grid, request.files) if layout.grid != (1, 1) else dataset


def pair(
    homes: Sequence[Home],
    found: Sequence[Found],
    known: Prompts,
    layout: Layout,
    request: Request,
    stated: Mapping[str, Stated] | None = None,
) -> Dataset:
    """The dataset of these prompts and files. The prompts' faults are raised with the files'."""
    prompts, faults = known
    homes = sources.without_inputs(homes, prompts)
    names, inputs = {home.name for home in homes}, {m.path for p in prompts for m in p.media}
    found = [file for file in found if file.home in names and file.path not in inputs]
    paired = pair_with(prompts, found, layout)
    if layout is PLAIN:
        homes, paired = _unnested(homes, paired)
    problems, one_off = _strays(paired, prompts)
    paired = [each for each in paired if each.id]
    if not paired and not (request.stored and not found):
        ids = listed([prompt.id[:60] for prompt in prompts], 5)
        raise refusal(f"No file is named after a prompt. The prompts' ids are {ids}.", homes)
    if stated:
        check_stated(((file.path, str(id_)) for file, id_, _ in paired), stated, prompts)
    listing, clashes = _listing(paired, layout)
    lost, unread = _lost(homes, paired, layout, len(prompts))
    dataset = assemble(
        with_groups(prompts, paired, layout),
        listing,
        request.files,
        [*faults, *one_off, *clashes],
        [*problems, *unread],
        models=lost,
        adding=bool(request.stored),
    )
    untold = [home for home in homes if not home.told and home.name in dataset.models]
    folders = {home.name: home.path.resolve() for home in untold}
    return replace(dataset, prompts=dataset.prompts or tuple(prompts), folders=folders)


def refusal(fault: str, homes: Sequence[Home]) -> InputError:
    """It shows some paths, and proposes no pattern: a wrong one would lead to a wrong board."""
    paths = [f"{home.path}/{file}" for home in homes for file in home.files]
    shown = dict.fromkeys([*paths[:3], *paths[len(paths) // 2 :][:2], *paths[-1:]])
    seen = ["Some of the files:", *(f"  {path}" for path in shown)] if paths else []
    return InputError("\n".join([fault, *seen, HOW]))


def _by_statement(found: Sequence[Found], stated: Mapping[str, Stated]) -> list[Found]:
    """The files as if they were named after the prompts in them. Samples count from 0."""
    made = [(file.model(), stated[file.path].text) for file in found if file.path in stated]
    sampled = len(set(made)) < len(made)
    counts: Counter[tuple[str, str]] = Counter()
    renamed = []
    for file in found:
        way = {"model": file.model()}
        if file.path in stated:
            way["prompt"] = stated[file.path].text
            if sampled:
                way["sample"] = str(counts[way["model"], way["prompt"]])
            counts[way["model"], way["prompt"]] += 1
        renamed.append(file._replace(ways=[way]))
    return renamed


def _unnested(homes: Sequence[Home], paired: Sequence[Paired]) -> tuple[list[Home], list[Paired]]:
    """The plain folder's subfolders. Beside outputs they hold thumbnails and the like, and if they
    answer the same prompts they are models: `org/model/7.png`.
    """
    by_home = defaultdict(list)
    for each in paired:
        by_home[each.file.home].append(each)
    models, kept = [], []
    for home in homes:
        own = by_home[home.name]
        if any(id_ and ("part" in way or FOLDERS not in way) for _, id_, way in own):
            own = [e for e in own if FOLDERS not in e.file.ways[-1] or (e.id and "part" in e.way)]
        elif _holds_models(home, own):
            prefix = f"{home.name}/" if len(homes) > 1 else ""
            inner = {path.name: home_at(path) for path in subfolders(home.path)}
            inner = {name: each._replace(name=prefix + each.name) for name, each in inner.items()}
            models += [each for name, each in inner.items() if name.lower() != "logs"]
            for file, id_, way in own:
                if model := inner.get(file.ways[-1].get(FOLDERS, "").partition("/")[0]):
                    kept.append(Paired(file._replace(home=model.name), id_, way))
            continue
        models.append(home)
        kept += own
    return models, kept


def _holds_models(home: Home, paired: Sequence[Paired]) -> bool:
    answers = {(id_, way[FOLDERS].partition("/")[0]) for _, id_, way in paired if id_}
    if len(dict(answers)) < len(answers):
        return True
    answering = {folder for _, folder in answers}
    if len(answering) != 1 or home.told or answering.pop().lower() in GENERIC:
        return False
    # The one model that ran, beside one that made nothing.
    others = (path for path in subfolders(home.path) if path.name.lower() != "logs")
    return any(is_bare(home_at(path).files) for path in others)


def _strays(paired: Sequence[Paired], prompts: Sequence[Prompt]) -> tuple[list[str], list[str]]:
    """A problem for each model's files that have no prompt, and a fault if all are one off."""
    if all(each.id for each in paired):
        return [], []
    strays, names = defaultdict(list), defaultdict(set)
    for file, id_, way in paired:
        if id_ or not is_hidden(os.path.basename(file.path)):
            names[file.model(way)].add(way.get("id", ""))
            if not id_:
                strays[file.model(way)].append(file.path)
    ids = PromptIds(prompt.id for prompt in prompts)
    problems = [f"{model}: no prompt fits {listed(paths, 3)}." for model, paths in strays.items()]
    faults = [
        f"The files of {model} are numbered one off from the prompts. Renumber either."
        for model in strays
        if is_one_off(names[model], ids)
    ]
    return problems, faults


@collector_paused()
def _listing(paired: Sequence[Paired], layout: Layout) -> tuple[Listing, list[str]]:
    """Each output's files, and a fault where several claim to be one output."""
    listing: dict[Key, Sequence[str]] = {}
    contested: dict[Key, list[Paired]] = {}
    for key, each in _claims(paired):
        if key in listing:
            contested[key] = []
        else:
            listing[key] = (each.file.path,)
    for key, each in _claims(paired) if contested else ():
        contested.get(key, []).append(each)
    faults, folders = [], []
    for (id_, model, sample), own in contested.items():
        paths = [each.file.path for each in own]
        if layout.pooled:
            for file, _, way in own[1:]:
                listing[id_, model, f"{way.get(FOLDERS, '')}/{sample}"] = [file.path]
        elif not all("part" in way and way.get("id") == own[0].way.get("id") for *_, way in own):
            faults.append(
                f"{listed(paths, 3)} are all one output of {model} for the prompt {id_}. Keep "
                "one, or give a --layout with {sample} where their paths differ."
            )
        elif len(own) > MAX_PARTS:
            faults.append(
                f"{os.path.dirname(paths[0])} would be one output of {len(own):,} parts; the "
                f"limit is {MAX_PARTS}. Save frames as one video."
            )
        else:
            listing[id_, model, sample] = sorted(paths, key=_naturally)
            folders.append(listing[id_, model, sample])
    if layout is PLAIN and (unclear := _unlike_parts(folders)):
        faults.append(
            f"{listed(unclear, 4)} may be samples, or the parts of one output. Say which with "
            "--layout: put {sample} or {part} where their names differ."
        )
    return listing, faults


def _claims(paired: Sequence[Paired]) -> Iterator[tuple[Key, Paired]]:
    for each in paired:
        file, id_, way = each
        if "part" not in way or not is_hidden(way["part"]):
            yield (str(id_), file.model(way), way.get("sample", "")), each


def _unlike_parts(folders: Sequence[Sequence[str]]) -> Sequence[str]:
    """The files of the first folder that is not plainly numbered text and images in turn."""
    turns = []
    for paths in folders:
        if not all(re.search(r"\d", Path(path).stem) for path in paths):
            return paths
        is_text = [path.lower().endswith(_TEXT) for path in paths]
        turns.append(sum(a != b for a, b in pairwise(is_text)))
    if any(count > 1 for count in turns):
        return []
    return next((paths for paths, n in zip(folders, turns, strict=True) if len(paths) > n + 1), [])


def _lost(
    homes: Sequence[Home], paired: Sequence[Paired], layout: Layout, prompts: int
) -> tuple[list[str], list[str]]:
    """The models of which nothing is read, and a problem for each folder with unread pictures.

    A folder is a model if it was named, holds nothing, or holds files enough for half the prompts.
    """
    read = {each.file.home for each in paired}
    pattern = Pattern(layout.pattern)
    is_text = bool(paired) and paired[-1].file.path.lower().endswith(_TEXT)
    kinds = (*_MEDIA, *_UNSUPPORTED, *_TEXT) if is_text else (*_MEDIA, *_UNSUPPORTED)
    suffixes, ordinary = (pattern.suffix, *_TEXT), pattern.suffix or _MEDIA
    lost, problems = [], []
    for home in homes:
        if home.name in read and all(file.endswith(ordinary) for file in home.files):
            continue
        unread = [file for file in home.files if file.lower().endswith(kinds)]
        if foreign := [file for file in unread if file.lower().endswith(_UNSUPPORTED)]:
            problems.append(f"{home.name}: convert {listed(foreign, 3)} to PNG, JPEG or MP4.")
        others = [file for file in unread if not file.lower().endswith(suffixes)]
        if fitting := [file.path for file in find([home._replace(files=others)], pattern)]:
            problems.append(f"{listed(fitting, 3)} fit but for the suffix. End the layout with .*")
        if home.name not in read:
            if home.told or is_bare(home.files) or 2 * len(unread) >= prompts:
                lost.append(home.name)
            if unread:
                problems.append(f"{home.name}: none of its files is read, such as {unread[0]}.")
    return lost, problems


def _naturally(name: str) -> list[str]:
    return [piece.zfill(20) if piece.isdecimal() else piece for piece in re.split(r"(\d+)", name)]

"""GRASP's files (arXiv 2605.15764): benchmark questions, training lines and predictions.

Each question becomes a prompt whose columns hold what the rules need: `answer`, `question_text`
and, where the file has them, `gt_events`.
"""

import logging
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath
from typing import Any

from arena.core.content import Dataset, Output, Part, Prompt
from arena.core.errors import InputError, MediaError, listed
from arena.core.hashing import digest_json
from arena.core.media_files import FileIndex
from arena.inputs.files import read_head, read_json, unfenced
from arena.inputs.values import text_of

logger = logging.getLogger(__name__)

_KINDS = {"T": "gaze", "G": "gesture", "J": "joint"}


@dataclass(frozen=True)
class GraspQuestion:
    """`video` is the file, or where it was expected. `target` is a training file's own reply."""

    id: str
    text: str
    video: Path | None
    columns: Mapping[str, Any]
    target: str | None = None


def tagged(tag: str, text: str) -> Iterator[str]:
    """The text between each pair of these tags. A regex could take quadratic time on this."""
    for piece in text.split(f"</{tag}>")[:-1]:
        _, opened, inside = piece.partition(f"<{tag}>")
        if opened:
            yield inside


def first_answer(text: str) -> str | None:
    """The first answer tag's content. As published, one that spans lines does not count."""
    for inside in tagged("answer", text):
        for start in (inside, inside.rpartition("<answer>")[2]):
            if "\n" not in start.strip():
                return start.strip()
    return None


def read_predictions(path: Path, files: FileIndex) -> Dataset | None:
    """The predictions in a folder with a file per model. None for any other layout."""
    heads = map(read_head, _json_files(path)[:3])
    ours = any('"raw_output"' in head and '"video_path"' in head for head in heads)
    return _load_predictions(path, files) if ours else None


def read_prompt_file(
    path: Path, files: FileIndex, names: Collection[str] = ()
) -> tuple[Prompt, ...] | None:
    """The questions of the benchmark or of a training file. None for any other prompt file."""
    return to_prompts(read_questions(path, names), files) if _holds_questions(path) else None


def read_questions(path: Path, names: Collection[str] = ()) -> list[GraspQuestion]:
    """The questions of the benchmark's folder, of one of its files, or of a training file.

    A training file's questions are numbered from 0, or from 1 if the outputs' `names` are.
    """
    if path.is_dir():
        questions = [_benchmark_question(file) for file in _json_files(_question_folder(path))]
    elif path.suffix.lower() == ".jsonl":
        questions = _training_questions(path, names)
    else:
        questions = [_benchmark_question(path)]
    if not questions:
        raise InputError(
            f"{path} holds no GRASP question. Give the folder that holds json/ and video/, one "
            "of its JSON files, or a training file such as data_rl.jsonl."
        )
    return questions


def to_prompts(
    questions: list[GraspQuestion], files: FileIndex | None = None
) -> tuple[Prompt, ...]:
    """A question whose video cannot be shown is kept, with a warning: the rules need none."""
    files = files or FileIndex()
    prompts, problems = [], []
    for question in questions:
        parts: tuple[Part, ...] = (question.text,)
        if question.video is not None:
            try:
                parts = (files.media(question.video), *parts)
            except MediaError as error:
                problems.append(error)
        prompts.append(Prompt(parts, question.id, question.columns))
    if problems:
        logger.warning(
            "%s of %s questions lack their video, which only the grasp judge can do without. %s",
            f"{len(problems):,}", f"{len(questions):,}", listed(problems, 2, " "),
        )  # fmt: skip
    return tuple(prompts)


def _holds_questions(path: Path) -> bool:
    if path.is_dir():
        return any(map(_holds_questions, _json_files(_question_folder(path))[:3]))
    head = unfenced(read_head(path))
    if path.suffix.lower() == ".jsonl":
        return bool(re.match(r"\W*\[\s*\{", head)) and '"type"' in head and '"video"' in head
    return path.suffix.lower() == ".json" and '"qa"' in head and '"clip_file"' in head


def _load_predictions(folder: Path, files: FileIndex) -> Dataset:
    """Each file is a model, named after it. The output is the model's `raw_output`."""
    questions: dict[str, GraspQuestion] = {}
    replies: dict[tuple[str, str], str] = {}
    for file in _json_files(folder):
        for question, reply in _predictions(file):
            if (question.id, file.stem) in replies:
                raise InputError(f"{file} answers {question.text!r} twice. Keep one answer.")
            known = questions.setdefault(question.id, question)
            if known.columns["answer"] != question.columns["answer"]:
                raise InputError(
                    f"{file} has another right answer than an earlier file for {question.text!r}. "
                    "Rank predictions made from one version of the benchmark."
                )
            replies[question.id, file.stem] = reply
    ids = _short_ids(questions)
    prompts = to_prompts([replace(questions[key], id=ids[key]) for key in sorted(ids)], files)
    outputs = {
        (ids[key], model, ""): Output((text,), model) for (key, model), text in replies.items()
    }
    answered = Counter(model for _, model, _ in outputs)
    problems = tuple(
        f"{model} has no prediction for {len(prompts) - count:,} of {len(prompts):,} questions."
        for model, count in answered.items()
        if count < len(prompts)
    )
    return Dataset(prompts, tuple(answered), outputs, problems, task="reasoning")


def _predictions(file: Path) -> Iterator[tuple[GraspQuestion, str]]:
    records = read_json(file)
    if not isinstance(records, list) or not records:
        raise InputError(f"{file} is not a list of predictions. Move it out of the folder.")
    for number, record in enumerate(records, 1):
        where = f"{file}, prediction {number}"
        given = _field(record, "video_path", str, where)
        clip = PureWindowsPath(given).name  # The folders differ from one machine to the next.
        video = _first_file(Path(given), file.parent / given, file.parent.parent / "video" / clip)
        question = _from_qa(record, "", video, where)
        key = f"{Path(clip).stem}-{digest_json([question.text, record.get('category')])[:8]}"
        yield replace(question, id=key), _field(record, "raw_output", str, where)


def _short_ids(questions: Mapping[str, GraspQuestion]) -> dict[str, str]:
    """The clip's name alone, unless several questions share the clip."""
    clips = {key: key.rpartition("-")[0] for key in questions}
    uses = Counter(clips.values())
    return {key: clip if uses[clip] == 1 else key for key, clip in clips.items()}


def _benchmark_question(file: Path) -> GraspQuestion:
    record = read_json(file)
    clip = _field(record, "clip_file", str, str(file))
    video = _first_file(file.resolve().parent.parent / "video" / clip, file.parent / clip)
    return _from_qa(_field(record, "qa", dict, str(file)), file.stem, video, str(file))


def _from_qa(qa: Mapping[str, Any], id_: str, video: Path, where: str) -> GraspQuestion:
    question = _field(qa, "question", str, where)
    options = qa.get("options") or []
    if not isinstance(options, list) or not all(isinstance(option, str) for option in options):
        raise InputError(f'{where}: "options" must be a list of texts such as "B) Person 2".')
    columns = {"answer": _field(qa, "answer", str, where).strip(), "question_text": question}
    return GraspQuestion(id_, "\n".join([question, *options]), video, columns | _details(qa))


def _training_questions(path: Path, names: Collection[str]) -> list[GraspQuestion]:
    records = read_json(path)
    if not (isinstance(records, list) and isinstance(next(iter(records), []), list)):
        records = [records]  # A file of one line.
    used = {int(name) for name in names if name.isdecimal() and len(name) < 10}
    if used and (0 in used) == (len(records) in used):
        raise InputError(
            f"{path} has {len(records):,} questions, and the outputs are numbered from {min(used)} "
            f"to {max(used)}, so it is unclear which each number means. Number them from 0, or cut "
            "the file to the questions that were answered."
        )
    start = 1 if len(records) in used else 0
    return [
        _training_question(path, str(start + place), blocks, f"{path}, entry {place + 1}")
        for place, blocks in enumerate(records)
    ]


def _training_question(path: Path, id_: str, blocks: object, where: str) -> GraspQuestion:
    if not isinstance(blocks, list):
        raise InputError(f"{where} must be a list of video, text and meta blocks.")
    asked: list[str] = []
    targets: list[str] = []
    meta: dict[str, Any] = {}
    video = None
    for block in blocks:
        kind = _field(block, "type", str, where).strip().lower()
        if kind == "text":
            (targets if block.get("output") else asked).append(_field(block, "content", str, where))
        elif kind == "meta":
            meta |= block
        elif kind == "video":
            video = _training_video(path, _field(block, "path", str, where))
            meta |= {key: block.get(key) for key in ("start_seconds", "end_seconds")}
    if not asked or not targets:
        raise InputError(f'{where} needs a text block that asks, and one with "output": true.')
    target = "".join(targets)
    columns = {
        "answer": first_answer(target) or target.strip(),
        "question_text": meta.get("question_text") or "",
    }
    return GraspQuestion(id_, "\n".join(asked), video, columns | _details(meta), target)


def _training_video(path: Path, given: str) -> Path:
    """The archives are unpacked wherever the user likes; the published layout is two folders up."""
    folder = path.absolute().parent
    roots = [folder / "videos", folder, *(above / "videos" for above in folder.parents[:2])]
    return _first_file(*(root / given for root in roots))


def _details(record: Mapping[str, Any]) -> dict[str, Any]:
    kept = ("difficulty", "gt_events", "start_seconds", "end_seconds")
    details = {key: record[key] for key in kept if record.get(key) is not None}
    if category := text_of(record.get("category")):
        # The paper's joint categories J1 to J4 are C1 to C4 in the files.
        details["category"] = category = re.sub(r"^C(?=\d)", "J", category)
        details["kind"] = _KINDS.get(category[0], "other")
    return details


def _field(record: object, key: str, kind: type, where: str) -> Any:
    value = record.get(key) if isinstance(record, dict) else None
    if not isinstance(value, kind) or (key in ("question", "answer") and not str(value).strip()):
        wanted = "text" if kind is str else "object"
        raise InputError(f'{where} has no "{key}" {wanted}. Add it, or remove the entry.')
    return value


def _first_file(*places: Path) -> Path:
    return next((place for place in places if place.is_file()), places[0])


def _question_folder(path: Path) -> Path:
    return path / "json" if (path / "json").is_dir() else path


def _json_files(folder: Path) -> list[Path]:
    files = folder.iterdir() if folder.is_dir() else ()
    return sorted(f for f in files if f.suffix.lower() == ".json" and f.name[0] != ".")

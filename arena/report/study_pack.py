"""A study as a folder to hand out, with nothing in it that tells the models apart.

Every task has files of its own, named after it. All are encoded alike and at one size, and a
task's two sides are padded to one length.
"""

import csv
import json
import secrets
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path

import pandas as pd

from arena.core.content import Part
from arena.core.errors import InputError
from arena.core.media import Media
from arena.core.options import public
from arena.core.plain import Result
from arena.core.studies import Study, StudyTask
from arena.core.writing import write_table
from arena.jobs.study.options import StudyExportOptions
from arena.report import previews
from arena.storage.studies import load_contents, load_study, load_tasks

_LARGEST = {"image": 2048, "video": 1024}
_CLIP_FRAMES = 300
_LOCAL_FILES = "/data/local-files/?d="  # Where Label Studio serves a folder of its own machine.
_TAGS = {
    ".jpg": '<img src="{}" style="max-width: {}">',
    ".mp4": '<video src="{}" style="max-width: {}" controls loop muted playsinline></video>',
}
_MTURK = """<script src="https://assets.crowd.aws/crowd-html-elements.js"></script>
<crowd-form>
  <p>INSTRUCTIONS</p>
  ${prompt}
  <h3>${question}</h3>
  <div style="display: grid; grid-template-columns: 1fr 1fr; gap: 1em">
    <div>${left}</div>
    <div>${right}</div>
  </div>
  <select name="choice" required>
    <option value="">Choose</option>
    <option value="left">The left is better</option>
    <option value="tie">A tie</option>
    <option value="right">The right is better</option>
  </select>
</crowd-form>
"""
_LABEL_STUDIO = """<View>
  <HyperText name="prompt" value="$prompt" inline="true"/>
  <HyperText name="question" value="$question" inline="true"/>
  <View style="display: grid; grid-template-columns: 1fr 1fr; gap: 1em">
    <HyperText name="left" value="$left" inline="true"/>
    <HyperText name="right" value="$right" inline="true"/>
  </View>
  <Choices name="choice" toName="question" required="true" showInline="true">
    <Choice value="left"/>
    <Choice value="tie"/>
    <Choice value="right"/>
  </Choices>
</View>
"""


@dataclass(frozen=True)
class StudyPack(Result):
    study: str
    path: str
    tasks: int


@public(StudyExportOptions, "out")
def study_export(options: StudyExportOptions) -> StudyPack:
    """Write a study's tasks to a folder, for a spreadsheet, MTurk or Label Studio."""
    study, out = load_study(options.db, options.study), options.out.resolve()
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{options.out} is not an empty folder. Name a new one.")
    tasks = load_tasks(options.db, study)
    contents = load_contents(options.db, tasks)
    draft = out.with_name(f".{secrets.token_hex(8)}")
    try:
        (draft / "media").mkdir(parents=True)
        _write_tables(draft, study, _write_files(draft, tasks, contents), options.url)
        draft.replace(out)
    except OSError as error:
        raise InputError(f"{options.out} cannot be written: {error.strerror}.") from None
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return StudyPack(study.name, str(options.out), len(tasks))


def _write_files(
    folder: Path, tasks: Sequence[StudyTask], contents: Mapping[str, tuple[Part, ...]]
) -> pd.DataFrame:
    """Returns the rows of tasks.csv."""
    outputs = {part for task in tasks for part in contents[task.first] + contents[task.second]}
    sides = dict.fromkeys(_LARGEST, 0)
    for part in outputs:
        if isinstance(part, Media):
            sides[part.kind] = max(sides[part.kind], part.width, part.height)

    rows = {}
    for task in sorted(tasks, key=lambda task: task.prompt):  # So that previews are still cached.
        prompt = contents[task.prompt]
        inputs = [part for part in prompt if isinstance(part, Media)]
        files = {
            "left": [_encoded(part, sides) for part in contents[task.first]],
            "right": [_encoded(part, sides) for part in contents[task.second]],
            "inputs": [
                _encoded(part, {part.kind: max(part.width, part.height)}) for part in inputs
            ],
        }
        length = max((len(data) for _, data in files["left"] + files["right"]), default=0)
        text = "\n".join(part for part in prompt if isinstance(part, str))
        row = {"task": task.task, "rater": task.rater, "question": task.question, "prompt": text}
        for column, own in files.items():
            paths = []
            for number, (suffix, data) in enumerate(own, 1):
                paths.append(f"media/{task.task}-{column}-{number}{suffix}")
                if column != "inputs" and suffix != ".txt":
                    data += _padding(length - len(data), task.task)
                (folder / paths[-1]).write_bytes(data)
            row[column] = ";".join(paths)
        rows[task.task] = row
    table = pd.DataFrame([rows[task.task] for task in tasks])
    return table if table["inputs"].ne("").any() else table.drop(columns="inputs")


def _encoded(part: Part, sides: Mapping[str, int]) -> tuple[str, bytes]:
    if isinstance(part, str):
        return ".txt", part.encode(errors="replace")
    side = min(sides[part.kind], _LARGEST[part.kind])
    if part.kind == "video":
        return ".mp4", previews.clip(part, side, _CLIP_FRAMES).data
    return ".jpg", previews.still(part, side, True).data


def _padding(length: int, task: str) -> bytes:
    """An MP4's `free` box, which JPEG readers skip too. With it, no two tasks' files are equal."""
    content = task.encode() + bytes(length)
    return (8 + len(content)).to_bytes(4) + b"free" + content


def _write_tables(folder: Path, study: Study, table: pd.DataFrame, url: str | None) -> None:
    write_table(table.assign(choice=""), folder / "tasks.csv")
    rows = table.to_dict("records")
    hosted = f"{url.rstrip('/')}/" if url else ""
    # MTurk refuses emoji, and would take a byte-order mark for a part of the first name.
    with open(folder / "mturk.csv", "w", 1, "ascii", "xmlcharrefreplace", "") as file:
        cells = [_as_html(folder, row, hosted) for row in rows]
        writer = csv.DictWriter(file, list(cells[0]))
        writer.writeheader()
        writer.writerows(cells)
    listed = [
        {"data": _as_html(folder, row, hosted or _LOCAL_FILES) | {"list": row["rater"]}}
        for row in rows
    ]
    texts = {
        "instructions.txt": study.instructions + "\n",
        "mturk.html": _MTURK.replace("INSTRUCTIONS", _paragraph(study.instructions)),
        "label-studio.xml": _LABEL_STUDIO,
        "label-studio.json": json.dumps(listed, indent=1),
    }
    for name, text in texts.items():
        (folder / name).write_text(text, "utf-8", "replace")


def _as_html(folder: Path, row: Mapping[str, str], base: str) -> dict[str, str]:
    """Both platforms put a cell into their page as it is, so one layout serves any content."""

    def shown(column: str, width: str) -> str:
        pieces = []
        for path in map(Path, filter(None, row.get(column, "").split(";"))):
            if path.suffix in _TAGS:
                pieces.append(_TAGS[path.suffix].format(escape(base + path.as_posix()), width))
            else:
                pieces.append(_paragraph((folder / path).read_text("utf-8")))
        return "".join(pieces)

    return {
        "task": row["task"],
        "question": _paragraph(row["question"]),
        "prompt": _paragraph(row["prompt"]) + shown("inputs", "49%"),
        "left": shown("left", "100%"),
        "right": shown("right", "100%"),
    }


def _paragraph(text: str) -> str:
    """A dollar sign would start one of the platforms' variables."""
    safe = escape(text).replace("$", "&#36;").replace("\n", "&#10;")
    return f'<div style="white-space: pre-wrap">{safe}</div>'

import csv
import json
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import arena
from arena.core import video
from arena.core.media_files import media_from_file
from arena.storage.human_votes import load_answers
from arena.storage.studies import load_study, load_tasks
from tests.study.conftest import MODELS
from tests.study.people import answers_of

PROMPTS = ["red <b>fox</b> 🦊 ${left}", "=blue whale", "green tree"]


def speckled(rng, side):
    return Image.fromarray(rng.integers(0, 255, (side, side, 3), np.uint8))


def manifest(tmp_path, write):
    rng, rows = np.random.default_rng(0), []
    for number, prompt in enumerate(PROMPTS):
        for model in ("secret-one", "secret-two"):
            row = {"id": number, "prompt": prompt, "model": model}
            rows.append(row | write(tmp_path / f"{model}-{number}", model == "secret-one", rng))
    return pd.DataFrame(rows)


def edit(stem, is_one, rng):
    path = stem.with_suffix(".png" if is_one else ".jpg")
    exif = Image.Exif()
    exif[0x0131] = "secret maker"
    speckled(rng, 64 if is_one else 40).save(path, exif=exif, comment="secret")
    Image.new("RGB", (20, 20), "teal").save(source := stem.parent / "source.png")
    return {"file": str(path), "inputs": str(source)}


def clip(stem, is_one, rng):
    pytest.importorskip("av")
    first, *rest = (speckled(rng, 32 if is_one else 24) for _ in range(4 if is_one else 8))
    path = stem.with_suffix(".gif")
    step = 100 if is_one else 50
    first.save(path, save_all=True, append_images=rest, duration=step, comment="secret")
    return {"file": str(path)}


def text(stem, is_one, rng):
    return {"output": f"<script>{rng.integers(10**9)}</script> " + "and so on " * 9}


@pytest.mark.parametrize("write", [edit, clip, text])
def test_nothing_in_the_pack_tells_models_or_checks_apart(plan, db, tmp_path, write):
    plan(manifest(tmp_path, write), matches=3, raters=2, overlap=2, checks=2)
    pack = tmp_path / "pack"
    assert arena.study_export(pack, db=db).tasks == 10
    files = [path for path in pack.rglob("*") if path.is_file()]
    assert not any(b"secret" in path.read_bytes() or "secret" in path.name for path in files)
    tasks = pd.read_csv(pack / "tasks.csv")
    assert ("inputs" in tasks) == (write is edit)
    sides = [pack / path for path in (*tasks["left"], *tasks["right"])]
    assert len({(path.suffix, len(path.stem.replace("right", "left"))) for path in sides}) == 1
    if write is text:
        first = load_tasks(db, load_study(db))[0]
        assert (len(sides[0].read_text()) > 90) == bool(first.first_model)
    else:
        media = list(map(media_from_file, sides))
        assert len({(each.width, each.height) for each in media}) == 1
        assert len({each.digest for each in media}) == 20
        sizes = [path.stat().st_size for path in sides]
        assert sizes[:10] == sizes[10:]
    if write is clip:
        assert len({(video.duration(each), len(video.frames(each, 99, 8))) for each in media}) == 1

    mturk = (pack / "mturk.csv").read_text("ascii")
    assert not any(word in mturk for word in ("<b>", "<script>", "${"))
    row = next(csv.DictReader(mturk.splitlines()))
    assert all(f"${{{name}}}" in (pack / "mturk.html").read_text() for name in list(row)[1:])
    data = json.loads((pack / "label-studio.json").read_text())[0]["data"]
    shown = ElementTree.parse(pack / "label-studio.xml").iter("HyperText")
    assert all(data[tag.get("value")[1:]] for tag in shown)
    with pytest.raises(arena.InputError, match="not an empty folder"):
        arena.study_export(pack, db=db)


def test_a_changed_file_stops_the_export_and_leaves_nothing(plan, folder, db, tmp_path):
    plan()
    for path in (folder / "outputs/best").iterdir():
        Image.new("RGB", (9, 9)).save(path)
    with pytest.raises(arena.ArenaError, match="moved or changed"):
        arena.study_export(tmp_path / "pack", db=db)
    assert not (tmp_path / "pack").exists()


def test_an_import_is_whole_or_nothing_and_a_second_changes_nothing(plan, db, command):
    plan()
    answers = answers_of(db, MODELS)
    for column, value, message in [
        ("task", "t-unknown", "row 9: no study has the task 't-unknown'"),
        ("choice", "maybe", "row 9: the choice is 'maybe'"),
        ("rater", "", "row 9 names no rater"),
    ]:
        wrong = answers.copy()
        wrong.loc[7, column] = value
        wrong.to_csv("wrong.csv", index=False)
        refused = command("study", "import", "wrong.csv")
        assert refused.returncode == 2 and message in refused.stderr
    assert load_answers(db).empty

    assert arena.study_import(answers, db=db).new == 140
    stored = load_answers(db)
    again = arena.study_import(answers.assign(rater=answers["rater"].str.upper()), db=db)
    assert (again.new, again.known, again.notes) == (0, 140, ())
    changed = arena.study_import(answers.assign(choice="tie"), db=db)
    assert "140 answers differ" in changed.notes[0]
    assert load_answers(db).equals(stored)


def test_the_platforms_own_exports_are_read(plan, db, tmp_path):
    plan()
    one, two, three = answers_of(db, MODELS)["task"][:3]
    mturk = {"HITId": ["h1", "h2"], "WorkerId": "W1", "AssignmentStatus": ["Approved", "Rejected"]}
    mturk |= {"WorkTimeInSeconds": 7, "Input.task": [one, two], "Input.left": "<img>"}
    for answer in ({"Answer.choice": "right"}, {"Answer.taskAnswers": '[{"choice":"right"}]'}):
        pd.DataFrame(mturk | answer).to_csv(tmp_path / "batch.csv", index=False)
        assert "rejected work: 1" in arena.study_import(tmp_path / "batch.csv", db=db).notes[0]
    result = [{"from_name": "choice", "type": "choices", "value": {"choices": ["tie"]}}]
    done = [{"completed_by": 4, "result": result, "lead_time": 2.5, "was_cancelled": False}]
    exported = [
        {"id": n, "data": {"task": task, "left": "<img>", "list": "rater-1"}, "annotations": own}
        for n, (task, own) in enumerate([(two, done), (three, [])])
    ]
    (tmp_path / "project.json").write_text(json.dumps(exported))
    arena.study_import(tmp_path / "project.json", db=db)
    assert load_answers(db)[["task", "voter", "label", "seconds"]].to_numpy().tolist() == [
        [one, "W1", "b", 7.0],
        [two, "4", "tie", 2.5],
    ]

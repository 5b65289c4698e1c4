"""Identity and Quality, the two axes that need neither bodies nor a VLM."""

import importlib.util
import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, strategies as st
from PIL import Image, ImageEnhance

import arena
from arena.suites.mpie import scoring
from arena.suites.mpie.identity import FaceModel, identity, insightface_model
from tests.mpie.posed import record, store, write_lines, write_pack

ANN, BEN, CAT, NEW = np.eye(4)


def test_each_face_serves_one_portrait():
    portraits = {"R1": [ANN, CAT], "R2": [BEN]}
    assert identity(portraits, [BEN, ANN]) == (1, {"R1": 1, "R2": 1})
    assert identity(portraits, [ANN, ANN]) == (0.5, {"R1": 1, "R2": 0})
    assert identity(portraits, [CAT])[0] == identity(portraits, [])[0] == 0
    blend = (ANN + BEN) / np.sqrt(2)
    assert identity(portraits, [blend])[0] == pytest.approx(np.sqrt(0.5) / 2)


def test_a_weak_likeness_is_0_and_the_real_photograph_says_who_counts():
    faint = 0.24 * ANN + np.sqrt(1 - 0.24**2) * NEW
    assert identity({"R1": [ANN]}, [faint])[0] == 0
    portraits = {"R1": [ANN], "R2": [BEN], "R3": []}
    assert identity(portraits, [ANN], target=[ANN, NEW]) == (1, {"R1": 1})
    assert identity(portraits, [ANN], target=[]) == (None, {})


@given(st.integers(0, 10_000), st.integers(1, 4), st.integers(0, 4))
def test_the_order_of_faces_and_portraits_changes_nothing(seed, people, faces):
    rng = np.random.default_rng(seed)
    vectors = rng.normal(size=(people + faces, 3))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    portraits = {f"R{k}": [vectors[k]] for k in range(people)}
    score = identity(portraits, vectors[people:])[0]
    turned = dict(reversed(portraits.items()))
    assert identity(turned, rng.permutation(vectors[people:]))[0] == pytest.approx(score)


def write_onnx_pack(folder):
    """InsightFace's two networks in miniature: bright spots are faces, known by their colour."""
    onnx = pytest.importorskip("onnx")
    pytest.importorskip("insightface", exc_type=ImportError)
    heads = [(name, stride) for name in ("score", "box", "points") for stride in (8, 16, 32)]
    widths = {"score": 1, "box": 4, "points": 10}
    outputs = ", ".join(f"float[?,{widths[name]}] {name}{stride}" for name, stride in heads)
    values = {"box": "3,3,3,3", "points": "-1,-1,1,-1,0,0,-1,1,1,1"}
    nodes = ["bright = ReduceMax<axes=[1]>(image)", "shape = Constant<value=int64[2]{-1,1}>()"]
    for stride in (8, 16, 32):
        size = f"kernel_shape=[{stride},{stride}], strides=[{stride},{stride}]"
        nodes += [
            f"pool{stride} = AveragePool<{size}>(bright)",
            f"flat{stride} = Reshape(pool{stride}, shape)",
            f"gain{stride} = Constant<value=float[1,2]{{{int(stride == 32)},0}}>()",
            f"both{stride} = Mul(flat{stride}, gain{stride})",
            f"score{stride} = Reshape(both{stride}, shape)",
            f"zero{stride} = Sub(score{stride}, score{stride})",
        ]
        for name, numbers in values.items():
            tenths = ",".join(str(int(number) / 10) for number in numbers.split(","))
            nodes += [
                f"{name}_{stride} = Constant<value=float[1,{widths[name]}]{{{tenths}}}>()",
                f"{name}{stride} = Add(zero{stride}, {name}_{stride})",
            ]
    head = '<ir_version: 8, opset_import: ["": 13]>'
    models = {
        "detector": f"{head} g (float[1,3,h,w] image) => ({outputs}) {{{' '.join(nodes)}}}",
        "recogniser": f"{head} g (float[n,3,112,112] image) => (float[n,3] vector) "
        "{ vector = ReduceMax<axes=[2,3], keepdims=0>(image) }",
    }
    folder.mkdir()
    for name, text in models.items():
        onnx.save(onnx.parser.parse_model(text), folder / f"{name}.onnx")
    return folder


def spots(path, *colours):
    image = Image.new("RGB", (640, 640))
    for place, colour in enumerate(colours):
        image.paste(colour, (128 + 256 * place, 128, 160 + 256 * place, 160))
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path)


def test_an_onnx_pack_scores_a_packs_images(mesh, tmp_path):
    faces = write_onnx_pack(tmp_path / "faces")
    pack = write_pack(tmp_path / "pack", ["same", "swapped", "stranger"], ["hug__s1__T1"])
    for number, colour in enumerate(("red", "lime", "blue"), 1):
        spots(pack / f"images/hug/s1/R{number}_x.png", colour)
    drawn = {"same": ("red", "blue"), "swapped": ("blue", "red"), "stranger": ("red", "lime")}
    for model, colours in drawn.items():
        spots(pack / f"outputs/{model}/hug__s1__T1.png", *colours)
        store(pack, "mesh_v3", record(model_id=model))
    found = mesh(pack, "--faces", faces)
    scores = {row["model_id"]: row["identity"] for row in found["records"]}
    assert scores == pytest.approx({"same": 1, "swapped": 1, "stranger": 0.5}, abs=0.02)
    assert str(faces) in found["basis"]["identity"]

    (row,) = map(json.loads, (pack / "manifest.jsonl").read_text().splitlines())
    spots(pack / "real.png", "red", "lime")
    write_lines(pack / "manifest.jsonl", [{**row, "gt_relpath": "real.png"}])
    counted = {
        r["model_id"]: r["identity_by_portrait"] for r in mesh(pack, "--faces", faces)["records"]
    }
    assert counted["stranger"] == pytest.approx({"R1": 1, "R2": 1}, abs=0.02)

    (faces / "recogniser.onnx").unlink()
    with pytest.raises(arena.InputError, match="has no recogniser"):
        insightface_model(str(faces))
    (faces / "detector.onnx").write_text("not a network")
    with pytest.raises(arena.InputError, match="needs a face detector"):
        insightface_model(str(faces))


@pytest.mark.real
def test_real_faces_score_above_strangers_wherever_they_stand(tmp_path, monkeypatch):
    """dlib's weights behind the same seam, on the photograph that InsightFace ships."""
    dlib = pytest.importorskip("dlib")
    homes = {
        name: Path(importlib.util.find_spec(name).origin).parent
        for name in ("face_recognition_models", "insightface")
    }
    weights = homes["face_recognition_models"] / "models"
    detect = dlib.get_frontal_face_detector()
    align = dlib.shape_predictor(str(weights / "shape_predictor_5_face_landmarks.dat"))
    net = dlib.face_recognition_model_v1(str(weights / "dlib_face_recognition_resnet_model_v1.dat"))

    def embed(image):
        pixels = np.asarray(image)
        boxes = sorted(detect(pixels), key=lambda box: -box.area())
        return [np.array(net.compute_face_descriptor(pixels, align(pixels, b))) for b in boxes]

    photo = Image.open(homes["insightface"] / "data/images/t1.jpg")
    centres = [box.center() for box in detect(np.asarray(photo))]
    heads = [photo.crop((at.x - 80, at.y - 90, at.x + 80, at.y + 90)) for at in centres]
    for number in (0, 1):
        heads[number].save(tmp_path / f"{number}.png")
    for model, cast in {"same": (0, 1), "swapped": (1, 0), "strangers": (2, 3)}.items():
        image = Image.new("RGB", (640, 320), "grey")
        for place, number in enumerate(cast):
            changed = ImageEnhance.Color(heads[number].rotate(6).resize((200, 225))).enhance(0.5)
            image.paste(changed, (60 + 320 * place, 40))
        (tmp_path / "outputs" / model).mkdir(parents=True)
        image.save(tmp_path / "outputs" / model / "p.png")
        np.savez(tmp_path / "outputs" / model / "p.npz", vertices=[])
    prompt = {"id": "p", "prompt": "R1 beside R2", "input_images": ["0.png", "1.png"]}
    write_lines(tmp_path / "prompts.jsonl", [prompt])

    monkeypatch.setattr(scoring, "insightface_model", lambda name: FaceModel(name, name, embed))
    found = arena.mesh(
        tmp_path, faces="dlib", bodies=tmp_path / "outputs", db=tmp_path / "a.duckdb"
    )
    scores = {row["model_id"]: row["identity"] for row in found.records}
    assert scores["same"] > scores["strangers"] + 0.05
    assert scores["swapped"] == pytest.approx(scores["same"], abs=0.005)


def test_a_scorer_gives_quality_and_is_named(mesh, command, tmp_path):
    pack = write_pack(tmp_path / "pack", samples=["hug__s1__T1"])
    for model in "mn":
        store(pack, "mesh_v3", record(model_id=model))
    (tmp_path / "red.py").write_text(
        "def score(prompt, image):\n"
        "    assert prompt == 'R1 hugs R3, take 0.'\n"
        "    return image.getpixel((0, 0))[0] / 1000\n"
    )
    found = mesh(pack, "--judge", "python:red.py:score")
    assert {r["model_id"]: r["quality"] for r in found["records"]} == {"m": 0.2, "n": 0.1}
    shown = command("mesh", pack, "--judge", "python:red.py:score").stdout
    assert "red.py" in shown and "Only HPSv2's compare with the paper" in shown

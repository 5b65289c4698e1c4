"""From folders of images to scores, and on into comparisons."""

import io
import shutil
import threading
from contextlib import closing

import numpy as np
import pytest
from PIL import Image

import arena
from arena.core.errors import InputError, JudgeError, VerdictError
from arena.core.media_files import media_from_file
from arena.judges.spec import JudgeSpec
from arena.suites.mpie import SUITE, environment, front_ends, overlay, source
from arena.suites.mpie.bodies import unpack
from arena.suites.mpie.options import MeshOptions
from tests.fakes import FakeJudge, ratings
from tests.mpie import stand_in
from tests.mpie.posed import bodies, record, store, write_lines, write_pack, write_scenes


def on_cpu(checkout):
    given = {"multi_hmr": checkout, "suppress_duplicates": True, "judge": JudgeSpec(device="cpu")}
    return front_ends.front_end_of(MeshOptions(path=checkout, **given))


@pytest.fixture
def scenes(tmp_path):
    return write_scenes(tmp_path / "set")


@pytest.fixture
def checkout(tmp_path):
    return tmp_path / "hmr"


def order(path, colour):
    image = Image.open(path)
    image.putpixel((0, 0), colour)
    image.save(path)


def by_name(found, field):
    return {f"{r['model_id']}/{r['sample_id']}": r.get(field) for r in found["records"]}


def test_given_bodies_become_scores_overlays_and_sources(mesh, scenes, tmp_path):
    found = mesh(scenes, "--bodies", scenes / "outputs", "--overlays", "drawn")
    scores = by_name(found, "interaction")
    assert scores["sound/p0"] == 1 and scores["fused/p0"] < 0.7
    assert [row["model"] for row in found["models"]] == ["sound", "fused"]
    assert len(list(tmp_path.glob("drawn/*/p?.overlay.jpg"))) == 4

    db, image = tmp_path / "arena.duckdb", media_from_file(scenes / "outputs/fused/p1.png")
    assert list(source.stored(db)) == ["mesh:anatomy", "mesh:interaction"]
    assert list(ratings(arena.leaderboard(f"{db}#interaction"))) == ["sound", "fused"]
    measured = {media_from_file(path).digest for path in scenes.glob("outputs/*/*.png")}
    assert SUITE.stored_overlay(db).digests == measured
    assert overlay.stored_overlay(db, image).size == (768, 768)


def test_a_sure_judge_is_set_against_the_mesh(mesh, tmp_path):
    prompts = [{"id": kind, "prompt": "two people shaking hands", "kind": kind} for kind in "ab"]
    scenes = write_scenes(tmp_path / "set", prompts)

    class Fooled(FakeJudge):
        async def compare(self, prompt, first, second):
            return arena.Verdict(4.0 if first.model == "fused" else -4.0)

    arena.run(scenes, judge=Fooled())
    mesh(scenes, "--bodies", scenes / "outputs")
    found = arena.compare("arena.duckdb", "arena.duckdb#interaction", by="kind").to_dict()
    (comparison,) = found["comparisons"]
    assert comparison["spearman"] == pytest.approx(-1) and comparison["pair_accuracy"] == 0
    assert list(comparison["categories"]) == ["a", "b"]
    assert {match["prompt"] for match in comparison["disputes"]} == {"a", "b"}

    order(scenes / "outputs/fused/a.png", (1, 2, 3))
    arena.run(scenes, judge=Fooled())
    found = arena.compare("arena.duckdb", "arena.duckdb#interaction")
    assert found[0].pairs == 1 and "other images: fused/a." in " ".join(found.notes)


def test_missing_bodies_are_a_failure_and_changed_ones_are_measured_again(mesh, scenes):
    home = scenes / "outputs"
    mesh(scenes, "--bodies", home)
    (home / "sound/p0.npz").replace(home / "fused/p0.npz")
    found = mesh(scenes, "--bodies", home, code=3)
    scores = by_name(found, "interaction")
    assert (scores["fused/p0"], scores["sound/p0"]) == (1, None)
    assert found["failures"] == [f"sound/p0: {home / 'sound/p0.npz'} is missing."]


def test_a_crash_is_a_failure_and_nobody_is_0(mesh, scenes, checkout):
    options = *stand_in.write_checkout(checkout), "--suppress-duplicates"
    order(scenes / "outputs/fused/p0.png", stand_in.CRASH)
    order(scenes / "outputs/fused/p1.png", stand_in.NOBODY)
    found = mesh(scenes, *options, code=3)
    expected = {"fused/p0": None, "fused/p1": 0, "sound/p0": 1, "sound/p1": 1}
    assert by_name(found, "interaction") == expected
    assert found["failures"] == ["fused/p0: The front end crashed (exit status 9)."]

    (checkout / "mended").touch()
    (scenes / "outputs/sound").rename(scenes / "outputs/renamed")
    assert by_name(mesh(scenes, *options), "interaction")["fused/p0"] == 1
    assert stand_in.calls(checkout) == 4 + 1


def test_the_cache_is_by_front_end_and_track_but_not_by_prompt(mesh, tmp_path, checkout):
    scenes = write_scenes(tmp_path / "set", [{"id": "p", "prompt": "R1 and R2, not touching"}])
    options = stand_in.write_checkout(checkout)

    def first(*more):
        return mesh(scenes, *options, *more)["records"][0], stand_in.calls(checkout)

    twice, calls = first()
    assert twice["measurements"]["pen_inside_ratio"] > 0.3 and calls == 2
    assert twice["contact_intent"] == "forbidden"
    theirs, calls = first("--as-reference")
    assert (theirs["contact_intent"], calls) == ("required", 2)
    once, calls = first("--suppress-duplicates")
    assert once["measurements"]["n_detected_raw"] == 2 and calls == 4
    assert first("--track", "b")[1] == 6


def test_reconstruct_replaces_a_packs_mesh_scores_and_keeps_the_rest(mesh, tmp_path, checkout):
    pack = write_pack(tmp_path / "pack", ["m"], ["hug__s1__T1"])
    store(pack, "mesh_v3", record())
    store(pack, "mesh_v3", record(model_id="without-images"))
    store(pack, "hpsv2", {"ok": True, "hpsv2": 0.25}, "m", "hug__s1__T1")
    found = mesh(pack, *stand_in.write_checkout(checkout))
    anatomy = by_name(found, "anatomy")
    assert anatomy["m/hug__s1__T1"] < 1 and anatomy["without-images/hug__s1__T1"] is None
    assert by_name(found, "quality")["m/hug__s1__T1"] == 0.25


def test_multi_hmrs_canvas_is_undone_and_a_bug_fails_one_image(checkout):
    stand_in.write_checkout(checkout)
    front_end = on_cpu(checkout)

    def file(colour):
        saved = io.BytesIO()
        Image.new("RGB", (300, 500), colour).save(saved, "PNG")
        return saved.getvalue()

    with closing(front_ends.Reconstructor(front_end)) as worker:
        with pytest.raises(VerdictError, match="ValueError: a bug"):
            worker.reconstruct(file(stand_in.RAISE), "A")
        found = unpack(*worker.reconstruct(file("white"), "A"))
    assert np.allclose(found.joint_pixels, bodies(-0.55, 0.55, size=(300, 500)).joint_pixels)


def test_a_front_end_that_cannot_start_stops_the_run(mesh, scenes, checkout):
    options = stand_in.write_checkout(checkout)
    (checkout / "demo.py").write_text("import pyrender_not_there")
    with pytest.raises(JudgeError, match=r"(?s)did not start.*pyrender_not_there"):
        mesh(scenes, *options)
    (checkout / "models/smplx/SMPLX_NEUTRAL.npz").unlink()
    with pytest.raises(InputError, match=r"lacks models/smplx/SMPLX_NEUTRAL.npz"):
        mesh(scenes, *options)


def test_a_failed_set_up_is_never_taken_for_a_finished_one(tmp_path, monkeypatch):
    monkeypatch.setattr(environment, "user_cache_path", lambda name: tmp_path)
    monkeypatch.setattr(environment, "_base_python", lambda: "false")
    for _ in range(2):
        with pytest.raises(JudgeError, match="Setting up the mesh front end failed"):
            environment.prepare(threading.Event())
    assert len(list(tmp_path.glob("*/env-*"))) == 1


def test_the_open_front_end_measures_and_draws_but_ranks_nothing(
    mesh, scenes, checkout, monkeypatch, tmp_path
):
    stand_in.write_checkout(checkout)
    program = on_cpu(checkout).program
    monkeypatch.setattr(front_ends.FrontEnd, "program", program)
    mesh(scenes, "--bodies", scenes / "outputs")
    found = mesh(scenes, "--overlays", "drawn")
    assert [row["model"] for row in found["models"]] == ["fused", "sound"]
    for row in (*found["models"], *found["records"]):
        assert row["anatomy"] is None and row["interaction"] is None
    assert [row["measurements"]["n_detected_raw"] for row in found["records"]] == [2] * 4
    assert len(list(tmp_path.glob("drawn/*/p?.overlay.jpg"))) == 4
    assert not source.stored(tmp_path / "arena.duckdb")
    pictures = list(scenes.glob("outputs/*/p0.png"))
    for rank in (
        lambda: arena.leaderboard("arena.duckdb#anatomy"),
        lambda: arena.leaderboard("arena.duckdb#interaction"),
        lambda: source.selectors(tmp_path / "arena.duckdb", "mesh"),
        lambda: arena.run(scenes, judge="mesh:anatomy"),
        lambda: arena.best_of("two people", pictures, judge="mesh:interaction"),
    ):
        with pytest.raises(InputError, match=r"but no scores.*--multi-hmr"):
            rank()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--track", "C"], "Give A or B"),
        (["--suppress-duplicates"], "Add --multi-hmr"),
        (["--max-side", "512"], "Add --judge"),
        (["--bodies", "nowhere"], "holds no bodies"),
        (["--judge", "mesh:anatomy"], "need one VLM"),
        (["--cluster", "nothing"], "no column 'nothing'"),
    ],
)
def test_wrong_options_are_refused_before_any_work(mesh, scenes, options, message):
    with pytest.raises(InputError, match=message):
        mesh(scenes, *options)


def test_an_overlay_stays_in_its_folder(mesh, scenes, tmp_path):
    image = scenes / "outputs/sound/p0.png"
    row = {"prompt_id": "../../x", "prompt": "two people", "model": "..", "file": str(image)}
    options = stand_in.write_checkout(tmp_path / "hmr")
    mesh(write_lines(tmp_path / "table.jsonl", [row]), *options, "--overlays", "drawn")
    (path,) = tmp_path.rglob("*.overlay.jpg")
    assert path.relative_to(tmp_path).parts == ("drawn", "%2E.", "%2E.%2F..%2Fx.overlay.jpg")
    mesh(tmp_path / "table.jsonl", *options, "--overlays", "drawn")
    path.write_bytes(b"marked up by hand")
    with pytest.raises(InputError, match="would be lost"):
        mesh(tmp_path / "table.jsonl", *options, "--overlays", "drawn")


def test_samples_are_scored_apart_and_each_prompt_weighs_the_same(mesh, scenes):
    home = scenes / "outputs"
    sources = {"p0/1": "sound/p0", "p0/2": "sound/p1", "p0/3": "sound/p0", "p1/1": "fused/p1"}
    for name, source_ in sources.items():
        for ending in (".png", ".npz"):
            (scenes / "seeds/mixed" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(home / f"{source_}{ending}", scenes / f"seeds/mixed/{name}{ending}")
    layout = "--layout", "{model}/{id}/{sample}.png", "--prompts", scenes / "prompts.jsonl"
    found = mesh(scenes / "seeds", *layout, "--bodies", scenes / "seeds", "--overlays", "drawn")
    scores = {f"{r['sample_id']}/{r['sample']}": r["interaction"] for r in found["records"]}
    assert list(scores) == list(sources) and scores["p0/2"] == 1 > scores["p1/1"]
    mean = found["models"][0]["interaction"]
    assert (mean["score"], mean["n"]) == (pytest.approx((1 + scores["p1/1"]) / 2), 4)
    assert (scenes.parent / "drawn/mixed/p0/3.overlay.jpg").exists()
    assert len(source.stored(scenes.parent / "arena.duckdb")["mesh:anatomy"].scores) == 4


def test_a_damaged_image_is_a_failure_that_later_commands_know_of(command, scenes):
    (scenes / "outputs/fused/p0.png").write_bytes(b"")
    done = command("mesh", scenes, "--bodies", scenes / "outputs")
    assert done.returncode == 3 and "fused/p0" in done.stderr
    absent = source.load(scenes.parent / "arena.duckdb", "interaction").absent
    assert absent.to_numpy().tolist() == [["p0", "fused", "", "damaged"]]


def test_a_model_gains_nothing_by_leaving_out_its_worst_image(mesh, scenes):
    home = scenes / "outputs"
    shutil.copy(home / "sound/p1.npz", home / "fused/p1.npz")
    before = mesh(scenes, "--bodies", home)["models"][1]["interaction"]["score"]
    (home / "fused/p0.png").unlink()
    found = mesh(scenes, "--bodies", home)
    after = found["models"][1]
    assert (after["model"], after["images"]) == ("fused", 1)
    assert after["interaction"]["score"] == 0.5 < before
    assert "count as 0" in " ".join(found["notes"])
    absent = source.load(scenes.parent / "arena.duckdb", "interaction").absent
    assert absent.to_numpy().tolist() == [["p0", "fused", "", "missing"]]


def test_a_sample_that_a_model_usually_has_is_missing_where_it_lacks(mesh, scenes):
    for name in ("p0/1", "p0/2", "p1/1", "p1/2", "p2/1"):
        (scenes / "seeds/m" / name).parent.mkdir(parents=True, exist_ok=True)
        for ending in (".png", ".npz"):
            shutil.copy(scenes / f"outputs/sound/p0{ending}", scenes / f"seeds/m/{name}{ending}")
    rows = [{"id": f"p{n}", "prompt": "two people shaking hands"} for n in range(3)]
    layout = (
        "--layout",
        "{model}/{id}/{sample}.png",
        "--prompts",
        write_lines(scenes / "p.jsonl", rows),
    )
    found = mesh(scenes / "seeds", *layout, "--bodies", scenes / "seeds")
    assert found["models"][0]["interaction"]["score"] == pytest.approx(2.5 / 3)

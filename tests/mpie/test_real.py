"""The open front end, in the environment that arena sets up, on real generated people."""

import shutil

import pytest
from PIL import Image

import arena
from tests.mpie.posed import write_lines
from tests.ray_cluster import two_nodes

pytestmark = [pytest.mark.real, pytest.mark.timeout(2400)]

PROMPTS = {"couple_hugging_01": "couple hugging", "person_jogging_01": "person jogging"}


@pytest.fixture(scope="module")
def people(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("people")
    write_lines(folder / "prompts.jsonl", [{"id": i, "prompt": p} for i, p in PROMPTS.items()])
    for model in ("blank", "dall-e3", "sdxl"):
        (folder / model).mkdir()
    Image.new("RGB", (256, 256), "grey").save(folder / "blank" / "couple_hugging_01.png")
    for model in ("dall-e3", "sdxl"):
        for name in PROMPTS:
            shutil.copy(data / "anatomy-t2i" / "outputs" / model / f"{name}.jpg", folder / model)
    return folder


@pytest.fixture(scope="module")
def alone(people):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OMP_NUM_THREADS", "1")  # As on a node of one CPU, so that sums agree.
        yield arena.mesh(people, db=people / "alone.duckdb")


def test_people_are_found_where_they_are(alone):
    assert not alone.failures
    hug, jog = ({r["model_id"]: r for r in alone.records if r["sample_id"] == p} for p in PROMPTS)
    assert hug["blank"]["measurements"]["recon_fail"]
    for model in ("dall-e3", "sdxl"):
        assert hug[model]["measurements"]["n_detected_raw"] == 2
        assert hug[model]["measurements"]["min_surf_dist"] < 0.2
        assert jog[model]["measurements"]["n_expected"] == 1 and jog[model]["anatomy"] is None


def test_a_ray_cluster_gives_the_same_measurements_although_a_node_dies(alone, people, caplog):
    pytest.importorskip("ray")
    with two_nodes() as cluster:
        killed = []

        def kill_after_the_first(done, total):
            if not killed:
                killed.append(done)
                cluster.kill_worker_node()

        spread = arena.mesh(
            people, db=people / "ray.duckdb", ray=cluster.address, progress=kill_after_the_first
        )
    assert "Lost a Ray actor" in caplog.text
    assert not spread.failures and spread.records == alone.records

"""Measurements on real body meshes: Anny's, which the open front end ships."""

import io

import numpy as np
import pytest
from PIL import ImageDraw

from arena.core.errors import InputError
from arena.suites.mpie import overlay
from arena.suites.mpie.bodies import from_arrays, pack, read_npz, sample, unpack
from arena.suites.mpie.contact import contains
from arena.suites.mpie.formulas import anatomy, interaction
from arena.suites.mpie.measure import bodies_on_track, measure, on_track
from arena.suites.mpie.structure import part_score
from arena.suites.mpie.worker.fitting import Keypoints, fit
from arena.suites.mpie.worker.rig import BONES
from arena.suites.mpie.worker.skeleton import SMPLX_JOINTS, default_camera, project
from tests.mpie.posed import (
    APART,
    DARK,
    FUSED,
    SIZE,
    TOUCHING,
    arrays,
    bodies,
    person,
    picture,
    rig,
    scene,
)


def measured(*people, expected=2):
    found = bodies(*people)
    return measure(picture(found), found, expected)


def with_limb(line):
    found, image = bodies(0.0), scene((0.0,)).copy()
    ImageDraw.Draw(image).line(line, DARK, 15)
    return image, found


LOOSE_LIMB = [(95, 230), (110, 300)]
THIRD_LEG = [(192, 200), (280, 270)]


def test_apart_touching_and_fused_are_told_apart():
    apart, touching, fused = measured(*APART), measured(*TOUCHING), measured(*FUSED)
    assert apart.min_surf_dist == pytest.approx(1.8 - 2 * rig().vertices[:, 0].max(), abs=0.02)
    assert (apart.pen_inside_ratio, apart.pen_vert_ratio, apart.pen_volume_m3) == (0, 0, 0)
    assert touching.min_surf_dist < 0.02 and touching.pen_inside_ratio < 0.02
    assert fused.pen_inside_ratio > 0.3 and fused.pen_volume_m3 > 0.1

    assert [interaction(m, "required") for m in (apart, touching)] == pytest.approx([0.65, 1])
    assert [interaction(m, "forbidden") for m in (apart, touching)] == pytest.approx([1, 0.55])
    assert interaction(fused, "unspecified") < 0.3
    assert anatomy(fused) < anatomy(touching)


def test_one_behind_the_other_is_no_penetration():
    found = measured(0.0, person(0.0, depth=4.0))
    assert found.pen_inside_ratio == 0 and found.min_surf_dist > 0.4


def test_one_touching_pair_satisfies_a_group():
    found = measured(-1.1, 0.0, person(1.0, depth=6.0), expected=3)
    assert interaction(found, "required") == 1


def test_inside_agrees_with_trimesh():
    trimesh = pytest.importorskip("trimesh")
    body, other = person()[0], person(0.05, turns={"root": (0, 0.4, 0)})[0]
    points = sample(other, 200, 0)
    expected = trimesh.Trimesh(body, rig().faces, process=False).contains(points)
    assert 20 < expected.sum() < 180
    assert contains(body, rig().faces, points).tolist() == expected.tolist()


def test_a_loose_extra_limb_is_an_orphan():
    clean, extra = measured(0.0, expected=1), measure(*with_limb(LOOSE_LIMB), 1)
    assert (clean.anat_n_leftover_blobs, extra.anat_n_leftover_blobs) == (0, 1)
    assert clean.anat_leftover_frac < 0.01 and extra.anat_orphan_frac > 0.1
    assert anatomy(extra) < anatomy(clean) - 0.1


def test_an_attached_extra_limb_is_leftover_but_too_small_for_the_papers_threshold():
    extra = measure(*with_limb(THIRD_LEG), 1)
    assert 0.1 < extra.anat_leftover_frac < 0.55
    assert extra.anat_n_leftover_blobs == 0


def test_structure_cues():
    assert measured(-0.9, person(0.9, scale=0.6)).S_anat_scale < 0.1
    assert measured(-0.06, 0.06).S_anat_ownership < 0.7
    apart = measured(*APART)
    assert (apart.S_anat_scale, apart.S_anat_ownership, apart.S_anat_part_mesh) == (1, 1, 1)
    elbows = dict.fromkeys(("lowerarm01.L", "lowerarm01.R"), (0.8, 0, 0))
    sunk = person(turns={"upperarm01.L": (0, 0, 1.1), "upperarm01.R": (0, 0, -1.1), **elbows})
    assert part_score(bodies(sunk)) < 1


def test_too_few_and_too_many_people():
    short = measured(0.0)
    assert short.under_detect and short.min_surf_dist is None
    assert interaction(short, "unspecified") == 0.5 and anatomy(short) <= 0.6

    crowd = from_arrays({**arrays(-0.9, -0.89, 0.9), "scores": np.array([0.9, 0.2, 0.8])}, SIZE, "")
    found = measure(picture(crowd), crowd, 2)
    assert (found.n_detected_raw, found.pen_inside_ratio) == (3, 0)


@pytest.mark.parametrize("people", [(), ((person()[0] * np.nan, person()[1]),)])
def test_nobody_or_a_broken_body_scores_0(people):
    image, found = scene((0.0,)), bodies(*people)
    result = measure(image, found, 2)
    assert result.recon_fail and anatomy(result) == interaction(result, "forbidden") == 0
    assert overlay.draw(image, found, 2).size == (768, 768)


def test_track_b_keeps_the_bodies_on_the_people():
    size = (400, 300)
    found = bodies(*TOUCHING, size=size)
    image = on_track(picture(found, size), "B")
    assert image.size == (1024, 1024)
    for x, y in bodies_on_track(found, size, "B").joint_pixels[:, :4].reshape(-1, 2):
        assert image.getpixel((x, y)) == pytest.approx(DARK, abs=20)


@pytest.mark.parametrize("size", [(1, 1), (3, 900)])
def test_odd_image_sizes_and_bodies_behind_the_camera(size):
    found = bodies(0.0, person(depth=-1.0), size=size)
    image = scene((0.0,)).resize(size)
    assert 0 <= anatomy(measure(image, found, 2)) <= 1
    assert max(overlay.draw(image, found, 2).size) == 768


def test_the_overlay_marks_the_body_and_each_kind_of_leftover():
    def colour(line, at):
        return overlay.draw(*with_limb(line), 1).getpixel((2 * at[0], 2 * at[1]))

    red, green, blue = colour(LOOSE_LIMB, (102, 265))
    assert red > 2 * green and green == pytest.approx(blue, abs=10)
    red, green, blue = colour(THIRD_LEG, (265, 258))
    assert red > green > 2 * blue
    red, _, blue = colour(THIRD_LEG, (185, 160))
    assert blue > red + 40


def test_fitting_recovers_a_pose():
    turns = np.zeros((len(BONES), 3))
    turns[BONES.index("upperarm01.L")] = 0, 0, -1.2
    turns[BONES.index("lowerleg01.R")] = 0.9, 0, 0
    place, camera = np.array([0.4, 0.1, 3.5]), default_camera(*SIZE)
    points = rig().skin(rig().keypoints, rig().keypoint_weights, turns[None])[0]
    seen = Keypoints(project(points + place, camera), points - points[11:13].mean(0), np.ones(17))
    errors = np.linalg.norm(fit(rig(), seen, camera)[1] - rig().body(turns, place)[1], axis=1)
    assert errors.mean() < 0.04


def npz(**changes):
    file = io.BytesIO()
    np.savez(file, **{k: v for k, v in {**arrays(0.0), **changes}.items() if v is not None})
    return file.getvalue()


def test_npz_takes_smplx_joints_and_quads():
    smplx = np.zeros((1, 127, 3))
    smplx[0, SMPLX_JOINTS] = person()[1]
    found = read_npz(npz(joints=smplx, faces=np.array([[0, 1, 2, 3]])), SIZE, "x.npz")
    assert np.array_equal(found.joints[0], person()[1])
    assert found.faces.tolist() == [[0, 1, 2], [0, 2, 3]]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"faces": None}, "no 'faces' array"),
        ({"faces": np.array([[0, 1, 10**6]])}, "vertices from 0 to"),
        ({"joints": np.zeros((1, 17, 3))}, "17 joints a person"),
        ({"vertices": np.zeros((5, 3))}, r"'vertices' is float64 of shape \(5, 3\)"),
        ({"scores": np.array([{}], object)}, "not a readable .npz"),
        ({"camera": np.zeros((3, 3))}, "positive focal lengths"),
    ],
)
def test_a_wrong_npz_is_named(changes, message):
    with pytest.raises(InputError, match=rf"x\.npz.*{message}"):
        read_npz(npz(**changes), SIZE, "x.npz")


def test_packing_moves_no_vertex_by_half_a_millimetre():
    found = bodies(0.0, person(3.0, depth=40.0))
    assert np.abs(unpack(*pack(found)).vertices - found.vertices).max() < 5e-4
    assert len(unpack(*pack(bodies()))) == 0

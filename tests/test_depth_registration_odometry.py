"""The geometry and the metrics of the three tracks that have no lesson."""

import math
from dataclasses import replace

import numpy as np
import papermill
import pytest
import torch
from conftest import ROOT

from course_lib import ops
from course_lib.data import Samples
from course_lib.data.scenes import make_room
from course_lib.hackathon.event import create
from course_lib.hackathon.handout import run_baseline
from course_lib.hackathon.tracks.depth import DepthTrack, relative_error
from course_lib.hackathon.tracks.driving import read_sweeps, skewed
from course_lib.hackathon.tracks.motions import motion_between, moved, passes, pose_errors
from course_lib.hackathon.tracks.odometry import (
    MotionSearch,
    OdometryTrack,
    upper_parts,
)
from course_lib.hackathon.tracks.registration import RegistrationTrack
from course_lib.teaching.grading.answers import Answers
from course_lib.teaching.grading.cells import cells_of
from course_lib.teaching.masters import solved_notebook


def gaps(points, others):
    return ops.knn(points, others, 1)[0][..., 0]


def test_true_depth_lands_on_the_room():
    sample = DepthTrack().sample(np.random.default_rng(1))[0]
    room, focal = make_room(1), float(sample.focals)
    camera = replace(room.cameras[0].resized(96), fx=focal, fy=focal)
    points = camera.back_project(sample.depth)[sample.depth > 0]
    assert len(points) > 0.8 * 72 * 96 and room.caster.distance(points).max() < 1e-3


def test_relative_error_by_hand():
    truth = torch.tensor([[[2.0, 4.0, 0.0]], [[0.0, 0.0, 0.0]]])
    predicted = torch.tensor([[[2.2, 2.8, 9.0]], [[1.0, 1.0, 1.0]]])
    assert relative_error(predicted, truth).tolist() == pytest.approx([0.2, 0])


def test_true_flow_lands_on_the_scan_but_on_none_of_its_points():
    pairs = RegistrationTrack().generate(0, 4)
    landed = pairs.points + pairs.flow
    left = gaps(landed, pairs.next_points)
    assert left[pairs.visible].mean() < 0.03 < 0.05 < left[~pairs.visible].mean()
    assert left.min() > 1e-4 and 0.2 < pairs.visible.float().mean() < 0.6
    assert (landed - pairs.next_points).norm(dim=2).mean() > 0.5


def test_figures_bend_without_tearing():
    pairs = RegistrationTrack().generate(1, 4)
    before, rows = (found[..., 1:] for found in ops.knn(pairs.points, pairs.points, 4))
    landed = pairs.points + pairs.flow
    after = (ops.gather(landed, rows) - landed[:, :, None]).norm(dim=-1)
    assert (after - before).abs().median() < 0.005
    assert (ops.rigid.rigid_fit(pairs.points, landed) - landed).norm(dim=2).mean() > 0.1


def test_motions_by_hand():
    motion = torch.tensor([[1, 2, 3, 0, 0, math.pi / 2]])
    corners = torch.eye(3)[None]
    expected = torch.tensor([[[1.0, 3, 3], [0, 2, 3], [1, 2, 4]]])
    torch.testing.assert_close(moved(corners, motion), expected)
    torch.testing.assert_close(motion_between(corners, expected), motion)


def test_pose_errors_and_recall_by_hand():
    truth = torch.tensor([[0, 0, 0, 0, 0, math.radians(179.0)]]).expand(2, 6)
    predicted = torch.tensor([[0.09, 0.12, 0, 0, 0, 0], [0, 0, 0, 0, 0, math.radians(-179)]])
    predicted[0, 5] = truth[0, 5]
    metres, degrees = pose_errors(predicted, truth)
    assert [*metres, *degrees] == pytest.approx([0.15, 0, 0, 2], abs=1e-4)
    assert passes(predicted, truth).sum(1).tolist() == [3, 2]
    track = OdometryTrack()
    records = track.records(Samples(motions=predicted), Samples(motions=truth))
    assert track.score(records) == pytest.approx(5 / 12)


def test_skew_by_hand():
    """A quarter of a sweep after pointing ahead, a car at 8 m/s has gone 0.2 m."""
    points = np.array([[10.0, 0, 0], [0, 10, 0], [0, -10, 0]])
    np.testing.assert_allclose(skewed(points, 8, 0), [[10, 0, 0], [-0.2, 10, 0], [0.2, -10, 0]])
    assert skewed(points, 0, 0.4)[1, 0] == pytest.approx(10 * math.sin(0.01))


def from_the_odometry_starter(name):
    starter = solved_notebook(ROOT / "solutions/hackathon/odometry.py", checked=False)
    answers = Answers(cells_of(starter), [name])
    steps = (answers.steps[index] for index in sorted(answers.dependencies[name]))
    exec("\n".join(step.statement.source for step in steps), namespace := {})
    return namespace[name]


def test_the_true_motion_aligns_the_sweeps():
    pairs = OdometryTrack().generate(0, 6)
    high = upper_parts(pairs)
    before, after = (
        gaps(moved(high.points, motions), high.next_points).median()
        for motions in (0 * pairs.motions, pairs.motions)
    )
    assert 0.05 < after < 0.45 and after < 0.5 * before
    refined = from_the_odometry_starter("refined")
    metres, degrees = pose_errors(refined(pairs, pairs.motions), pairs.motions)
    assert metres.median() < 0.2 and degrees.median() < 1


def test_the_search_names_the_candidate_that_moved_a_cloud():
    model = from_the_odometry_starter("Correlator")()
    model.describe = torch.nn.Identity()
    points = 20 * torch.rand(2, 200, 3, generator=torch.Generator().manual_seed(0)) - 10
    motions = torch.tensor([[-5, 2.5, 0, 0, 0, math.radians(20)], [1.25, 0, 0, 0, 0, 0]])
    found = MotionSearch(model).best(Samples(points=points, next_points=moved(points, motions)))
    torch.testing.assert_close(found, motions)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({}, None),
        ({"focals": np.ones(3)}, r"test.npz.*focals must be shaped \(4,\)"),
        ({"images": np.ones((4, 6, 9, 3), np.uint8)}, r"images must be shaped \(4, 6, 8, 3\)"),
        ({"images": np.ones((4, 6, 8, 3))}, "must be uint8"),
        ({"depth": np.full((4, 6, 8), np.nan)}, "depth .*NaN"),
        ({"depth": None}, "lacks an entry.*depth"),
    ],
)
def test_an_event_from_own_arrays(change, cause, tmp_path):
    for split, count, other in (("train", 5, {}), ("test", 4, change)):
        arrays = {"images": np.ones((count, 6, 8, 3), np.uint8), "focals": np.ones(count)}
        arrays |= {"depth": np.ones((count, 6, 8))} | other
        np.savez(tmp_path / split, **{k: v for k, v in arrays.items() if v is not None})
    if cause:
        with pytest.raises(ValueError, match=cause):
            create(tmp_path / "event", "depth", "smoke", 1, tmp_path)
    else:
        pack = create(tmp_path / "event", "depth", "smoke", 1, tmp_path)
        run_baseline(tmp_path / "event", tmp_path / "b.safetensors", ROOT)
        assert pack.form.read(tmp_path / "b.safetensors").depth.shape == (4, 6, 8)


def test_unusable_sweeps_are_refused(tmp_path):
    with pytest.raises(ValueError, match="has 0"):
        read_sweeps(tmp_path)
    for name in "abc":
        np.array([[8000, 0, 0, 0.5]], "<f4").tofile(tmp_path / f"{name}.bin")
    with pytest.raises(ValueError, match=r"a\.bin.*in metres"):
        read_sweeps(tmp_path)


@pytest.mark.full
def test_the_starter_aligns_real_sweeps(real_data, tmp_path):

    starter = solved_notebook(ROOT / "solutions/hackathon/odometry.py", checked=False)
    parameters = {"SCALE": "smoke", "SCANS": str(real_data / "kitti_consecutive")}
    done = papermill.execute_notebook(starter, None, parameters, progress_bar=False, cwd=tmp_path)
    printed = [output.get("text", "") for cell in done.cells for output in cell.get("outputs", [])]
    assert any("differs from 0 → 2" in text for text in printed)  # the outcome cell judges it

"""From a user's folder to a run, a report, and answers for new files."""

import csv
import itertools
import json
import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import laspy
import numpy as np
import pytest
import torch
import trimesh
from browsing import assert_drawn, list_clipped_texts, until
from conftest import ROOT
from own_data import TINY, blob, survey, write_las, write_objects

from course_lib import data, project, training
from course_lib.cli import main
from course_lib.outputs import lock_directory
from course_lib.project.answers import chances
from course_lib.project.stored import open_run

QUIET = {"progress_bar": False, "device": "cpu"}
BRISK = QUIET | {"epochs": 8, "batch_size": 4, "learning_rate": 0.02}
NETWORK = """
from torch import nn

class Net(nn.Module):
    def __init__(self, classes):
        super().__init__()
        self.head = nn.Linear(3, classes)

    def forward(self, points):
        print("a line left over from debugging")
        return self.head(5 * points.abs().amax(1))
"""


def rows_of(capsys):
    printed = capsys.readouterr()
    return list(csv.reader(printed.out.splitlines())), printed.err


def y_up_with_an_index(points):
    return np.c_[np.full(len(points), 7), points[:, [0, 2, 1]] * [1, 1, -1]]


@pytest.fixture(scope="module")
def objects(tmp_path_factory):
    """A folder that needs an up axis and a read option, and beside it a run."""
    home = tmp_path_factory.mktemp("objects")
    folder = write_objects(home / "objects", form=y_up_with_an_index)
    reading = {"up": "y", "read_options": {"columns": "_ x y z"}}
    project.train("pointnet", folder, home / "run", options=TINY, **reading, **BRISK)
    return folder, home / "run"


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    home = tmp_path_factory.mktemp("scans")
    for seed in range(6):
        write_las(home / f"scans/{seed}.las", *survey(seed))
    (home / "scans/5.las").write_bytes(b"LASF, and no more")  # the only test file
    with pytest.warns(UserWarning, match=r"Skipped .*5\.las"):
        project.train(
            "pointnet-scenes", home / "scans", home / "run", options=TINY, **BRISK | {"epochs": 25}
        )
    return home / "scans", home / "run"


def test_prediction_repeats_what_training_did_to_a_file(objects, capsys):
    folder, run = objects
    dataset = data.load(folder, up="y", columns="_ x y z")
    expected = chances(open_run(run, None, None, "cpu"), dataset.test).amax(-1)
    assert main(["predict", str(run), *map(str, dataset.test_files)]) == 0
    (header, *rows), _ = rows_of(capsys)
    assert header == ["file", "label", "confidence"]
    assert [row[:2] for row in rows] == [[str(p), p.parent.name] for p in dataset.test_files]
    assert [float(row[2]) for row in rows] == pytest.approx(expected.tolist(), abs=2e-4)
    metrics = json.loads((run / "metrics.json").read_text())
    assert (metrics["classes"], metrics["seed"]) == (["flat", "long", "tall"], 0)
    assert metrics["preprocessing"]["points"] == 1024 and "torch" in metrics["versions"]


def test_a_mesh_gets_one_answer_in_any_unit_and_format(objects, tmp_path):
    for suffix in ("off", "obj", "ply"):
        for unit in (1, 1000):
            mesh = trimesh.creation.box([0.1, 1, 0.1]).apply_translation([3, 2, 1])
            mesh.apply_scale(unit).export(tmp_path / f"{unit}.{suffix}")
    found = project.predict(objects[1], tmp_path)
    assert [one.label for one in found] == ["tall"] * 6
    assert np.ptp([one.confidence for one in found]) < 1e-3
    assert project.predict(objects[1], tmp_path / "1.off", up="z")[0].label != "tall"


def test_an_unreadable_file_is_named_and_the_rest_are_answered(objects, tmp_path, capsys):
    folder, run = objects
    (bad := tmp_path / "bad.ply").write_text("ply")
    assert main(["predict", str(run), str(bad), str(folder / "flat/0.xyz")]) == 1
    rows, errors = rows_of(capsys)
    assert [row[1] for row in rows] == ["label", "flat"] and "bad.ply" in errors
    with pytest.warns(UserWarning, match=r"bad\.ply"):
        assert len(project.predict(run, [bad, folder / "flat/0.xyz"])) == 1
    with pytest.raises(ValueError, match=r"bad\.ply"):
        project.predict(run, bad)


def test_training_goes_on_without_unreadable_files(tmp_path, capsys):
    folder = write_objects(tmp_path / "objects", count=5)
    (folder / "flat/1.xyz").write_text("")
    (folder / "tall/0.ply").symlink_to("gone.ply")
    for run in ("first", "cached"):
        command = ["train", "pointnet", "--data", str(folder), "--scale", "smoke"]
        assert main([*command, "--out", str(tmp_path / run)]) == 0
        assert re.search(r"(?s)1\.xyz: .*empty.*0\.ply: ", capsys.readouterr().err)
    with pytest.warns(UserWarning, match="Skipped"):
        dataset = data.load(folder, skip_bad=True)
    names = [dataset.classes[label] for label in dataset.train.labels]
    assert names == [path.parent.name for path in dataset.train_files] and len(names) == 11
    for path in (folder / "long").iterdir():
        path.write_text("")
    with pytest.raises(ValueError, match=r"Mend or remove(?s:.*)long"):  # a class is lost
        data.load(folder, skip_bad=True)


def test_evaluation_gives_the_score_of_training_and_matches_classes_by_name(objects, tmp_path):
    run = objects[1]
    assert project.evaluate(run) == {
        "accuracy": json.loads((run / "metrics.json").read_text())["test_accuracy"],
        "class_accuracy": 1,
        "samples": 6,
        "report": run / "report.html",
    }
    other = write_objects(tmp_path / "other", form=y_up_with_an_index, count=3)
    (other / "flat").rename(other / "wide")  # every class's number moves
    with pytest.warns(UserWarning, match="new to this run: wide"):
        scores = project.evaluate(run, other, everything=True, report=tmp_path / "other.html")
    assert (scores["accuracy"], scores["samples"]) == (1, 6)
    with pytest.warns(UserWarning, match="includes the samples that trained"):
        assert project.evaluate(run, everything=True)["samples"] == 30
    with pytest.raises(ValueError, match="but this run has flat, long, tall"):
        project.evaluate(run, data.load("shapes", "smoke"))


@pytest.mark.full
def test_the_report_shows_the_worst_files_and_keeps_names_as_text(objects, tmp_path, page):
    other = write_objects(tmp_path / "<i>other", form=y_up_with_an_index, count=2)
    (other / "tall/0.xyz").rename(other / "flat/<img src=x onerror=alert(1)>.xyz")
    shutil.copy(other / "tall/1.xyz", other / "tall/2.xyz")
    report = project.evaluate(objects[1], other, everything=True, report=tmp_path / "r.html")
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(report["report"].as_uri())
    assert page.locator("h1").inner_text() == "pointnet on <i>other"
    assert page.locator("td", has_text="flat/<img src=x onerror=alert(1)>.xyz").count() == 1
    assert page.locator(".course3d-figure").count() == 3
    for figure in page.locator(".course3d-figure").all():
        assert_drawn(figure)
    page.set_viewport_size({"width": 390, "height": 900})
    for figure in page.locator(".course3d-figure").all():
        until(lambda figure=figure: figure.locator(".main-svg").first.bounding_box()["width"] < 390)
        assert_drawn(figure)
        assert list_clipped_texts(figure) == []
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert [url for url in requests if url.startswith("http")] == []


def test_a_segmenter_writes_the_original_codes_into_a_copy(scans, tmp_path, capsys):
    points, truth = survey(9, 70_000)  # two tiles
    source = write_las(tmp_path / "new.las", points, np.ones_like(truth))
    before = source.read_bytes()
    assert main(["predict", str(scans[1]), str(source), "--out", str(tmp_path)]) == 0
    assert [row[1] for row in rows_of(capsys)[0]] == ["label", "2", "6"]
    copy = laspy.read(tmp_path / "new.labelled.las")
    assert (copy.classification == truth).mean() > 0.99
    assert np.array_equal(copy.xyz, laspy.read(source).xyz) and source.read_bytes() == before


def test_a_segmenter_minds_its_inputs_and_their_unit(scans, tmp_path):
    points, truth = survey(9)
    for name in ("a/scan.las", "a/scan.labelled.las", "b/scan.las"):
        write_las(tmp_path / name, points, truth)
    with pytest.warns(UserWarning, match="would replace .*an input"):
        found = project.predict(scans[1], tmp_path, out=tmp_path)
    written = {one.written.relative_to(tmp_path).as_posix() for one in found}
    assert written == {"a/scan.labelled.labelled.las", "b/scan.labelled.las"}
    np.savetxt(tmp_path / "millimetres.xyz", 1000 * points)
    with pytest.warns(UserWarning, match="another unit"):
        project.predict(scans[1], tmp_path / "millimetres.xyz")


def test_a_corrected_copy_is_not_overwritten(scans, tmp_path):
    source, out = write_las(tmp_path / "new.las", *survey(9)), tmp_path / "out"
    project.predict(scans[1], source, out=out)
    (out / ".course3d-predict.json").unlink()  # as 0.3.0 left it
    project.predict(scans[1], source, out=out)
    write_las(source, *survey(10))
    copy = project.predict(scans[1], source, out=out)[0].written
    assert np.array_equal(laspy.read(copy).xyz, laspy.read(source).xyz)
    with lock_directory(out), pytest.raises(ValueError, match="is locked"):
        project.predict(scans[1], source, out=out)
    copy.write_bytes(b"corrected")
    with pytest.raises(ValueError, match="Refusing to overwrite"):
        project.predict(scans[1], source, out=out)
    assert copy.read_bytes() == b"corrected"


@pytest.mark.parametrize("command", ["evaluate", "view"])
def test_a_page_replaces_only_its_own_unedited_version(objects, tmp_path, capsys, command):
    (tmp_path / "a.xyz").write_text("0 0 0\n1 1 1\n")
    page = tmp_path / "pages/page.html"
    source = objects[1] if command == "evaluate" else tmp_path / "a.xyz"
    arguments = [command, str(source), "--out", str(page)]
    assert main(arguments) == 0
    written = page.read_bytes()
    for content in (written, (ROOT / f"tests/stored/pages-0.3.0/{command}.html").read_bytes()):
        page.write_bytes(content)
        assert main(arguments) == 0
    edited = written.replace(b"<body>", b"<body>My notes", 1)
    for content in (b"<!doctype html>\n<p>My page</p>", edited, written + b"My notes"):
        page.write_bytes(content)
        assert main(arguments) == 1
        assert "Refusing to overwrite" in capsys.readouterr().err
        assert page.read_bytes() == content
    assert list(page.parent.iterdir()) == [page]


def test_a_second_training_into_one_directory_is_refused(objects, tmp_path):
    def train(**options):
        dataset = data.load(objects[0], up="y", columns="_ x y z")
        settings = BRISK | {"epochs": 1, "options": TINY, "out": tmp_path}
        return training.train("pointnet", dataset, **settings, **options)

    errors, stale_path = [], tmp_path / f".{'0' * 32}.resume.safetensors"
    stale_path.touch()
    with ThreadPoolExecutor(1) as pool:
        train(on_report=lambda history: errors.append(pool.submit(train).exception()))
    assert len(errors) == 1 and "is locked" in str(errors[0])
    assert train().history.finished and not stale_path.exists()


def test_a_segmenter_has_a_report(scans):
    with pytest.warns(UserWarning, match="Skipped"):
        scores = project.evaluate(scans[1])
    assert scores["miou"] > 0.95
    page = re.sub(r"(?s)<script.*?</script>", "", scores["report"].read_text("utf-8"))
    assert re.search(r"5\.las.*<h3>4\.las: ", page, re.S)


def test_your_own_network_trains_and_predicts(tmp_path, capsys):
    folder, run = write_objects(tmp_path / "objects"), str(tmp_path / "run")
    (tmp_path / "net.py").write_text(NETWORK)
    network, file = f"{tmp_path / 'net.py'}:Net", str(folder / "long/9.xyz")
    brisk = ["--epochs", "8", "--batch-size", "4", "--learning-rate", "0.2"]
    assert main(["train", network, "--data", str(folder), "--out", run, *brisk]) == 0
    assert main(["predict", run, file]) == 1
    assert "your own Net" in capsys.readouterr().err
    assert main(["predict", run, file, "--model", network]) == 0
    assert [row[1] for row in rows_of(capsys)[0]] == ["label", "long"]
    with pytest.raises(ValueError, match="does not fit"):
        project.predict(run, file, model=torch.nn.Linear(3, 3))
    with pytest.raises(ValueError, match="needs 3 scores"):
        training.train(torch.nn.Linear(3, 5), data.load(folder))


@pytest.mark.parametrize("as_network", [False, True])
def test_fine_tuning_keeps_the_head_only_for_the_same_classes(objects, tmp_path, as_network):
    lender = training.load_model(objects[1])[0]
    start, folder = lender if as_network else objects[1], write_objects(tmp_path / "objects")

    def kept(out):
        still = QUIET | {"epochs": 1, "learning_rate": 1e-9, "options": TINY, "seed": 1}
        model = project.train("pointnet", folder, tmp_path / out, start=start, **still).model
        pairs = zip(model.parameters(), lender.parameters(), strict=True)
        return [torch.allclose(ours, theirs, atol=1e-6) for ours, theirs in pairs]

    assert all(kept("same"))
    (folder / "flat").rename(folder / "wide")
    *body, weight, bias = kept("other")
    assert all(body) and not weight and not bias


def test_a_small_folder_gets_enough_steps_and_keeps_its_last_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(project.fitting, "_LEAST_STEPS", 35)
    folder = write_objects(tmp_path / "objects", count=3)
    network = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(3 * 1024, 3))
    monkeypatch.setattr(training.Classification, "scores", lambda *_: {"accuracy": -next(falling)})
    falling = itertools.count()
    history = project.train(network, folder, tmp_path / "run", **QUIET).history
    assert (len(history.rows), history.best) == (35, 34)


def test_a_run_of_the_first_release_predicts_and_resumes(tmp_path):
    """`released_run` is 8 of 9 epochs of `quick` on this folder, with these options."""
    run = shutil.copytree(ROOT / "tests/released_run", tmp_path / "run")
    folder = write_objects(tmp_path / "objects")
    with pytest.warns(UserWarning, match="up axis"):
        (found,) = project.predict(run, folder / "tall/9.xyz")
    assert (found.label, found.confidence) == ("tall", pytest.approx(0.5078, abs=1e-3))  # as then
    earlier = training.load_weights(run / "resume.safetensors")[1]["history"]["rows"]
    options = {"convs": ((8,),), "embed": 16, "head": (8,), "input_transform": False}
    rows = project.train("quick", folder, run, epochs=9, options=options, **QUIET).history.rows
    assert rows[:8] == earlier and len(rows) == 9
    assert project.evaluate(run)["samples"] == 6


@pytest.mark.parametrize("name", ["flownet3d", "psgn", "epn", "imvotenet"])
def test_networks_that_take_no_single_cloud_are_refused_by_name(name, capsys):
    assert main(["predict", name, "scan.ply"]) == 1
    rows, errors = rows_of(capsys)
    assert not rows and f"{name} does not take a single cloud" in errors


def test_clouds_prepared_in_an_unknown_way_are_refused(tmp_path):
    points = torch.from_numpy(np.stack([blob("flat", seed) for seed in range(6)])).float()
    samples = data.Samples(points=points, labels=torch.arange(6) % 2)
    dataset = data.Dataset("mine", samples, samples, ("a", "b"))
    training.train("pointnet", dataset, "smoke", options=TINY, out=tmp_path, **QUIET)
    with pytest.raises(ValueError, match="not in the unit sphere"):
        project.predict(tmp_path, "any.ply")


@pytest.mark.full
def test_a_shipped_detector_finds_boxes_and_can_be_fine_tuned(tmp_path, capsys):
    room = data.load("rooms", "smoke").test[0]
    np.save(tmp_path / "room.npy", room.points.double().numpy() + [1000, 0, 0])
    assert main(["predict", "votenet", str(tmp_path / "room.npy")]) == 0
    (header, best, *_), _ = rows_of(capsys)
    centre = torch.tensor([float(x) for x in best[3:6]]) - torch.tensor([1000, 0, 0])
    assert header[-1] == "yaw" and (room.boxes[:, :3] - centre).norm(dim=1).min() < 0.3
    run = str(tmp_path / "run")
    assert main(["train", "votenet", "--from", "votenet", "--scale", "smoke", "--out", run]) == 0
    ours, theirs = training.load_model(run)[0], training.load_shipped("votenet")[0]
    first, second = (next(model.parameters()).flatten() for model in (ours, theirs))
    assert torch.cosine_similarity(first, second, 0) > 0.99
    assert "map25" in project.evaluate(run)


@pytest.mark.full
def test_parts_and_volumes_come_back_labelled(tmp_path):
    project.train("pointnet-parts", None, parts := tmp_path / "parts", scale="smoke", **QUIET)
    chair = data.make_shape("chair", seed=0)
    trimesh.Trimesh(chair.vertices, chair.faces).export(tmp_path / "chair.obj")
    with pytest.raises(ValueError, match=r"`category` one of .*chair"):
        project.predict(parts, tmp_path / "chair.obj")
    found = project.predict(parts, tmp_path / "chair.obj", category="chair")
    shapes, copy = data.load("shapes", "smoke"), data.read(found[0].written)
    assert {shapes.classes[shapes.class_of_part[part]] for part in copy.labels} == {"chair"}
    assert np.array_equal(copy.vertices, data.read(tmp_path / "chair.obj").vertices)

    project.train("quick", "volumes", cells := tmp_path / "cells", scale="smoke", **QUIET)
    np.save(tmp_path / "scan.npy", np.random.default_rng(0).random((9, 10, 11, 4)))
    found = project.predict(cells, tmp_path / "scan.npy")
    assert data.read(found[0].written).values.shape == (9, 10, 11)
    for run in (parts, cells):
        assert "Worst cases" in project.evaluate(run)["report"].read_text("utf-8")


@pytest.mark.full
def test_the_five_lines_classify_real_meshes(real_data, tmp_path, monkeypatch):
    pattern = r"```python\n(from course_lib import project\n.*?)```"
    pages = (ROOT / name for name in ("README.md", "docs/own-data.md"))
    blocks = [found[1] for p in pages if (found := re.search(pattern, p.read_text("utf-8"), re.S))]
    (code,) = set(blocks)
    assert len(code.replace("\n\n", "\n").splitlines()) == 5
    meshes = real_data / "modelnet10_meshes"
    (tmp_path / "my_objects").symlink_to(meshes)
    mesh = trimesh.load(sorted(meshes.glob("toilet/test/*.off"))[0])
    mesh.export(tmp_path / "new.obj")
    monkeypatch.chdir(tmp_path)
    exec(code, names := {})
    assert names["scores"]["accuracy"] >= 0.82 and names["scores"]["samples"] == 80
    assert names["found"][0].label == "toilet"

    for path in sorted(meshes.glob("*/test/*.off")):
        mesh = trimesh.load(path, process=False)
        mesh.export("metres.obj")
        mesh.apply_scale(1000).export("millimetres.ply")
        found = project.predict("run", [path, "metres.obj", "millimetres.ply"])
        assert len({one.label for one in found}) == 1, path

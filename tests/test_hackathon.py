"""An event's secrets, the submissions that it refuses, and its leaderboard."""

import csv
import json
import os
import pickle
import re
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import ROOT
from safetensors.torch import save_file

from course_lib.cli import main
from course_lib.data import Samples
from course_lib.hackathon import TRACKS, pack_for
from course_lib.hackathon.event import create, open_event
from course_lib.hackathon.leaderboard import score
from course_lib.hackathon.pack import open_pack
from course_lib.hackathon.seeds import derive, stream
from course_lib.hackathon.standings import standings
from course_lib.hackathon.submissions import Form
from course_lib.outputs import lock_directory
from course_lib.training.detection_scores import detection_scores

SEED = 0x9E3779B97F4A7C15F39CC0605CEDC834
MARKUP, FORMULA = "<img src=x onerror=alert(1)>", "=1+1"


def run(*arguments):
    return main(["hackathon", *map(str, arguments)])


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    """An organiser's folder, class by class. A point's x rises with its row. Cups are flat."""
    folder, rng = tmp_path_factory.mktemp("own"), np.random.default_rng(0)
    for split, count in (("train", 20), ("test", 200)):
        labels, points = np.repeat([0, 1], count // 2), rng.random((count, 32, 3))
        points[..., 0], points[labels == 0, :, 1] = np.linspace(0, 1, 32), 0
        np.savez(folder / f"{split}.npz", points=points, labels=labels, classes=["cup", "pot"])
    return folder


@pytest.fixture(scope="module")
def event(own, tmp_path_factory):
    folder = tmp_path_factory.mktemp("organiser") / "event"
    create(folder, "classification", "laptop", SEED, own)
    return folder


@pytest.fixture
def inbox(event, tmp_path):
    """Teams that are right on all, on the public half, on the private half, and one bad file."""
    pack, test = open_event(event)
    right = {MARKUP: torch.ones_like(test.public), FORMULA: test.public, "Zoë & Co": ~test.public}
    for team, known in right.items():
        labels = test.labels.where(known, 1 - test.labels)
        pack.submit(Samples(labels=labels), tmp_path / "in" / f"{team}.safetensors")
    (tmp_path / "in" / "<b>late.safetensors").write_text("sorry")
    (tmp_path / "in" / ".DS_Store").write_text("")
    return tmp_path / "in"


def test_every_bit_of_a_seed_counts():
    seeds = [SEED, *(SEED ^ 1 << bit for bit in range(128))]
    assert len({stream(seed, "test").random() for seed in seeds}) == 129
    assert max(derive(seed, "test") for seed in seeds).bit_length() == 128


def test_a_pack_holds_no_secret(tmp_path, monkeypatch):
    monkeypatch.setenv("COURSE3D_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(TRACKS["shape"], "sizes", [(4, 4)] * 3)
    for name in ("event", "other"):
        assert run("create", "shape", "--out", tmp_path / name) == 0
    assert run("pack", tmp_path / "event", "--out", tmp_path / "pack", "--course", ROOT) == 0
    pack, other = open_pack(tmp_path / "pack"), open_pack(tmp_path / "other")
    assert pack.event != other.event
    assert not (pack.train.pictures[:, None] == pack.test.pictures).flatten(2).all(2).any()

    assert list(pack.test.tensors) == ["pictures"]
    assert sorted(pack.train.tensors) == ["angles", "labels", "pictures", "points"]
    files = {path.name: path.read_bytes() for path in (tmp_path / "pack").iterdir()}
    assert sorted(files) == [
        *("README.md", "event.json", "report.md", "starter.ipynb"),
        *("test.safetensors", "train.safetensors"),
    ]
    seed = (tmp_path / "event" / "seed.txt").read_text().strip()
    truth = open_event(tmp_path / "event")[1].points[0, :4].numpy().tobytes()
    for secret in (seed.encode(), str(int(seed, 16)).encode(), bytes.fromhex(seed), truth):
        assert not any(secret in content for content in files.values())
    assert not (tmp_path / "cache").exists()
    if os.name == "posix":
        assert (tmp_path / "event").stat().st_mode & 0o077 == 0
    with pytest.raises(ValueError, match="holds no truth"):
        open_event(tmp_path / "pack")

    seed_file = tmp_path / "event" / "seed.txt"
    assert run("create", "shape", "--out", tmp_path / "again", "--seed-file", seed_file) == 0
    assert open_pack(tmp_path / "again").event == pack.event


@pytest.mark.parametrize(("text", "cause"), [("42", "32 hexadecimal"), (f"{42:032x}", "guessed")])
def test_a_weak_seed_is_refused(text, cause, tmp_path, capsys):
    (tmp_path / "seed").write_text(text)
    assert run("create", "flow", "--out", tmp_path / "event", "--seed-file", tmp_path / "seed") == 1
    assert cause in capsys.readouterr().err


def test_no_order_of_the_organisers_files_survives(event):
    pack, test = open_event(event)
    assert pack.classes == ("cup", "pot")
    assert torch.equal(test.points[..., 1].any(1), test.labels == 1)
    assert test.public.sum() == 100
    for flags in (test.labels, test.public, test.labels == test.public):
        assert 30 < flags[:100].sum() < 70
    assert len(test.points[..., 0].argsort(1).unique(dim=0)) == len(test)


def test_own_scans_keep_their_labels_and_leave_the_cache_alone(tmp_path, monkeypatch):
    monkeypatch.setenv("COURSE3D_CACHE", str(tmp_path / "cache"))
    (scans := tmp_path / "scans").mkdir()
    for number in range(20):
        points = np.random.default_rng(number).random((600, 3))
        points[300:, 2] += 5
        np.save(scans / f"points_{number}.npy", points)
        np.save(scans / f"labels_{number}.npy", np.repeat([3, 3, 7, -1], 150))
    create(tmp_path / "event", "segmentation", "smoke", SEED, scans)
    pack, test = open_event(tmp_path / "event")
    assert (pack.classes, list(pack.test.tensors)) == (("3", "7"), ["points"])
    guess = pack.form.checked({"segments": (pack.test.points[..., 2] > 3).long()})
    assert pack.score(guess, test) == pack.score(pack.track.perfect(test), test) == 1
    assert not (tmp_path / "cache").exists()
    assert os.environ["COURSE3D_CACHE"] == str(tmp_path / "cache")


def test_rows_of_own_flow_pairs_do_not_correspond(tmp_path):
    for number in range(20):
        (pair := tmp_path / "pairs" / f"{number:07}").mkdir(parents=True)
        points = np.random.default_rng(number).uniform(1, 9, (512, 3)).astype(np.float32)
        np.save(pair / "pc1.npy", points)
        np.save(pair / "pc2.npy", points + 0.25)
    create(tmp_path / "event", "flow", "smoke", SEED, tmp_path / "pairs")
    pack, test = open_event(tmp_path / "event")
    assert pack.score(Samples(flow=test.next_points - test.points), test) > 3


def test_own_rooms_with_boxes_serve_the_detector(tmp_path):
    (rooms := tmp_path / "rooms").mkdir()
    for number in range(20):  # in SUN RGB-D's layout
        np.savez(rooms / f"{number:06}_pc.npz", pc=np.random.default_rng(number).random((300, 6)))
        np.save(rooms / f"{number:06}_bbox.npy", [[0.5, 0.5, 0.5, 0.2, 0.3, 0.4, 0, number % 3]])
    create(tmp_path / "event", "detection", "smoke", SEED, rooms)
    pack, test = open_event(tmp_path / "event")
    assert (list(pack.test.tensors), "instances" in pack.train.tensors) == (["points"], True)
    assert pack.score(pack.form.checked(pack.track.perfect(test).tensors), test) == 1


def test_a_failed_or_repeated_create_changes_nothing(own, event, tmp_path, capsys):
    before = {path: path.read_bytes() for path in event.iterdir()}
    assert run("create", "classification", "--data", own, "--out", event) == 1
    assert "never overwritten" in capsys.readouterr().err
    assert {path: path.read_bytes() for path in event.iterdir()} == before
    assert run("create", "flow", "--data", own, "--out", tmp_path / "event") == 1
    assert "have no next_points or flow" in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == []


def test_a_starter_refuses_another_tracks_pack(event):
    with pytest.raises(ValueError, match="track classification, not flow"):
        pack_for("flow", event)


FLOW = Form(TRACKS["flow"](), "ours", Samples(points=torch.zeros(4, 8, 3)))
STAMP, ZEROS = {"track": "flow", "event": "ours"}, torch.zeros(4, 8, 3)


def with_value(value):
    flow = ZEROS.double()
    flow[2, 5, 1] = value
    return {"flow": flow}


@pytest.mark.parametrize(
    ("tensors", "stamp", "cause"),
    [
        ({"flow": ZEROS[:3]}, STAMP, "incomplete: flow has 3 of the 4"),
        ({"flows": ZEROS}, STAMP, "incomplete: it lacks flow"),
        ({"flow": ZEROS, "more": torch.ones(1)}, STAMP, "'more', which this track does not"),
        ({"flow": ZEROS.view(4, 3, 8)}, STAMP, r"shaped \(4, 3, 8\), and must be \(4, 8, 3\)"),
        ({"flow": ZEROS.bool()}, STAMP, "real numbers, not torch.bool"),
        (with_value(np.nan), STAMP, "NaN or infinity, first in sample 2"),
        (with_value(-np.inf), STAMP, "NaN or infinity"),
        (with_value(1e300), STAMP, "a value outside"),
        ({"flow": torch.zeros(4, 8000, 3)}, STAMP, "too large"),
        ({"flow": ZEROS}, None, "does not name its track"),
        ({"flow": ZEROS}, STAMP | {"track": "shape"}, "another track: 'shape'"),
        ({"flow": ZEROS}, STAMP | {"event": "practice"}, "another event: 'practice'"),
    ],
)
def test_a_faulty_prediction_is_refused_with_its_cause(tensors, stamp, cause, tmp_path):
    save_file(tensors, tmp_path / "team", stamp)
    with pytest.raises(ValueError, match=cause):
        FLOW.read(tmp_path / "team")


@pytest.mark.parametrize("dtype", [torch.float16, torch.float64, torch.int32])
def test_any_width_of_number_is_accepted(dtype, tmp_path):
    save_file({"flow": (ZEROS + 2).to(dtype)}, tmp_path / "team", STAMP)
    assert torch.equal(FLOW.read(tmp_path / "team").flow, ZEROS + 2)


class Touching:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_other_kinds_of_file_are_refused_unopened(tmp_path):
    FLOW.write(Samples(flow=ZEROS), tmp_path / "whole")
    header = {"flow": {"dtype": "F32", "shape": [0, 2**63], "data_offsets": [0, 0]}}
    absurd = json.dumps(header | {"__metadata__": STAMP}).encode()
    contents = {
        "empty": b"",
        "cut": (tmp_path / "whole").read_bytes()[:-5],
        "pickle": pickle.dumps(Touching(tmp_path / "ran")),
        "absurd": len(absurd).to_bytes(8, "little") + absurd,
    }
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
    with zipfile.ZipFile(tmp_path / "bomb", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("flow.npy", bytes(10_000_000))
    for name in (*contents, "bomb"):
        with pytest.raises(ValueError, match="damaged, or not a safetensors file"):
            FLOW.read(tmp_path / name)
    assert not (tmp_path / "ran").exists()
    with pytest.raises(ValueError, match="not a file"):
        FLOW.read(tmp_path)


def test_labels_must_be_whole_and_known(event, tmp_path):
    pack = open_pack(event)
    for labels, cause in ((torch.zeros(200), "whole numbers"), (torch.arange(200), "0 to 1")):
        with pytest.raises(ValueError, match=cause):
            pack.submit(Samples(labels=labels), tmp_path / "team")
    assert list(tmp_path.iterdir()) == []


def test_detection_is_scored_as_in_the_lessons():
    track = TRACKS["detection"]()
    rooms, rng = track.generate(SEED, 3), torch.Generator().manual_seed(0)
    made = track.perfect(rooms)
    made.found[..., :3] += 0.15 * torch.randn(made.found[..., :3].shape, generator=rng)
    made.scores.uniform_(generator=rng)
    usual = detection_scores(made.replace(boxes=rooms.boxes, box_labels=rooms.box_labels))
    assert 0 < usual["map50"] < usual["map25"]
    assert track.score(track.records(made, rooms)) == pytest.approx(
        (usual["map25"] + usual["map50"]) / 2
    )
    made.found[1, 0, 4] = -1
    with pytest.raises(ValueError, match="Box 0 of sample 1 has a size below 0"):
        Form(track, "", rooms).checked(made.tensors)


def test_intervals_match_the_binomial_and_ties_share_a_rank():
    right, track = torch.arange(400), TRACKS["classification"]()
    teams = {"half": 200, "twin": 200, "a few more": 208}
    entries = [(team, Samples(value=right < count)) for team, count in teams.items()]
    best, half, twin = standings(track, entries, right >= 0)
    assert [row.rank for row in (best, half, twin)] == [1, 2, 2]
    assert (half.low, half.score, half.high) == pytest.approx((0.451, 0.5, 0.549), abs=0.01)
    assert best.low < half.score and best.ahead > 0.99  # since the resamples are shared
    assert (half.ahead, twin.ahead) == (0, None)
    lowest = standings(TRACKS["flow"](), entries, right >= 0)[0]
    assert (lowest.team, lowest.score, lowest.low < lowest.high) == ("half", 0.5, True)


def test_the_private_split_leaves_no_trace_until_asked_for(event, inbox, tmp_path):
    def published():
        score(event, inbox, tmp_path / "board")
        texts = (file.read_text("utf-8") for file in sorted((tmp_path / "board").glob("[!.]*")))
        return [re.sub(r"scored at [^.]*", "", text) for text in texts]

    before = published()
    score(event, inbox, tmp_path / "board", private=True)
    # These two teams differ only on the private samples.
    shutil.copy(inbox / f"{FORMULA}.safetensors", inbox / f"{MARKUP}.safetensors")
    assert published() == before


def test_every_team_is_ranked_or_refused(event, inbox, tmp_path):
    valid_names = (".NET ninjas.safetensors", "._..safetensors", ".bare", "Loud.SAFETENSORS")
    temporary_name = f".{'a' * 32}.team.safetensors"
    for name in (*valid_names, ".safetensors", temporary_name):
        shutil.copy(inbox / f"{FORMULA}.safetensors", inbox / name)
    for name in (".NET gurus.zip", ".bad.safetensors", "._Loud.SAFETENSORS", ".gitkeep"):
        (inbox / name).write_bytes(b"\0\5\26\7")
    (inbox / ".ipynb_checkpoints").mkdir()
    splits, refusals = score(event, inbox, tmp_path / "board")
    teams = {row.team for row in splits["public"]} - {MARKUP, FORMULA, "Zoë & Co"}
    assert teams == {".NET ninjas", "._.", ".bare", "Loud"}
    assert {team for team, _ in refusals} == {"<b>late", ".NET gurus.zip", ".bad", ".safetensors"}


@pytest.mark.parametrize("name", ["index.html", "leaderboard.csv"])
def test_score_replaces_only_its_own_unedited_files(event, inbox, tmp_path, name):
    board = tmp_path / "board"
    score(event, inbox, board)
    (board / ".course3d-score.json").unlink()  # as 0.3.0 left it
    (board / "CNAME").write_text("mine")
    score(event, inbox, board, private=True)
    assert "Final standings" in (board / "index.html").read_text("utf-8")
    with lock_directory(board), pytest.raises(ValueError, match="is locked"):
        score(event, inbox, board)
    for directory in (board, tmp_path / "site"):
        directory.mkdir(exist_ok=True)
        with (directory / name).open("a") as file:
            file.write("mine")
        before = {path: path.read_bytes() for path in directory.glob("[!.]*")}
        with pytest.raises(ValueError, match=f"Refusing to overwrite .*{name}"):
            score(event, inbox, directory)
        assert {path: path.read_bytes() for path in directory.glob("[!.]*")} == before


def test_a_submission_replaces_no_other_file(event, inbox, tmp_path, capsys):
    pack, test = open_event(event)
    data_path = shutil.copy(event / "test.safetensors", tmp_path / "test.safetensors")
    with pytest.raises(ValueError, match="not a submission"):  # a team named "test"
        pack.submit(Samples(labels=test.labels), data_path)
    pack.submit(Samples(labels=test.labels), inbox / f"{FORMULA}.safetensors")
    for path in (data_path, inbox / f"{FORMULA}.safetensors"):
        before = path.read_bytes()
        assert run("baseline", event, "--out", path, "--course", ROOT) == 1
        assert "Refusing to overwrite" in capsys.readouterr().err
        assert path.read_bytes() == before


def test_the_spreadsheet_has_both_splits_and_the_refusals(event, inbox, tmp_path):
    score(event, inbox, tmp_path / "board", private=True)
    rows = list(
        csv.DictReader((tmp_path / "board/leaderboard.csv").read_text("utf-8").splitlines())
    )
    assert [(row["split"], row["rank"], row["team"]) for row in rows] == [
        *[("private", "1", MARKUP), ("private", "1", "Zoë & Co"), ("private", "3", f"'{FORMULA}")],
        *[("public", "1", MARKUP), ("public", "1", f"'{FORMULA}"), ("public", "3", "Zoë & Co")],
        ("", "", "<b>late"),
    ]
    assert "not a safetensors file" in rows[-1]["refused"]


def test_the_board_never_holds_the_event(event, inbox):
    with pytest.raises(ValueError, match="for publishing"):
        score(event, inbox, event.parent)


def test_a_browser_reads_the_leaderboard(event, inbox, tmp_path, page):
    def rows(table):
        found = page.locator(f"#{table} tbody tr").all()
        return [row.locator("td").all_inner_texts() for row in found]

    requests = []
    page.on("request", lambda request: requests.append(request.url))
    assert run("score", event, inbox, "--out", tmp_path / "board") == 0
    page.goto(address := (tmp_path / "board" / "index.html").as_uri())
    assert [row[:4] for row in rows("public")] == [
        ["1", MARKUP, "1.0000", "1.0000 to 1.0000"],
        ["1", FORMULA, "1.0000", "1.0000 to 1.0000"],
        ["3", "Zoë & Co", "0.0000", "0.0000 to 0.0000"],
    ]
    assert rows("refused")[0][0] == "<b>late"
    assert page.locator("img, b, script, #private").count() == 0

    assert run("score", event, inbox, "--out", tmp_path / "board", "--private") == 0
    page.reload()
    assert [row[1] for row in rows("private")] == [MARKUP, "Zoë & Co", FORMULA]
    assert set(requests) == {address}

    page.set_viewport_size({"width": 390, "height": 800})
    assert page.locator("#private td:nth-child(2)").first.bounding_box()["width"] > 200
    assert page.evaluate("document.documentElement.scrollWidth") == 390


@pytest.mark.full
def test_an_event_on_real_meshes(real_data, tmp_path):
    meshes = real_data / "modelnet10_meshes"
    assert run("create", "classification", "--data", meshes, "--out", tmp_path / "event") == 0
    submission = tmp_path / "in" / "b.safetensors"
    assert run("baseline", tmp_path / "event", "--out", submission, "--course", ROOT) == 0
    splits, refusals = score(tmp_path / "event", tmp_path / "in", tmp_path / "board", private=True)
    assert not refusals
    assert all(rows[0].low > 0.1 for rows in splits.values())

"""A starter warns of a submission from unfinished or earlier training."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import ROOT
from kernel_session import start_session

from course_lib import hackathon
from course_lib.starters import record_training, write_submission
from course_lib.teaching.build import starters


@pytest.fixture
def pack(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return hackathon.pack_for("classification", None, "smoke")


def submit_random_predictions(pack, model, record):
    predicted = pack.track.random(pack.test, np.random.default_rng(0))
    write_submission(pack, predicted, model, record, "team")
    assert torch.equal(pack.form.read(Path("team.safetensors")).labels, predicted.labels)


def test_failed_training_is_reported_for_the_old_and_the_new_submission(pack, capsys):
    with record_training(pack, model := torch.nn.Linear(2, 2), "team") as record:
        pass
    submit_random_predictions(pack, model, record)
    assert "Warning" not in capsys.readouterr().out
    model = torch.nn.Linear(2, 2)
    with pytest.raises(FloatingPointError), record_training(pack, model, "team") as record:
        raise FloatingPointError
    assert "team.safetensors still holds the predictions of an earlier" in capsys.readouterr().out
    submit_random_predictions(pack, model, record)
    assert "interrupted or failed" in capsys.readouterr().out


def test_a_replaced_model_or_pack_is_reported(pack, capsys):
    with record_training(pack, model := torch.nn.Linear(2, 2), "team") as record:
        pass
    submit_random_predictions(pack, torch.nn.Linear(2, 2), record)
    assert "replaced or modified" in capsys.readouterr().out
    submit_random_predictions(replace(pack, event="final"), model, record)
    assert f"another event, {pack.event}" in capsys.readouterr().out


@pytest.mark.parametrize("track", hackathon.TRACKS)
def test_every_starter_records_its_training(track):
    source = (ROOT / "solutions" / "hackathon" / f"{track}.py").read_text(encoding="utf-8")
    assert "notebook.enable_resuming()" in source and "pack.submit(" not in source
    assert source.count("training.fit(") == source.count("as training_record:\n    training.fit(")


def test_a_starter_warns_until_it_submits_from_finished_training(tmp_path):
    (starter,) = starters(ROOT, ["hackathon/classification"]).values()
    parameters, set_up, *sources = (c.source for c in starter.cells if c.cell_type == "code")
    (training_cell,) = (source for source in sources if "training.fit(" in source)
    with start_session(tmp_path) as session:
        session.run(f'{parameters}\nSCALE = "smoke"\n{set_up}')
        session.run("notebook.clear_cache()")
        assert session.execute(training_cell, interrupt_at_step=1).status == "error"
        assert "interrupted or failed" in session.run(sources[-1]).text
        assert "predictions of an earlier model" in session.run(training_cell).text
        assert "Warning" not in session.run(sources[-1]).text
        repeated_output = session.run(training_cell).text
        assert "Loaded finished training" in repeated_output and "Warning" not in repeated_output

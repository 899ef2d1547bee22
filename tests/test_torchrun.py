"""Two processes on the CPU, which talk over the loopback interface."""

import json
import os
import signal
import socket
import subprocess
import sys

import pytest
import torch
import torchrun_script
from browsing import until
from own_data import write_objects

from course_lib import training
from course_lib.outputs import lock_directory

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def torchrun(*arguments, port=None, **options):
    meeting = ["--master-addr", "127.0.0.1", "--master-port", port or free_port()]
    command = [sys.executable, "-m", "torch.distributed.run", *meeting, *arguments]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    return subprocess.Popen(list(map(str, command)), env=environment, text=True, **options)


def in_two_processes(folder, *arguments):
    launcher = torchrun("--nproc-per-node", 2, torchrun_script.__file__, folder, *arguments)
    try:
        assert launcher.wait(600) == 0
    finally:
        launcher.terminate()
    return [torch.load(folder / f"{rank}.pt") for rank in range(2)]


def test_two_processes_train_as_one(tmp_path):
    first, second = in_two_processes(tmp_path)
    alone = torchrun_script.experiments()
    for name in alone:
        assert torch.equal(first[name]["weights"], second[name]["weights"])
        assert first[name]["rates"] == second[name]["rates"]
    for name in ("plain", "real"):
        for samples in ("trained", "scored"):
            both = first[name][samples] + second[name][samples]
            assert second[name][samples] and sorted(both) == sorted(alone[name][samples])
    assert len(set(alone["plain"]["scored"])) == len(alone["plain"]["scored"]) == 7
    # Without BatchNorm or dropout, half batches give the gradient of the whole.
    assert torch.allclose(first["plain"]["weights"], alone["plain"]["weights"], atol=1e-4)
    assert first["real"]["accuracy"] == pytest.approx(alone["real"]["accuracy"], abs=0.04)
    assert first["real"]["accuracy"] > 0.8
    assert len(list(tmp_path.glob("generated-by-*"))) == 1


@pytest.mark.full
def test_every_process_reports_a_locked_run_directory(tmp_path):
    objects, run = write_objects(tmp_path / "objects"), tmp_path / "run"
    (script := tmp_path / "main.py").write_text("from course_lib.cli import main\nmain()")
    arguments = ("train", "pointnet", "--data", objects, "--device", "cpu", "--out", run)
    with lock_directory(run):
        launcher = torchrun("--nproc-per-node", 2, script, *arguments, stderr=subprocess.PIPE)
        assert launcher.communicate(timeout=600)[1].count("is locked") == 2


@pytest.mark.full
def test_both_players_of_a_gan_stay_in_step(tmp_path):
    first, second = in_two_processes(tmp_path, "gan")
    assert torch.equal(first, second) and len(first.unique()) == 8


@pytest.mark.full
def test_a_killed_run_resumes_on_machines_that_share_no_folder(tmp_path):
    homes = [tmp_path / name for name in ("first", "second")]
    for home in homes:
        write_objects(home / "objects")
        (home / "course3d.py").write_text(
            "import os, pathlib, sys\nfrom course_lib.cli import main\n"
            "pathlib.Path('pid').write_text(str(os.getpid()))\nsys.exit(main())"
        )
    command = "course3d.py train pointnet --data objects --epochs 25 --device cpu --out run"
    resume = homes[0] / "run/resume.safetensors"

    def launch():
        options = {"port": free_port(), "stdout": subprocess.PIPE}
        return [
            torchrun("--nnodes", 2, "--node-rank", rank, *command.split(), cwd=home, **options)
            for rank, home in enumerate(homes)
        ]

    launchers = launch()
    try:
        until(resume.exists, 600)
        os.kill(int((homes[0] / "pid").read_text()), signal.SIGKILL)
        for launcher in launchers:
            launcher.communicate(timeout=600)
            assert launcher.returncode
        earlier = training.load_weights(resume)[1]["history"]["rows"]
        launchers = launch()
        printed = [launcher.communicate(timeout=600)[0] for launcher in launchers]
    finally:
        for launcher in launchers:
            launcher.terminate()
    metrics = json.loads((homes[0] / "run/metrics.json").read_text())
    assert 0 < len(earlier) < 25 == len(metrics["history"])
    assert metrics["history"][: len(earlier)] == earlier
    assert (metrics["processes"], metrics["test_accuracy"]) == (2, 1)
    assert "Saved in run" in printed[0] and not printed[1] and not (homes[1] / "run").exists()

"""Helpers for tests in a real browser."""

import contextlib
import io
import json
import os
import secrets
import subprocess
import sys
import time

import numpy as np
from conftest import ROOT
from PIL import Image
from scipy import ndimage

from course_lib.viz.style import COLORS


def until(condition, seconds=60):
    """The first true value of `condition()`. The limit only stops a hang."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.3)
    return value


@contextlib.contextmanager
def jupyter_lab(home, python=sys.executable):
    """A private JupyterLab on the folder `home`. Yields its address and its token."""
    token = secrets.token_hex()
    directories = {
        f"JUPYTER_{name}_DIR": home / name.lower() for name in ("RUNTIME", "CONFIG", "DATA")
    }
    options = [
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        "--expose-app-in-browser",
        f"--IdentityProvider.token={token}",
        f"--config={ROOT / 'jupyter_lab_config.py'}",
    ]
    command = [python, "-m", "jupyterlab", *options]
    server = subprocess.Popen(command, cwd=home, env=os.environ | directories)
    try:
        until(lambda: list(home.glob("runtime/jpserver-*-open.html")))
        yield json.loads(next(home.glob("runtime/jpserver-*.json")).read_text())["url"], token
    finally:
        server.terminate()
        server.wait()


def read_pixels(element):
    return np.asarray(Image.open(io.BytesIO(element.screenshot())).convert("RGB")).astype(int)


def find_color(figure, color):
    """Return the mask of the pixels that have the color of that name in `viz`."""
    expected = np.array(list(bytes.fromhex(COLORS[color][1:])))
    return np.abs(read_pixels(figure) - expected).max(2) < 25


def list_blobs(mask, min_size=5):
    """Return the (row slice, column slice) of each region of `mask` that holds a square."""
    labels, _ = ndimage.label(ndimage.binary_opening(mask, np.ones((min_size, min_size))))
    return ndimage.find_objects(labels)


def ink(figure):
    """Which pixels are in colour. Text, axes and a blank figure have none."""
    return np.ptp(read_pixels(figure), axis=2) > 60


def assert_drawn(figure):
    assert until(lambda: ink(figure).sum() > 300)


def assert_changes(figure, action):
    assert_drawn(figure)
    before = ink(figure)
    action()
    assert until(lambda: (now := ink(figure)).sum() > 300 and (now != before).sum() > 500)


def list_clipped_texts(figure):
    """Return the titles, captions, labels and legend entries that extend beyond `figure`."""
    return figure.evaluate("""figure => {
        const frame = figure.getBoundingClientRect();
        const isClipped = ({left, right, top, bottom, width}) => width > 0 && (
            left < frame.left - 1 || right > frame.right + 1
            || top < frame.top - 1 || bottom > frame.bottom + 1);
        return [...figure.querySelectorAll("svg text")]
            .filter(text => isClipped(text.getBoundingClientRect()))
            .map(text => text.textContent);
    }""")

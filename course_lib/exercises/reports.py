"""How verdicts, hints and progress look to the student."""

import re
from html import escape
from typing import Any

import numpy as np
from torch import Tensor

from .. import viz
from ..frontend import kernel, show_html
from .exercise import Exercise, to_array
from .verdicts import Verdict

LOOKS = {
    "passed": ("✓", "passed", "#009E73"),
    "blank": ("○", "not answered yet", "#8A9199"),
    "not_run": ("○", "not run in this kernel", "#8A9199"),
    "wrong": ("✗", "not right yet", "#D55E00"),
    "crashed": ("✗", "stopped with an error", "#D55E00"),
    "stopped": ("✗", "did not finish", "#D55E00"),
    "unjudged": ("?", "needs a look", "#E69F00"),
}


def card(heading: str, message: str = "", detail: str = "", color: str = "#0072B2") -> None:
    body = re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(message))
    html = (
        f"<div class='tex2jax_ignore' style='border-left:4px solid {color};padding:6px 12px;"
        f"background:{color}14;line-height:1.5'><b>{escape(heading)}</b> {body}"
        + (f"<pre style='margin:6px 0 0;background:none'>{escape(detail)}</pre>" if detail else "")
        + "</div>"
    )
    show_html(html, f"{heading} {message}\n{detail}".strip())


def _sketch(name: str, value: Any) -> str:
    if isinstance(value, Tensor | np.ndarray):
        array = to_array(value)
        if array.size > 36:
            return f"{name}: shape {array.shape}"
        prefix = f"{name} = "
        lines = np.array2string(array, 88, 3, True, ", ", prefix).splitlines()
        return prefix + "\n".join(line for line in lines if line)
    return f"{name} = {value!r}" if isinstance(value, int | float | str | tuple) else ""


def report(exercise: Exercise, verdict: Verdict) -> None:
    mark, state, color = LOOKS[verdict.status]
    shown = {**(verdict.case or {}), "yours": verdict.got, "expected": verdict.expected}
    lines = [line for name, value in shown.items() if (line := _sketch(name, value))]
    if lines:
        lines.insert(0, "The smallest input that failed:")
    if verdict.printed:
        lines.append(f"Your code printed:\n{verdict.printed.rstrip()}")
    advice = "" if verdict.passed else f' For a nudge, run `hint("{exercise.name}")`.'
    card(f"{mark} {exercise.name}: {state}.", verdict.message + advice, "\n".join(lines), color)
    pair = {"yours": verdict.got, "expected": verdict.expected}
    drawable = all(np.shape(points)[-1:] == (3,) and np.size(points) for points in pair.values())
    if exercise.draws_points and drawable and kernel() is not None:
        clouds = {name: p.reshape(-1, *np.atleast_2d(p).shape[-2:])[0] for name, p in pair.items()}
        layers = [viz.points(points, name=name) for name, points in clouds.items()]
        viz.show(layers, "Your points and the expected ones", height=320)


def report_progress(exercises: list[Exercise], states: list[Verdict]) -> None:
    earned = sum(e.points for e, verdict in zip(exercises, states, strict=True) if verdict.passed)
    total = sum(exercise.points for exercise in exercises)
    lines = [
        f"{LOOKS[v.status][0]} {exercise.title} ({exercise.name}): {LOOKS[v.status][1]}"
        for exercise, v in zip(exercises, states, strict=True)
    ]
    color = LOOKS["passed" if earned == total else "blank"][2]
    message = "Written answers are marked separately."
    if any(verdict.status == "not_run" for verdict in states):
        message = f"An answer counts here once its cell has been run: choose Run All. {message}"
    card(f"{earned} of {total} points.", message, "\n".join(lines), color)

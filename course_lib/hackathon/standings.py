"""From a folder of submissions to ranks, with bootstrap intervals."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from ..data import Samples
from ..files import is_temporary_file
from .pack import Pack
from .submissions import SUFFIX
from .track import Track

RESAMPLES = 500

Entries = list[tuple[str, Samples]]  # a team, and its records of every test sample
Refusals = list[tuple[str, str]]  # a team, and the cause


@dataclass(frozen=True)
class Standing:
    rank: int
    team: str
    score: float
    low: float  # the middle 95% of the scores of resampled test sets
    high: float
    ahead: float | None  # the share of those on which it beats the next team


def judge(folder: Path, pack: Pack, test: Samples) -> tuple[Entries, Refusals]:
    """Every entry is ranked or refused under its name, except those that other programs left."""
    entries, refusals = [], []
    for path in sorted(folder.iterdir()):
        if is_temporary_file(path):
            continue
        team = path.name[: -len(SUFFIX)] if path.name.lower().endswith(SUFFIX) else path.name
        team = team.encode(errors="replace").decode()
        try:
            if not team.strip():
                raise ValueError(f"Its name has no team name before {SUFFIX}.")
            entries.append((team, pack.track.records(pack.form.read(path), test)))
        except ValueError as error:
            if not _is_system_file(path):
                refusals.append((team.strip() or path.name, str(error)))
    return entries, refusals


def _is_system_file(path: Path) -> bool:
    """Tell .DS_Store, .git or macOS's ._TEAM.safetensors from a team such as ".NET ninjas"."""
    return path.name.startswith("._") or (
        re.fullmatch(r"\.[\w-]+", path.name) is not None and path.name.lower() != SUFFIX
    )


def standings(track: Track, entries: Entries, counted: torch.Tensor) -> list[Standing]:
    """Best first, on the samples that the mask `counted` marks. Equal scores share a rank.

    All teams meet the same resamples. That tells two teams apart more finely than their intervals
    do, since a sample that is hard for one is mostly hard for the other.
    """
    rows = counted.nonzero()[:, 0].numpy()
    draws = [rows, *np.random.default_rng(0).choice(rows, (RESAMPLES, len(rows)))]
    sign = 1 if track.higher_is_better else -1
    merits = [
        (team, sign * np.array([track.score(records[torch.from_numpy(d)]) for d in draws]))
        for team, records in entries
    ]
    merits.sort(key=lambda entry: -entry[1][0])
    table = []
    for place, (team, own) in enumerate(merits, 1):
        rank = 1 + sum(bool(other[0] > own[0]) for _, other in merits)
        low, high = np.quantile(sign * own[1:], [0.025, 0.975]).tolist()
        ahead = float((own > merits[place][1])[1:].mean()) if place < len(merits) else None
        table.append(Standing(rank, team, float(sign * own[0]), low, high, ahead))
    return table

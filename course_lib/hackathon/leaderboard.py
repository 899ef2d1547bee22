"""`course3d hackathon score`: the leaderboard, as a static page and as a spreadsheet."""

import io
from collections.abc import Iterator
from dataclasses import astuple, fields
from datetime import datetime
from importlib import resources
from pathlib import Path

from ..documents import Html, page, table, tag, write_csv
from ..outputs import OutputDirectory
from .event import open_event
from .pack import Pack
from .standings import RESAMPLES, Refusals, Standing, judge, standings

Splits = dict[str, list[Standing]]

_PAGE_NAME, _SPREADSHEET_NAME = "index.html", "leaderboard.csv"
_LEGACY_SIGNATURES = {  # 0.3.0 wrote no manifest
    _PAGE_NAME: b"the order of the two may be luck.</small></p></body></html>\n",
    _SPREADSHEET_NAME: b"split,rank,team,score,low,high,ahead,refused\n",
}
_HEADINGS = {"private": "Final standings", "public": "Public standings"}
_STYLE = (resources.files(__package__) / "leaderboard.css").read_text(encoding="utf-8")


def score(
    event: Path, submissions: Path, out: Path, private: bool = False
) -> tuple[Splits, Refusals]:
    """Write `index.html` and `leaderboard.csv`. Unless `private`, that split is not even scored."""
    pack, test = open_event(event)
    for kept in (event, submissions):
        if kept.resolve().is_relative_to(out.resolve()):
            raise ValueError(f"{out} is for publishing, so it must not hold {kept}.")
    with OutputDirectory(
        out, "score", require_empty=False, find_legacy_files=_find_legacy_files
    ) as output:
        output.check_replaceable([_PAGE_NAME, _SPREADSHEET_NAME])
        entries, refusals = judge(submissions, pack, test)
        masks = ({"private": ~test.public} if private else {}) | {"public": test.public}
        splits = {name: standings(pack.track, entries, mask) for name, mask in masks.items()}
        counts = {name: int(mask.sum()) for name, mask in masks.items()}
        output.write_file(_PAGE_NAME, _page(pack, splits, counts, refusals))
        output.write_file(_SPREADSHEET_NAME, _spreadsheet(splits, refusals))
    return splits, refusals


def _find_legacy_files(directory: Path) -> Iterator[Path]:
    for name, signature in _LEGACY_SIGNATURES.items():
        if (path := directory / name).is_file() and signature in path.read_bytes():
            yield path


def _page(pack: Pack, splits: Splits, counts: dict[str, int], refusals: Refusals) -> Html:
    track = pack.track
    better = "Higher" if track.higher_is_better else "Lower"
    when = datetime.now().strftime("%H:%M on %Y-%m-%d")
    parts = [tag("p", f"{better} is better. Event {pack.event}, scored at {when}.")]
    for name, rows in splits.items():
        note = f"On the {counts[name]:,} {name} test samples."
        if "private" not in splits:
            note += " The others decide the result, and stay hidden until the end."
        parts += [tag("h2", _HEADINGS[name]), tag("p", note), _table(name, track.metric, rows)]
    if refusals:
        parts += [tag("h2", "Refused"), table(["Team", "Cause"], refusals, id="refused")]
    method = (
        f"The test samples were drawn again with replacement, {RESAMPLES} times. An interval holds "
        "the middle 95% of a team's scores on those draws, and “Ahead of the next” is the share of "
        "them on which it beats the next team. Below about 95%, the order of the two may be luck."
    )
    return page(track.title, *parts, tag("p", tag("small", method)), style=_STYLE)


def _table(name: str, metric: str, rows: list[Standing]) -> Html:
    if not rows:
        return tag("p", "No valid submission yet.")
    least, most = min(row.low for row in rows), max(row.high for row in rows)

    def drawn(row: Standing) -> Html:
        left, middle, right = (
            (value - least) / (most - least or 1) for value in (row.low, row.score, row.high)
        )
        bar = tag("span", class_="interval", style=f"left: {left:.1%}; width: {right - left:.1%}")
        return tag(
            "div", bar, tag("span", class_="score", style=f"left: {middle:.1%}"), class_="range"
        )

    cells = (
        (
            *(row.rank, row.team, f"{row.score:.4f}", f"{row.low:.4f} to {row.high:.4f}"),
            *(drawn(row), "" if row.ahead is None else f"{row.ahead:.0%}"),
        )
        for row in rows
    )
    header = ["Rank", "Team", metric, "95% interval", "", "Ahead of the next"]
    return table(header, cells, id=name, class_="standings")


def _spreadsheet(splits: Splits, refusals: Refusals) -> str:
    header = ["split", *(field.name for field in fields(Standing)), "refused"]
    ranked = [(name, *astuple(row), "") for name, rows in splits.items() for row in rows]
    refused = [("", "", team, "", "", "", "", cause) for team, cause in refusals]
    write_csv(text := io.StringIO(), [header, *ranked, *refused])
    return text.getvalue()

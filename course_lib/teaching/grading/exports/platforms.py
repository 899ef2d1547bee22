"""How each learning platform names the files and directories of its export."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

from nbgrader.utils import parse_utc

from .file_tree import Node
from .names import NameParser, normalize_name

_CANVAS = re.compile(
    r"(?:(?P<anonymous>(?:LATE_)?anon_(?P<code>[A-Za-z0-9]{5}))"
    r"|(?P<name>[^_]+(?:_[^_\d]+)*?)(?P<late>_(?i:late))?_(?P<user>[1-9]\d*))"
    r"_(?:(?P<upload>[1-9]\d*)_.+|(?P<entry>link|text)\.html)"
)
_MOODLE = re.compile(r"(?P<name>.+)_(?P<number>\d+)_assignsubmission_\w.*")
_BLACKBOARD = re.compile(
    r"(?P<head>.+?_.+?)_(?:attempt|versuch|poging|tentative|tentativa|intento|försök)"
    r"_(?P<time>\d{4}(?:-\d\d){5})(?P<file>[_.].*)?",
    re.I,
)
_BRIGHTSPACE = re.compile(r"(?P<user>\d+)-\d+ - (?P<fields>.*\b20\d\d\b.*)")
_BRIGHTSPACE_TIME = re.compile(
    r"(?P<date>.*\b20\d\d\b.*?),? (?P<hour>\d\d?)[:_.]?(?P<minute>\d\d)\s?(?P<half>[AP]M)?", re.I
)
_ILIAS = re.compile(r"(?P<name>[^_\d]+_[^_\d]+)_(?P<login>.+)_(?P<user>[1-9]\d*)")
_INBOUND = re.compile(r"(?P<login>.+)\+[^+]+\+(?P<time>\d{4}-\d\d-\d\d \d\d.+?)(\+[\w=-]{12})?")
_BLIND_MARKING_NAMES = re.compile(r"participante?|partecipante|teilnehmer( ?in)?|deelnemer")


class Account(NamedTuple):
    """A student as one export or roster identifies them.

    Each identifier is `scheme:value`, and equal identifiers prove that two accounts are one
    student. An anonymous account is matched by `references` instead.
    """

    kind: str  # a platform, "directory", "file", "roster" or "gradebook"
    label: str  # the name of the student's row, if this is their only account
    name: str = ""  # "" if the account is anonymous
    identifiers: tuple[str, ...] = ()
    references: tuple[str, ...] = ()

    @property
    def key(self) -> str:
        return f"{self.kind}:{self.label}"


class Entry(NamedTuple):
    """What the name of a file or directory in an export states."""

    account: Account
    submitted_at: datetime | None = None
    sequence: int | None = None
    late: bool = False
    missing_cause: str = ""  # if the entry cannot contain a notebook


def match_platforms(nodes: Sequence[Node], parser: NameParser) -> dict[Node, Entry]:
    """Return the entries among the sibling `nodes` that a platform has named."""
    entries: dict[Node, Entry] = {}
    for match_nodes in _MATCHERS:
        entries |= match_nodes([node for node in nodes if node not in entries], parser)
    return entries


def parse_timestamp(text: str) -> datetime | None:
    """Parse one of nbgrader's timestamps, which are in UTC unless they name a time zone."""
    # File systems that forbid colons turn them into other characters.
    text = re.sub(r"(?<= \d\d)\D(\d\d)\D(?=\d\d)", r":\1:", text.strip(), count=1)
    with suppress(ValueError, OverflowError):
        return parse_utc(text).replace(tzinfo=UTC)
    return None


def make_moodle_identifier(name: str, number: str) -> str:
    """Moodle's participant number identifies a student in one assignment only."""
    return f"participant:{normalize_name(name)}:{number}"


def is_blind_marking_name(name: str) -> bool:
    return bool(_BLIND_MARKING_NAMES.fullmatch(normalize_name(name)))


def _match_moodle(nodes: Sequence[Node], parser: NameParser) -> dict[Node, Entry]:
    entries = {}
    for node in nodes:
        if match := _MOODLE.fullmatch(node.name):
            name, number = match["name"], match["number"]
            entries[node] = Entry(
                Account(
                    "Moodle",
                    f"{name}_{number}",
                    "" if is_blind_marking_name(name) else name,
                    (make_moodle_identifier(name, number),),
                    (f"participant:{number}",),
                )
            )
    return entries


def _match_blackboard(nodes: Sequence[Node], parser: NameParser) -> dict[Node, Entry]:
    """Both parts of `<assignment>_<login>` may contain underscores."""
    matches = {node: match for node in nodes if (match := _BLACKBOARD.fullmatch(node.name))}
    assignments = sorted({m["head"].rpartition("_")[0] for m in matches.values()}, key=len)
    receipts = {
        match["head"]: receipt
        for node, match in matches.items()
        if match["file"] == ".txt" and (receipt := _read_receipt(node, match["head"]))
    }
    entries = {}
    for node, match in matches.items():
        head = match["head"]
        assignment = next(name for name in assignments if head.startswith(f"{name}_"))
        name, login = receipts.get(head, ("", head[len(assignment) + 1 :]))
        account = Account("Blackboard", login, name or login, (f"login:{login.casefold()}",))
        entries[node] = Entry(account, _parse_time(match["time"], "%Y-%m-%d-%H-%M-%S"))
    return entries


def _read_receipt(node: Node, head: str) -> tuple[str, str] | None:
    """Return the name and login from a receipt, which begins `Name: Ada Stone (astone)`."""
    match = re.match(r"[^:\n]*:(.*)\(([^()]+)\)\s*$", node.read_text().partition("\n")[0])
    return (match[1].strip(), match[2]) if match and head.endswith(f"_{match[2]}") else None


def _match_brightspace(nodes: Sequence[Node], parser: NameParser) -> dict[Node, Entry]:
    """The fields are the name, the time and perhaps a file name; the first two in any order."""
    entries = {}
    for node in nodes:
        if not (match := _BRIGHTSPACE.fullmatch(node.name)):
            continue
        fields = [field.strip() for field in re.split(r" ?- ", match["fields"])]
        time = next(filter(None, map(_BRIGHTSPACE_TIME.fullmatch, fields)), None)
        fields = [field for field in fields if not time or field != time[0]]
        if fields and not node.is_directory:
            fields[-1] = fields[-1].removesuffix(node.name.removeprefix(node.stem))
        name = next((field for field in fields if not re.search(r"\d", field)), "")
        label = f"{name or 'user'}_{match['user']}"
        account = Account("Brightspace", label, name, (f"brightspace:{match['user']}",))
        entries[node] = Entry(account, time and _parse_brightspace_time(time))
    return entries


def _parse_brightspace_time(match: re.Match[str]) -> datetime | None:
    """Return None for a month that is not in English, and for an ambiguous numeric date."""
    date = " ".join(
        word if word.isdigit() else word[:3] for word in re.findall(r"\w+", match["date"])
    )
    text = f"{date} {match['hour']}:{match['minute']}{match['half'] or ''}"
    clock = "%I:%M%p" if match["half"] else "%H:%M"
    return _parse_time(text, *(f"{day} {clock}" for day in ("%b %d %Y", "%d %b %Y", "%Y %m %d")))


def _parse_time(text: str, *formats: str) -> datetime | None:
    for time_format in formats:
        with suppress(ValueError):
            return datetime.strptime(text, time_format)
    return None


def _match_inbound(nodes: Sequence[Node], parser: NameParser) -> dict[Node, Entry]:
    return {
        node: Entry(
            Account("nbgrader inbound/", login, login, (f"login:{login.casefold()}",)),
            parse_timestamp(match["time"]),
        )
        for node in nodes
        if node.is_directory and (match := _INBOUND.fullmatch(node.name))
        for login in [match["login"]]
    }


def _match_canvas(nodes: Sequence[Node], parser: NameParser) -> dict[Node, Entry]:
    """Names such as `hw_2026_10_ada.ipynb` have the same form, so the numbers must be ids."""
    matches = {
        node: match
        for node in nodes
        if (match := _CANVAS.fullmatch(node.name))
        and not (match["name"] and parser.is_assignment_name(match["name"]))
        and not re.match(r"20\d\d_\d\d?_|\d\d?_\d\d?_20\d\d_", node.name[match.start("user") :])
    }
    # An upload number belongs to one file (and its unpacked copy), and a user id to one name.
    stems, names = defaultdict(set), defaultdict(set)
    for node, match in matches.items():
        stems[match["user"] or match["code"], match["upload"]].add(node.stem)
        names[match["user"] or match["code"]].add(match["name"])
    entries = {}
    for node, match in matches.items():
        user = match["user"] or match["code"]
        if len(names[user]) > 1 or (match["upload"] and len(stems[user, match["upload"]]) > 1):
            continue
        references = (f"upload:{match['upload']}",) if match["upload"] else ()
        if match["anonymous"]:
            account = Account("Canvas", f"anon_{user}", references=references)
        else:
            label = f"{match['name']}_{user}"
            account = Account("Canvas", label, match["name"], (f"canvas:{user}",), references)
        entries[node] = Entry(
            account,
            sequence=int(match["upload"]) if match["upload"] else None,
            late=bool(match["late"]) or node.name.startswith("LATE_anon_"),
            missing_cause=f"a {match['entry']} was submitted, not a file" if match["entry"] else "",
        )
    return entries


def _match_ilias(nodes: Sequence[Node], parser: NameParser) -> dict[Node, Entry]:
    """Directories named `<family name>_<given name>_<login>_<user id>`."""
    matches = {
        node: match
        for node in nodes
        if node.is_directory
        and (match := _ILIAS.fullmatch(node.name))
        and not parser.mentions_assignment(node.name)
    }
    if any(node.is_directory and node.has_work and node not in matches for node in nodes) or any(
        len({match[part] for match in matches.values()}) < len(matches)
        for part in ("user", "login")
    ):
        return {}
    entries = {}
    for node, match in matches.items():
        # ILIAS also replaces the spaces of a name with underscores.
        *more_names, login = match["login"].split("_")
        family_name, given_name = match["name"].split("_")
        identifiers = [f"ilias:{match['user']}"]
        if not more_names:
            identifiers.append(f"login:{login.casefold()}")
        name = " ".join([given_name, *more_names, family_name])
        entries[node] = Entry(Account("ILIAS", node.name, name, tuple(identifiers)))
    return entries


_MATCHERS: tuple[Callable[[Sequence[Node], NameParser], dict[Node, Entry]], ...] = (
    _match_moodle,
    _match_blackboard,
    _match_brightspace,
    _match_inbound,
    _match_canvas,
    _match_ilias,
)

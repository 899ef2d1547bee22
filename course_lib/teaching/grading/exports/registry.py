"""The students of a term, stored in the output directory."""

import hashlib
import json
import re
from collections.abc import Iterable
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from ....files import write_text
from ..nbgrader_course import student_id
from .layouts import Export
from .legacy import link_legacy_students, parse_legacy_name, read_legacy_students
from .matching import Person, group_accounts
from .names import list_spellings, normalize_name
from .platforms import Account
from .roster import Roster

_FORMAT_VERSION = 1
# Which account names a row, if there are several. A platform's has priority 1.
_LABEL_PRIORITIES = {"gradebook": 0, "directory": 2, "file": 3, "roster": 5}
_ANONYMOUS_PRIORITY = 4


class Student(NamedTuple):
    """One row of the reports."""

    name: str  # unique in the term
    account_keys: tuple[str, ...]  # empty if the student is only in the roster
    gradebook_ids: tuple[str, ...]  # nbgrader's; at least one
    full_name: str = ""
    email: str = ""
    login: str = ""
    id_number: str = ""  # the institution's
    canvas_id: str = ""
    warning: str = ""
    is_ambiguous: bool = False
    is_in_roster: bool = False


class StudentRegistry:
    """Every account that an export, a roster or an earlier release's gradebook has listed.

    The rows are derived from these accounts each time, so the order of arrival does not matter.
    Only the gradebook ids depend on it, because marks are stored under them.
    """

    def __init__(self, output_directory: Path) -> None:
        self._path = output_directory / "students.json"
        self._roster_directory = output_directory / "rosters"
        stored = _read_json(self._path) if self._path.exists() else {}
        self._accounts = {a.key: a for a in map(_parse_account, stored.get("accounts", []))}
        self._cohorts: dict[str, list[str]] = stored.get("cohorts", {})
        self._gradebook_ids: dict[str, str] = stored.get("gradebook_ids", {})  # oldest first
        self._legacy: dict[str, dict[str, Any]] = stored.get("legacy", {})
        self._rosters = {
            path.name: [*map(_parse_account, _read_json(path)["accounts"])]
            for path in sorted(self._roster_directory.glob("[!.]*.json"))
        }
        known_ids = {*self._gradebook_ids.values(), *self._legacy}
        self._legacy |= read_legacy_students(output_directory, known_ids)

    def add_export(self, export: Export) -> None:
        for cohort in export.cohorts:
            for stem, account in cohort.items():
                self._add_account(account)
                link_legacy_students(self._legacy, stem, account)
            keys = sorted({account.key for account in cohort.values()})
            if len(keys) > 1:
                self._cohorts[_compute_digest(keys)] = keys
        for upload in export.uploads:
            self._add_account(upload.account)
        self.__dict__.pop("_rows", None)

    def add_roster(self, roster: Roster) -> None:
        digest = _compute_digest(sorted(roster.accounts))
        if not any(name.endswith(f"-{digest}.json") for name in self._rosters):
            self._rosters[f"{roster.name[:100].lstrip('.')}-{digest}.json"] = roster.accounts
        self.__dict__.pop("_rows", None)

    def add_gradebook_name(self, name: str) -> str:
        """Add a student whom only `submitted/` or an old `grades.csv` names. Return their key."""
        gradebook_id = student_id(name)
        if gradebook_id not in self._rows.by_key:
            self._legacy[gradebook_id] = {"name": name, "labels": [], "lessons": ["unknown"]}
            self.__dict__.pop("_rows", None)
        return gradebook_id

    def save(self) -> None:
        for name, accounts in self._rosters.items():
            if not (self._roster_directory / name).exists():
                _write_json(self._roster_directory / name, accounts)
        self._rows = self._build_rows()  # assigns the gradebook ids of new accounts
        _write_json(
            self._path,
            self._accounts.values(),
            cohorts=self._cohorts,
            gradebook_ids=self._gradebook_ids,
            legacy=self._legacy,
        )

    @property
    def students(self) -> list[Student]:
        return sorted(self._rows.people)

    def get_student(self, key: str) -> Student:
        """Return the student who has `key` as an account key or a gradebook id."""
        return self._rows.by_key[key]

    def has_student(self, text: str) -> bool:
        return bool(self._search(text))

    def find_student(self, text: str) -> Student:
        """Return the student with this row name, full name, login, e-mail address or number."""
        matches = self._search(text)
        if len(matches) == 1:
            return matches[0]
        if matches:
            names = ", ".join(repr(student.name) for student in matches)
            raise ValueError(f"{text!r} matches several students: {names}. Use one of these names.")
        raise ValueError(f"{text!r} is not a student of any export or roster given so far.")

    def _search(self, text: str) -> list[Student]:
        for keys in ([f"label:{text}"], [f"name:{normalize_name(text)}"], list_spellings(text)):
            if matches := set().union(*(self._rows.index.get(key, ()) for key in keys)):
                return sorted(matches)
        return []

    def _add_account(self, account: Account) -> None:
        known = self._accounts.get(account.key, account)
        self._accounts[account.key] = account._replace(
            # Blackboard gives the name only in a receipt; without one, it is the login.
            name=max(known.name, account.name, key=lambda name: (name != account.label, name)),
            references=tuple(sorted({*known.references, *account.references})),
        )

    @cached_property
    def _rows(self) -> "_Rows":
        return self._build_rows()

    def _build_rows(self) -> "_Rows":
        cohorts: dict[Account, set[str]] = {account: set() for account in self._accounts.values()}
        for digest, keys in self._cohorts.items():
            for key in keys:
                cohorts[self._accounts[key]].add(digest)
        for roster_name, accounts in self._rosters.items():
            for account in accounts:
                cohorts.setdefault(account, set()).add(roster_name)
        current_accounts = list(cohorts)
        legacy_ids = {}
        for gradebook_id, record in self._legacy.items():
            account = parse_legacy_name(record["name"], record["labels"], current_accounts)
            cohorts[account] = {f"lesson:{lesson}" for lesson in record["lessons"]}
            legacy_ids[account.key] = gradebook_id
        people = group_accounts(cohorts)
        names = _name_rows(people)
        ids = self._assign_gradebook_ids(names, legacy_ids)
        return _Rows(
            {
                _make_student(person, names, ids[person], bool(self._rosters)): person
                for person in people
            }
        )

    def _assign_gradebook_ids(
        self, names: dict[Person, str], legacy_ids: dict[str, str]
    ) -> dict[Person, tuple[str, ...]]:
        """Keep each account's id, unless an older account of another student has it too."""
        people = {account.key: person for person in names for account in person.accounts}
        owners: dict[str, Person] = {}
        for key, gradebook_id in [*sorted(legacy_ids.items()), *self._gradebook_ids.items()]:
            if owners.setdefault(gradebook_id, people[key]) is not people[key]:
                del self._gradebook_ids[key]
        ids: dict[Person, tuple[str, ...]] = dict.fromkeys(names, ())
        for gradebook_id, person in owners.items():
            ids[person] += (gradebook_id,)
        for person, name in names.items():
            if not ids[person]:
                candidates = map(student_id, _iter_numbered(name))
                ids[person] = (next(each for each in candidates if each not in owners),)
                owners[ids[person][0]] = person
            for account in person.accounts:
                if account.key in self._accounts:
                    self._gradebook_ids.setdefault(account.key, ids[person][0])
        return ids


class _Rows:
    """The students, indexed for look-up."""

    def __init__(self, people: dict[Student, Person]) -> None:
        self.people = people
        self.by_key = {key: s for s in people for key in (*s.account_keys, *s.gradebook_ids)}
        self.index: dict[str, set[Student]] = {}
        for student, person in people.items():
            labels = {a.label for a in person.accounts if a.kind != "roster"} | {student.name}
            texts = {*person.get_names(), *person.get_values("login", "email", "id", "canvas")}
            keys = {f"label:{label}" for label in labels}
            keys |= {f"name:{normalize_name(text)}" for text in texts}
            for key in keys.union(*map(list_spellings, texts)):
                self.index.setdefault(key, set()).add(student)


def _rank_label(account: Account) -> tuple[int, str, int, str]:
    """Of Moodle's labels for one student, the one with the lowest number comes first."""
    priority = _LABEL_PRIORITIES.get(account.kind, 1 if account.name else _ANONYMOUS_PRIORITY)
    return priority, re.sub(r"\d+", "", account.label), len(account.label), account.label


def _name_rows(people: list[Person]) -> dict[Person, str]:
    accounts = {person: min(person.accounts, key=_rank_label) for person in people}
    names: dict[Person, str] = {}
    used_names: set[str] = set()
    for person in sorted(people, key=lambda person: _rank_label(accounts[person])):
        candidates = _iter_numbered(accounts[person].label)
        names[person] = next(name for name in candidates if name not in used_names)
        used_names.add(names[person])
    return names


def _iter_numbered(name: str) -> Iterable[str]:
    return (f"{name} ({number})" if number > 1 else name for number in count(1))


def _make_student(
    person: Person, names: dict[Person, str], gradebook_ids: tuple[str, ...], has_roster: bool
) -> Student:
    roster_names = [account.name for account in person.accounts if account.kind == "roster"]
    other_names = [account.name for account in sorted(person.accounts, key=_rank_label)]
    warning = ""
    others = ", ".join(sorted(names[other] for other in person.candidates))
    if person.is_ambiguous:
        warning = (
            f"several students have this name, and this may be the same as {others}; give "
            "--roster each assignment's grading worksheet, or a roster with an alias column"
        )
    elif others:
        warning = f"may be the same student as {others}; a roster's alias column joins them"
    elif not (person.get_names() or roster_names):
        warning = "anonymous: grade the export again when the platform shows the names"
    elif has_roster and not roster_names:
        warning = "not in the roster"
    email, login, id_number, canvas_id = (
        max(person.get_values(scheme), key=lambda value: (len(value), value), default="")
        for scheme in ("email", "login", "id", "canvas")
    )
    return Student(
        names[person],
        tuple(account.key for account in person.accounts if account.kind != "roster"),
        gradebook_ids,
        next(filter(None, [*roster_names, *other_names]), ""),
        email,
        login,
        id_number,
        canvas_id,
        warning,
        person.is_ambiguous,
        bool(roster_names),
    )


def _compute_digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:12]


def _parse_account(fields: dict[str, Any]) -> Account:
    kind, label, name, identifiers, references = (fields[field] for field in Account._fields)
    return Account(kind, label, name, tuple(identifiers), tuple(references))


def _read_json(path: Path) -> dict[str, Any]:
    try:
        stored = json.loads(path.read_bytes())
        version = stored["version"]
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"{path} is not a list of students written by course3d grade.") from error
    if version != _FORMAT_VERSION:
        raise ValueError(f"{path} has format version {version}. Upgrade course3d to open it.")
    return stored


def _write_json(path: Path, accounts: Iterable[Account], **fields: object) -> None:
    stored = {"version": _FORMAT_VERSION, "accounts": [a._asdict() for a in accounts], **fields}
    write_text(path, json.dumps(stored, ensure_ascii=False, indent=1))

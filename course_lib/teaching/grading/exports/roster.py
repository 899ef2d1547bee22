"""Reading a class's roster, as a learning platform exports it or a spreadsheet saves it."""

import csv
import io
import re
import zipfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import ParseError

from bs4 import UnicodeDammit

from ..cells import printable
from .names import normalize_name, split_words
from .platforms import Account, is_blind_marking_name, make_moodle_identifier

MAX_ROSTER_BYTES = 20 << 20
MAX_ROSTER_ROWS = 20_000
_MAX_COLUMNS = 100  # the grade columns that follow are not needed
_MAX_TITLE_ROWS = 20
_HEADERS = {
    "name": "name|student|students|full name|student name|vollständiger name|nom complet"
    "|nombre completo",
    "given_name": "first name|given name|vorname|prénom|nombre",
    "family_name": "last name|surname|family name|nachname|nom|nom de famille|apellido s|apellidos",
    "email": "email|email address|mail|e mail adresse|adresse de courriel|dirección de correo",
    "login": "username|login|login id|sis login id|user id|netid|benutzername|anmeldename",
    "id": "student id|student number|id number|sis user id|org defined id|matrikelnummer|id nummer",
    "participant": "identifier|identifiant|identificador",
    "platform_id": "id",
    "section": "section",
    "alias": "alias|aliases",
}
_FIELDS = {
    header.replace(" ", ""): field
    for field, headers in _HEADERS.items()
    for header in headers.split("|")
}
_EMAIL = re.compile(r"[^@\s<>,]{1,64}@[^@\s<>,]+")
# Placeholders, and a long number that a spreadsheet has rounded.
_NO_VALUE = re.compile(r"[-\u2013\u2014?]*|n/a|null|\d[.,]\d+e\+\d+", re.I)
_NOT_STUDENTS = ("points possible", "test student", "overall average", "total", "")

type _Table = list[list[str]]


class Roster(NamedTuple):
    name: str
    accounts: list[Account]


def read_roster(path: Path) -> Roster:
    """Read a table with a header, or a plain list with one student on each line."""
    if not path.is_file():
        raise ValueError(f"The roster {path} is not a file.")
    try:
        if path.stat().st_size > MAX_ROSTER_BYTES:
            raise ValueError(f"it is larger than {MAX_ROSTER_BYTES >> 20} MB")
        tables = _read_workbook(path) if zipfile.is_zipfile(path) else _read_text(path)
        accounts = _make_accounts(_parse_records(tables))
    except (ValueError, csv.Error) as error:
        raise ValueError(f"The roster {path} cannot be read: {error}.") from error
    return Roster(printable(path.stem), accounts)


def _read_workbook(path: Path) -> list[_Table]:
    from openpyxl import load_workbook

    with path.open("rb") as file:
        try:
            if sum(m.file_size for m in zipfile.ZipFile(file).infolist()) > 10 * MAX_ROSTER_BYTES:
                raise ValueError(f"it unpacks to more than {10 * MAX_ROSTER_BYTES >> 20} MB")
            tables = []
            for sheet in load_workbook(file, read_only=True, data_only=True).worksheets:
                sheet.reset_dimensions()
                rows = sheet.iter_rows(max_col=_MAX_COLUMNS, values_only=True)
                tables.append([["" if value is None else str(value) for value in r] for r in rows])
        except (KeyError, OSError, ParseError, zipfile.BadZipFile) as error:
            raise ValueError("it is not an Excel workbook; save it as .xlsx or CSV") from error
    return tables


def _read_text(path: Path) -> list[_Table]:
    """Return the table that each possible delimiter gives."""
    text = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "cp1252"]).unicode_markup or ""
    if "\0" in text or text.lstrip().startswith(("<", "{", "%PDF")):
        raise ValueError("it is not a text table; save it as .xlsx or CSV")
    text = re.sub(r"\Asep=.\s", "\n", text)  # Excel's hint
    return [
        [row[:_MAX_COLUMNS] for row in csv.reader(lines, delimiter=d, skipinitialspace=True)]
        for d in ",;\t|"
        for lines in [io.StringIO(text, newline=None)]
    ]


def _count_cells(table: _Table) -> int:
    return sum(map(len, table))


def _map_columns(row: list[str]) -> dict[int, str]:
    headers = ("".join(split_words(cell)) for cell in row)
    return {index: _FIELDS[header] for index, header in enumerate(headers) if header in _FIELDS}


def _parse_records(tables: list[_Table]) -> list[dict[str, str]]:
    """Return the students of the table whose header has the most known columns."""
    tables = [[row for row in table if "".join(row).strip()] for table in tables]
    if max(map(len, tables), default=0) > MAX_ROSTER_ROWS:
        raise ValueError(f"it has more than {MAX_ROSTER_ROWS:,} rows")
    headers = [
        (columns, sum(map(bool, row)), table[index + 1 :])
        for table in tables
        for index, row in enumerate(table[:_MAX_TITLE_ROWS])
        if set((columns := _map_columns(row)).values()) - {"section", "alias"}
    ]
    if not headers:
        return _parse_list(max(tables, key=_count_cells, default=[]))
    columns, header_width, rows = max(headers, key=lambda h: (len(h[0]), _count_cells(h[2])))
    records = []
    for row in rows:
        if _map_columns(row) == columns:  # a repeated header
            continue
        if header_width == 1 and columns == {0: "name"}:  # "Stone, Ada" needs no quotes here
            row = [", ".join(filter(None, row))]
        record = dict.fromkeys(columns.values(), "")
        for index, field in columns.items():
            # Brightspace puts "#" before identifiers, and a spreadsheet may keep a "'".
            value = " ".join("".join(row[index : index + 1]).split()).lstrip("#'")
            value = re.sub(r"^(\d+)[.,]0+$", r"\1", value)  # an id that was formatted as a number
            if field == "alias":
                record[field] += f";{value}"
            elif not _NO_VALUE.fullmatch(value):
                record[field] = record[field] or value
        records.append(record)
    return records


def _parse_list(table: _Table) -> list[dict[str, str]]:
    """Parse lines such as `astone`, `Stone, Ada` or `Ada Stone <ada@example.org>`."""
    records: list[dict[str, str]] = []
    for row in table:
        line = ",".join(filter(None, row))
        if line.startswith("# "):
            continue
        cells = [cell for part in _EMAIL.sub("", line).split(",") if (cell := part.strip(" <>"))]
        names = [cell for cell in cells if not cell.isdigit()]
        record = {
            "name": ", ".join(names),
            "email": "".join(_EMAIL.findall(line)[:1]),
            "id": "".join([cell for cell in cells if cell.isdigit()][:1]),
        }
        has_other_columns = records and any(bool(record[k]) != bool(records[0][k]) for k in record)
        if len(names) > 2 or (has_other_columns and "," in line):
            raise ValueError(
                f"the columns of the line {line[:80]!r} are unknown; add a header line that uses "
                "the column names name, email, login or student id"
            )
        records.append(record)
    return records


def _make_accounts(records: list[dict[str, str]]) -> list[Account]:
    accounts: list[Account] = []
    owners: dict[str, str] = {}
    name_counts: Counter[str] = Counter()
    for account in filter(None, map(_make_account, records)):
        for identifier in account.identifiers:
            if owners.setdefault(identifier, account.name) != account.name:
                raise ValueError(
                    f"{owners[identifier]!r} and {account.name!r} have the same "
                    + identifier.replace(":", " ", 1)
                )
        if not account.identifiers:  # namesakes in a list of names
            name_counts[account.label] += 1
            if (count := name_counts[account.label]) > 1:
                account = account._replace(label=f"{account.label} ({count})")
        accounts.append(account)
    if not accounts:
        raise ValueError("it lists no students")
    return accounts


def _make_account(record: dict[str, str]) -> Account | None:
    name = record.get("name", "")
    if record.get("given_name") and (record.get("family_name") or record["given_name"] not in name):
        name = f"{record['given_name']} {record.get('family_name') or name}".strip()
    family_name, comma, given_name = (name or record.get("family_name", "")).partition(",")
    name = f"{given_name.strip()} {family_name.strip()}" if comma else family_name
    values = {scheme: record.get(scheme, "").casefold() for scheme in ("email", "login")}
    values["id"] = record.get("id", "")
    platform_id, participant = record.get("platform_id", ""), record.get("participant", "")
    if {"platform_id", "section", "login"} <= record.keys() and not (
        platform_id or values["login"]
    ):
        return None  # Canvas's "Points Possible", in any language
    if is_blind_marking_name(platform_id.rstrip("0123456789")):
        participant = platform_id
    elif platform_id.isdigit() and ("section" in record or {"login", "id"} <= record.keys()):
        values["canvas"] = platform_id
    elif not re.fullmatch(r"\d{1,3}", platform_id):  # a short number counts the rows
        values["id"] = values["id"] or platform_id
    identifiers = [f"{scheme}:{value}" for scheme, value in values.items() if value]
    aliases = (alias.strip() for alias in record.get("alias", "").split(";"))
    identifiers += (f"label:{alias}" for alias in aliases if alias)
    references = []
    if match := re.fullmatch(r"(\D+)(\d+)", participant):
        identifiers.append(make_moodle_identifier(name or match[1], match[2]))
        references.append(f"participant:{match[2]}")
    label = name or values["login"] or values["email"] or values["id"] or participant
    if normalize_name(label) in _NOT_STUDENTS:
        return None
    return Account("roster", label, name, tuple(identifiers), tuple(references))

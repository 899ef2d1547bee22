"""`policy.toml`: which attempt counts, deadlines, extensions and the late penalty."""

import math
import tomllib
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from pathlib import Path
from typing import Any, Self
from zoneinfo import ZoneInfo

POLICY_NAME = "policy.toml"
POLICY_TEMPLATE = """\
# The grading policy. Remove the "# " before a setting, save, and run `course3d grade` again.

# The attempt that counts: "latest" (the latest that is not untouched) or "best".
attempt = "latest"

# The time zone of the deadlines, and of the platform's submission times.
# time_zone = "Europe/Berlin"

# The percentage of the earned points that each started day after the deadline costs.
# late_penalty_per_day = 10
# grace_minutes = 15

# Use a file's own time as its submission time. In many exports it is the time of the export.
# use_file_times = true

[deadlines]
# 00_start_here = "2026-10-04 23:59"

[extensions]
# 00_start_here."Ada Stone" = "2026-10-07"

# For late attempts without a submission time.
[days_late]
# 00_start_here."Ada Stone" = 2

# Count this attempt, whatever the rule above selects. The ids are in attempts.csv.
[chosen_attempts]
# 00_start_here."Ada Stone" = "3fa2c1d09b7e"

# Remove the `unrecognised` row of a file that needs no grade.
[ignored_files]
# "Ada Stone" = ["notes.ipynb"]
"""

type _PerStudent[T] = Mapping[tuple[str, str], T]  # by lesson and student


@dataclass(frozen=True)
class Policy:
    """The settings of `POLICY_TEMPLATE`. A naive datetime is in `time_zone`."""

    attempt: str = "latest"
    time_zone: tzinfo | None = None  # None is the computer's time zone
    late_penalty_per_day: float = 0
    grace_minutes: float = 0
    use_file_times: bool = False
    deadlines: Mapping[str, datetime] = field(default_factory=dict)
    extensions: _PerStudent[datetime] = field(default_factory=dict)
    days_late: _PerStudent[int] = field(default_factory=dict)
    chosen_attempts: _PerStudent[str] = field(default_factory=dict)
    ignored_files: _PerStudent[bool] = field(default_factory=dict)  # by file name and student

    def convert_to_utc(self, timestamp: datetime) -> datetime:
        if timestamp.tzinfo is None:
            timestamp = timestamp.replace(tzinfo=self.time_zone)
        return timestamp.astimezone(UTC)

    def format_time(self, timestamp: datetime) -> str:
        return f"{self.convert_to_utc(timestamp).astimezone(self.time_zone):%Y-%m-%d %H:%M %z}"

    def get_deadline(self, lesson: str, student: str) -> datetime | None:
        return self.extensions.get((lesson, student), self.deadlines.get(lesson))

    def count_days_late(self, submitted_at: datetime, deadline: datetime) -> int:
        """Return the number of started days. The whole minute of `deadline` is on time."""
        minute = self.convert_to_utc(submitted_at).replace(second=0, microsecond=0)
        if minute - self.convert_to_utc(deadline) <= timedelta(minutes=self.grace_minutes):
            return 0
        # Within one time zone, subtraction counts calendar days, also those of 23 or 25 hours.
        due = self.convert_to_utc(deadline).astimezone(self.time_zone)
        return max(1, math.ceil((minute.astimezone(self.time_zone) - due) / timedelta(days=1)))

    def compute_penalty_fraction(self, days_late: int | None) -> float:
        return min(1.0, (days_late or 0) * self.late_penalty_per_day / 100)

    def resolve_students(self, find_name: Callable[[str], str]) -> tuple[Self, list[str]]:
        """Return the policy with row names as student keys, and a warning for each unknown key."""
        warnings = []
        tables: dict[str, Any] = {}
        for table in ("extensions", "days_late", "chosen_attempts", "ignored_files"):
            tables[table] = {}
            for (subject, student), value in getattr(self, table).items():
                try:
                    tables[table][subject, find_name(student)] = value
                except ValueError as error:  # for example, an extension before any upload
                    warnings.append(f"{POLICY_NAME}: an entry of [{table}] is unused. {error}")
        return replace(self, **tables), warnings


def parse_time(value: object) -> datetime:
    """Parse an ISO 8601 time. A date without a time means 23:59."""
    text = value.isoformat() if isinstance(value, date) else str(value).strip()
    try:
        if len(text) <= len("2026-10-04"):
            return datetime.combine(date.fromisoformat(text), time(23, 59))
        return datetime.fromisoformat(text)
    except ValueError:
        raise ValueError(f'expected a time such as "2026-10-04 23:59", got {text!r}') from None


def read_policy(path: Path, lesson_names: Collection[str]) -> Policy:
    """Return the default policy if `path` is absent. Raise ValueError for an invalid setting."""
    if not path.exists():
        return Policy()
    try:
        settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise ValueError(f"{path} is not valid TOML in UTF-8: {error}") from error

    def parse_lessons(value: object) -> dict[str, Any]:
        if unknown := sorted(_require_type(value, dict).keys() - set(lesson_names)):
            raise ValueError(
                f"expected a lesson such as {min(lesson_names)}, got {unknown[0]!r}. "
                "Settings that belong to no table must stand above the first [table]"
            )
        return _require_type(value, dict)

    def parse_per_student(parse: Callable[[Any], Any]) -> Callable[[Any], Any]:
        return lambda table: {
            (lesson, student): parse(value)
            for lesson, students in parse_lessons(table).items()
            for student, value in _require_type(students, dict).items()
        }

    parsers: dict[str, Callable[[Any], Any]] = {
        "attempt": _parse_rule,
        "time_zone": _parse_time_zone,
        "late_penalty_per_day": lambda value: _parse_number(value, 100),
        "grace_minutes": lambda value: _parse_number(value, 10**6),
        "use_file_times": lambda value: _require_type(value, bool),
        "deadlines": lambda table: {k: parse_time(v) for k, v in parse_lessons(table).items()},
        "extensions": parse_per_student(parse_time),
        "days_late": parse_per_student(lambda value: math.ceil(_parse_number(value, 10**4))),
        "chosen_attempts": parse_per_student(lambda value: _require_type(value, str)),
        "ignored_files": lambda table: {
            (_require_type(name, str), student): True
            for student, names in _require_type(table, dict).items()
            for name in _require_type(names, list)
        },
    }
    for key, value in settings.items():
        if key not in parsers:
            raise ValueError(f"{path}: unknown setting {key!r}. Expected: {', '.join(parsers)}.")
        try:
            settings[key] = parsers[key](value)
        except ValueError as error:
            raise ValueError(f"{path}: {key}: {error}.") from error
    policy = Policy(**settings)
    if (policy.deadlines or policy.extensions) and policy.time_zone is None:
        raise ValueError(f'{path}: deadlines need a time_zone, such as "Europe/Berlin".')
    return policy


def _require_type[T](value: object, expected_type: type[T]) -> T:
    if not isinstance(value, expected_type):
        names: dict[type, str] = {dict: "a table", list: "a [list]", str: '"text"'}
        raise ValueError(f"expected {names.get(expected_type, 'true or false')}, got {value!r}")
    return value


def _parse_rule(value: object) -> str:
    if value not in ("latest", "best"):
        raise ValueError(f'expected "latest" or "best", got {value!r}')
    return str(value)


def _parse_number(value: Any, maximum: float) -> float:
    if type(value) not in (int, float) or not 0 <= value <= maximum:
        raise ValueError(f"expected a number from 0 to {maximum}, got {value!r}")
    return value


def _parse_time_zone(value: object) -> ZoneInfo:
    try:
        return ZoneInfo(str(value))
    except (KeyError, ValueError, OSError):
        raise ValueError(f'expected a name such as "Europe/Berlin", got {value!r}') from None

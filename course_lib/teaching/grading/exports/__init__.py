"""What a learning platform exports and imports: submissions, rosters and totals."""

from .layouts import Export, Upload, read_export
from .registry import Student, StudentRegistry
from .roster import read_roster
from .totals import write_totals

__all__ = [
    "Export",
    "Student",
    "StudentRegistry",
    "Upload",
    "read_export",
    "read_roster",
    "write_totals",
]

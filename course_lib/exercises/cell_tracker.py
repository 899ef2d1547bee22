"""Following a notebook's cells: when one runs, and which definitions a failed one skipped."""

import re
import sys
import traceback
from typing import Any, NamedTuple

# The second form is a function's header with a mistyped or missing `def`.
_DEFINITION = re.compile(
    r"(?m)^ ?(?:(?:def|class) +(\w+)|(?!(?:if|elif|while|with|match)\b)(?:\w+ +)?(\w+)\(.*\) *:$)"
)
_ASSIGNMENT = re.compile(r"(?m)^(\w+) *=(?!=)")
_STATEMENT_START = re.compile(r"[\w@]")


class _SkippedDefinition(NamedTuple):
    previous_value: Any
    error_name: str


class CellTracker:
    """Listens to the IPython shell that owns `namespace`, if there is one.

    A failed cell leaves its names bound to what an earlier run defined. That code is no longer in
    the notebook, so no verdict may rest on it.
    """

    def __init__(self, namespace: dict[str, Any]) -> None:
        self.event_count = 0  # increases before and after each cell
        self._namespace = namespace
        self._skipped: dict[str, _SkippedDefinition] = {}
        ipython = sys.modules.get("IPython")
        self._shell = ipython and ipython.get_ipython()
        if self._shell and self._shell.user_global_ns is namespace:
            self._shell.events.register("pre_run_cell", self._start_cell)
            self._shell.events.register("post_run_cell", self._finish_cell)

    def find_error(self, name: str) -> str | None:
        """Return the name of the error that kept a cell from defining `name`, if one did."""
        skipped, value = self._skipped.get(name), self._namespace.get(name)
        return skipped.error_name if skipped and skipped.previous_value is value else None

    def _start_cell(self, info: Any = None) -> None:
        self.event_count += 1
        for name in _find_bound_names(getattr(info, "raw_cell", "")):
            self._skipped.pop(name, None)

    def _finish_cell(self, result: Any) -> None:
        self.event_count += 1
        if result is None or result.success:
            return
        error = result.error_before_exec or result.error_in_exec
        source = result.info.raw_cell
        if not result.error_before_exec:
            source = self._get_skipped_source(source, error)
        for name in _find_bound_names(source):
            value = self._namespace.get(name)
            # A failed assignment to a function's name is an experiment, not its definition.
            if not callable(value) or name in _find_defined_names(source):
                self._skipped[name] = _SkippedDefinition(value, type(error).__name__)

    def _get_skipped_source(self, source: str, error: BaseException) -> str:
        """Return `source` from the top-level statement that raised `error`."""
        frames = traceback.walk_tb(error.__traceback__)
        line_numbers = [number for frame, number in frames if frame.f_globals is self._namespace]
        if not line_numbers:  # an error such as `return` outside a function is found by compiling
            line_numbers = [error.lineno] if isinstance(error, SyntaxError) and error.lineno else []
        lines = self._shell.transform_cell(source).splitlines() if self._shell else []
        starts = [i for i, line in enumerate(lines) if _STATEMENT_START.match(line)]
        earlier_starts = [i for i in starts if line_numbers and i < line_numbers[0]]
        return "\n".join(lines[earlier_starts[-1] :]) if earlier_starts else ""


def _find_defined_names(source: str) -> set[str]:
    """Use a pattern, since `source` may have a syntax error."""
    return {name or mistyped_name for name, mistyped_name in _DEFINITION.findall(source)}


def _find_bound_names(source: str) -> set[str]:
    return _find_defined_names(source) | set(_ASSIGNMENT.findall(source))

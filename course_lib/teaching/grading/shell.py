"""The IPython shell in which a notebook's statements run, inside the worker."""

import sys
from collections.abc import Mapping
from typing import Any

from IPython.core.interactiveshell import InteractiveShell
from torch import nn
from traitlets.config import Config

from ...exercises.exercise import Exercise
from ...exercises.verdicts import describe_error
from .wire import StatementRequest, StatementResult


class NotebookShell(InteractiveShell):
    """Keeps the latest function bound to each exercise's name, whatever the name holds later."""

    answers: dict[str, Any]
    attempted_names: set[str]  # those of `answers` that are not stubs
    references: dict[str, Any]

    def showtraceback(self, *arguments: Any, **options: Any) -> None:
        """Skip the formatting, which is slow: nobody reads the output."""

    def run_statement(self, request: StatementRequest) -> StatementResult:
        previous = {name: self.user_ns.get(name) for name in request.answer_names}
        result = self.run_cell(request.source, silent=True)
        changed_names = []
        for name, old_value in previous.items():
            value = self.user_ns.get(name)
            if value is not old_value and self._is_new_answer(name, value, request.is_stub):
                self.answers[name] = value
                self.attempted_names |= set() if request.is_stub else {name}
                changed_names.append(name)
        error = result.error_before_exec or result.error_in_exec
        return StatementResult(changed_names, describe_error(error) if error else "")

    def _is_new_answer(self, name: str, value: Any, is_stub: bool) -> bool:
        """A stub, a variable, a network or the result of `use` does not replace an answer."""
        if not callable(value) or name not in self.attempted_names:
            return callable(value)
        return not (is_stub or isinstance(value, nn.Module) or value is self.references.get(name))


def create_shell(exercises: Mapping[str, Exercise]) -> NotebookShell:
    """Return a shell that has no history database, and so no thread and no open file."""
    config = Config(HistoryManager={"enabled": False}, InteractiveShell={"automagic": False})
    shell = NotebookShell.instance(config=config)
    shell.answers, shell.attempted_names = {}, set()
    shell.references = {name: exercise.reference for name, exercise in exercises.items()}
    sys.path.append("")  # a kernel imports what `%%writefile` wrote
    return shell

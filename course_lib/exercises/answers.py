"""A notebook's answers, each with the verdict on its code as that stands now."""

import functools
import operator
import os
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import FunctionType, MethodType
from typing import Any

from ..notebook.hashing import UnhashableError, find_global_names, hash_objects
from .catalogue import exercises_of
from .cell_tracker import CellTracker
from .exercise import Exercise
from .gradients import has_usable_gradient
from .verdicts import Verdict, try_answer

_MISSING: Any = object()
_MAX_SEARCHED_ITEMS = 100  # a longer container holds data, not helpers


class Session:
    """The state of one lesson in one namespace."""

    def __init__(self, lesson: str, namespace: dict[str, Any]) -> None:
        self.lesson, self.namespace = lesson, namespace
        self.answers = {name: Answer(self, item) for name, item in exercises_of(lesson).items()}
        self.cells = CellTracker(namespace)
        self.hint_counts: Counter[str] = Counter()
        self.last_checked_name: str | None = None
        self.is_checking = False
        self._replaced_values: dict[str, Any] = {}

    def get_global(self, name: str) -> Any:
        """Return what the notebook bound to `name`, even while a reference replaces it."""
        return self._replaced_values.get(name, self.namespace.get(name, _MISSING))

    @contextmanager
    def substitute_references(self, names: list[str]) -> Iterator[None]:
        """In the block, bind the exercises `names` to the library's versions."""
        names = [name for name in names if name not in self._replaced_values]
        for name in names:
            self._replaced_values[name] = self.get_global(name)
            self.namespace[name] = self.answers[name].exercise.reference
        try:
            yield
        finally:
            for name in names:
                self.namespace[name] = self._replaced_values.pop(name)
                if self.namespace[name] is _MISSING:
                    del self.namespace[name]


_sessions: dict[tuple[str, int], Session] = {}


def get_session(lesson: str, namespace: dict[str, Any]) -> Session:
    """Return the same session each time, so that repeating the set-up cell loses nothing."""
    key = (lesson, id(namespace))  # the session keeps `namespace`, and so its id, alive
    if key not in _sessions:
        _sessions[key] = Session(lesson, namespace)
    return _sessions[key]


class Answer:
    """What the notebook binds to an exercise's name or, if that is given, `function`.

    A verdict belongs to a hash of the function with its helpers and constants. As in grading, an
    earlier answer that it calls and that fails is replaced by the library's version.
    """

    def __init__(self, session: Session, exercise: Exercise, function: Any = _MISSING) -> None:
        self.session, self.exercise, self.function = session, exercise, function
        self.verdict = Verdict("not_run")
        self.code_hash: str | None = None  # None if the code is missing or unhashable
        self.substituted_names: list[str] = []
        self._follows_name = function is _MISSING
        self._event_count = -1
        self._global_names: list[str] = []
        self._global_values: list[Any] = []
        self._usable_gradients: dict[int, bool] = {}
        self._is_updating = False

    def update(self, force_check: bool = False) -> Verdict:
        """Hash the code, and check it again if it has changed."""
        if not (self._is_updating or self.session.is_checking):
            self._is_updating = True  # the hash can reach this answer again through `use`
            try:
                self._update(force_check)
            finally:
                self._is_updating = False
        return self.verdict

    def update_if_stale(self) -> Verdict:
        """Like `update`, but within one cell only compare the identities of the globals."""
        values = map(self.session.get_global, self._global_names)
        is_same_cell = self._event_count == self.session.cells.event_count
        if is_same_cell and all(map(operator.is_, values, self._global_values)):
            return self.verdict
        return self.update()

    def call(self, *arguments: Any, **options: Any) -> Any:
        """Call the function with the substitutions that it was checked with."""
        try:
            with self.session.substitute_references(self.substituted_names):
                return self.function(*arguments, **options)
        finally:
            self._record_globals()  # what it assigns itself, such as a counter, is not an edit

    def has_usable_gradient(self, argument_index: int) -> bool:
        if argument_index not in self._usable_gradients:
            with self._mark_as_checking():
                is_usable = has_usable_gradient(self.exercise, self.call, argument_index)
            self._usable_gradients[argument_index] = is_usable
        return self._usable_gradients[argument_index]

    def get_hash_state(self) -> str | None:
        """Return the hash of the implementation in effect."""
        if self._is_updating:
            return None
        if not self.update().passed:
            return hash_objects(self.exercise.reference)
        if self.code_hash is None:
            raise UnhashableError(f"{self.exercise.name} reads a global that cannot be hashed")
        return self.code_hash

    def _update(self, force_check: bool) -> None:
        session, name = self.session, self.exercise.name
        own_names = [name] if self._follows_name else []
        # After `f = use("f")`, the answer is still the function that `f` was.
        if own_names and getattr(value := session.get_global(name), "answer", None) is not self:
            self.function = value
        read_names = _find_read_names(self.function, session.namespace)
        earlier_names = list(session.answers)[: list(session.answers).index(name)]
        self.substituted_names = [
            other
            for other in earlier_names
            if other in read_names and not session.answers[other].update().passed
        ]
        with session.substitute_references(self.substituted_names):
            needed_names = _find_read_names(self.function, session.namespace)
            needed_names -= {*self.substituted_names}
            if verdict := self._diagnose_missing_code([*own_names, *sorted(needed_names)]):
                self.verdict, self.code_hash = verdict, None
            elif force_check or self.code_hash is None or self.code_hash != self._hash_code():
                self._check()
        self._global_names = [*own_names, *read_names]
        self._event_count = session.cells.event_count
        self._record_globals()

    def _diagnose_missing_code(self, names: list[str]) -> Verdict | None:
        for name in names:
            if error_name := self.session.cells.find_error(name):
                message = f"The cell that defines `{name}` stopped with {error_name}."
                return Verdict("crashed", f"{message} Correct that cell and run it again.")
        if self.function is _MISSING:
            message = f"There is no function or class called {self.exercise.name}."
            return Verdict("not_run", f"{message} Run the cell that defines it.")
        return None

    def _check(self) -> None:
        seed = os.environ.get("COURSE3D_SEED")
        self.code_hash = None  # an interrupted check must not leave the previous verdict valid
        with self._mark_as_checking():
            self.verdict = try_answer(self.exercise, self.function, int(seed) if seed else None)
        self.code_hash, self._usable_gradients = self._hash_code(), {}

    def _hash_code(self) -> str | None:
        with suppress(UnhashableError):
            return hash_objects(self.function)
        return None

    def _record_globals(self) -> None:
        self._global_values = list(map(self.session.get_global, self._global_names))

    @contextmanager
    def _mark_as_checking(self) -> Iterator[None]:
        self.session.is_checking = True
        try:
            yield
        finally:
            self.session.is_checking = False


def _find_read_names(function: Any, namespace: dict[str, Any]) -> set[str]:
    """Return the names in `namespace` that `function` reads, itself or through its helpers."""
    names: set[str] = set()
    visited, pending = {}, [function]
    while pending:
        if id(value := pending.pop()) in visited:
            continue
        visited[id(value)] = value
        if isinstance(value, FunctionType) and value.__globals__ is namespace:
            names |= (own_names := find_global_names(value.__code__))
            pending += (namespace.get(name) for name in own_names)
        pending += _list_members(value, namespace.get("__name__", "builtins"))
    return names


def _list_members(value: Any, module_name: str) -> list[Any]:
    """Return the objects inside `value` that may be, or may hold, functions of the notebook."""
    match value:
        case FunctionType():
            members = list(value.__defaults__ or ())
            for cell in value.__closure__ or ():
                with suppress(ValueError):  # the variable has not been assigned yet
                    members.append(cell.cell_contents)
            return members
        case MethodType() | staticmethod() | classmethod():
            return [value.__func__]
        case functools.partial():
            return [value.func, *value.args, *value.keywords.values()]
        case type():
            is_own = value.__module__ == module_name
            return [*vars(value).values(), *value.__bases__] if is_own else []
        case dict() | list() | tuple() if len(value) <= _MAX_SEARCHED_ITEMS:
            return list(value.values() if isinstance(value, dict) else value)
    return [type(value), getattr(value, "__wrapped__", None)] if callable(value) else [type(value)]

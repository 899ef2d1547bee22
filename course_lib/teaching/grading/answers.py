"""Planning the execution of a notebook: which statements run, and when each answer is checked.

Every statement of a cell that the student wrote or changed runs. The analysis of names here only
decides which of them get the longer timeout, and what is taken from the lesson's unchanged cells.
"""

import bisect
import builtins
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple

from .cells import Cell
from .statements import Statement, estimate_parse_cost, parse_cell

MAX_STATEMENTS = 5000
MAX_PARSE_COST = 5_000_000
_USUAL_IMPORTS = "import math, torch, numpy as np; from torch import nn"


class Step(NamedTuple):
    statement: Statement
    cell: Cell

    @property
    def is_student_code(self) -> bool:
        return not self.cell.is_unchanged


class Answers:
    """A notebook's answers to the exercises `names`. `set_up` replaces deleted imports.

    An index is a position in `steps`, which holds all the notebook's statements in order.
    """

    def __init__(self, cells: list[Cell], names: Collection[str], set_up: str = "") -> None:
        if sum(estimate_parse_cost(c.source) for c in cells if c.kind == "code") > MAX_PARSE_COST:
            raise ValueError("its code cells have too many lines that start with % or !")
        self.names = frozenset(names)
        self.passed_checks = {name for cell in cells for name in cell.passed_checks} & self.names
        self.repairs: list[str] = []
        self.syntax_errors: dict[str, str] = {}
        self.cells: dict[str, list[Cell]] = {}  # each answer's own cell, and those of its helpers
        self.steps: list[Step] = []
        prelude = Cell("code", f"{_USUAL_IMPORTS}\n{set_up}", is_unchanged=True)
        for cell in (prelude, *self._select_code_cells(cells)):
            self._add_cell(cell)
        self._writers = self._index_writers()
        # The statements that may bind each answer, and all those that the answer may depend on.
        self.definitions = {n: found for n in names if (found := self._find_definitions(n))}
        self.dependencies: dict[str, set[int]] = {}
        self.checkpoints: dict[int, list[str]] = defaultdict(list)  # answers to check after a step
        for name in self.definitions:
            self._plan_answer(name)
        self.required = set[int]().union(*self.dependencies.values())
        self.selected = self._select_steps()

    @property
    def is_attempted(self) -> bool:
        indices = (index for found in self.definitions.values() for index in found)
        return bool(self.syntax_errors) or not all(self.steps[i].statement.is_stub for i in indices)

    def _select_code_cells(self, cells: list[Cell]) -> list[Cell]:
        """Return the code cells, with split functions joined and retyped answers restored."""
        answered = {
            name
            for cell in cells
            if cell.kind == "code" and "NotImplementedError" not in cell.source
            for name in find_defined_names(cell)
        }
        code_cells: list[Cell] = []
        for cell in cells:
            defined = find_defined_names(cell) & self.names
            if cell.kind != "code":
                is_candidate = defined - answered and not estimate_parse_cost(cell.source)
                if is_candidate and not cell.is_unchanged and not parse_cell(cell.source).error:
                    self.repairs.append(f"read {min(defined - answered)} from a {cell.kind} cell")
                    code_cells.append(cell)
            elif code_cells and not defined and _is_continuation(code_cells[-1], cell):
                source = f"{code_cells[-1].source}\n{cell.source}"
                code_cells[-1] = code_cells[-1]._replace(source=source, is_unchanged=False)
                joined = find_defined_names(code_cells[-1]) & self.names
                self.repairs += (f"joined the split {name}" for name in sorted(joined))
            else:
                code_cells.append(cell)
        return code_cells

    def _add_cell(self, cell: Cell) -> None:
        statements, error = parse_cell(cell.source)
        self.steps += (Step(statement, cell) for statement in statements)
        if len(self.steps) > MAX_STATEMENTS:
            raise ValueError(f"more than {MAX_STATEMENTS:,} statements")
        if error:
            for name in find_defined_names(cell) & self.names:
                self.syntax_errors[name], self.cells[name] = error, [cell]

    def _index_writers(self) -> dict[str, list[int]]:
        """Return, for each name, the indices of the statements that may bind or mutate it."""
        statements = [step.statement for step in self.steps]
        modules = {name for s in statements if s.is_import for name in s.binds}
        functions = {name: s for s in statements if s.is_function for name in s.binds}
        writers = defaultdict(list)
        for index, step in enumerate(self.steps):
            statement, mutated = step.statement, set(step.statement.mutates)
            if step.is_student_code:
                for name in functions.keys() & statement.reads:
                    mutated |= functions[name].deferred_writes
                    mutated |= statement.arguments.difference(functions)
            for name in statement.binds | (mutated - modules):
                writers[name].append(index)
        return writers

    def _find_definitions(self, name: str) -> list[int]:
        """Return the last function that is not a stub, and what may wrap or replace it later."""
        writers = {
            i: self.steps[i].statement for i in self._writers[name] if self.steps[i].is_student_code
        }
        functions = [i for i, s in writers.items() if s.is_function and name in s.binds]
        if len(functions) > 1:
            count = len(functions)
            self.repairs.append(f"exercise-{name} stood {count} times; the last answer counts")
        attempts = [index for index in functions if not writers[index].is_stub]
        start = attempts[-1] if attempts else -1
        later = [i for i in writers if i > start and not writers[i].is_stub]
        definitions = attempts[-1:] + [i for i in later if self._may_bind_function(writers[i])]
        return definitions or functions[-1:] or [*writers][-1:]

    def _may_bind_function(self, statement: Statement) -> bool:
        """Tell `centre = second_try` from `centre = batch.mean(1)`, which only reuses the name."""
        origins = (self.steps[i] for name in statement.reads for i in self._writers[name][-1:])
        return statement.is_import or any(
            step.is_student_code or step.statement.is_import for step in origins
        )

    def _plan_answer(self, name: str) -> None:
        start = self.definitions[name][0]
        cell = self.steps[start].cell
        following = range(start, len(self.steps))
        pattern = re.compile(rf"check\(\W?{name}\W?\)")
        checks = [i for i in following if pattern.fullmatch(self.steps[i].statement.source)]
        checks = checks or [max(i for i in following if self.steps[i].cell is cell)]
        for index in {checks[0], checks[-1]}:
            self.checkpoints[index].append(name)
        dependencies = self.dependencies[name] = self._find_dependencies(name, checks[0] + 1)
        if self.steps[start].statement.is_stub and name in self.syntax_errors:
            return
        steps = (self.steps[i] for i in sorted(dependencies) if self.steps[i].is_student_code)
        self.cells[name] = [
            other
            for other in {id(step.cell): step.cell for step in steps}.values()
            if other is cell or find_defined_names(other).isdisjoint(self.names - {name})
        ]

    def _find_dependencies(self, answer_name: str, call_index: int) -> set[int]:
        """Return what an answer needs at `call_index`, and the student's later corrections."""
        dependencies: set[int] = set()
        pending = [*self.definitions[answer_name], *self._writers["*"]]
        visited: set[tuple[str, int]] = set()
        while pending:
            if (index := pending.pop()) in dependencies:
                continue
            dependencies.add(index)
            statement = self.steps[index].statement
            for name in statement.reads | statement.deferred_reads:
                is_deferred = name not in statement.reads
                lookup = (name, max(call_index, index) if is_deferred else index)
                # Another answer has its own dependencies, and a replacement if it fails.
                if lookup in visited or (name in self.names and name != answer_name):
                    continue
                visited.add(lookup)
                pending += self._find_writers(*lookup, dependencies)
                if is_deferred:
                    pending += (
                        i for i in self._writers[name] if self._is_correction(i, call_index)
                    )
        return dependencies

    def _is_correction(self, index: int, call_index: int) -> bool:
        step = self.steps[index]
        return index >= call_index and step.is_student_code and step.statement.is_definition

    def _find_writers(self, name: str, end: int, known: set[int]) -> list[int]:
        """Return the statements that give `name` its value at `end`; if none does, later ones."""
        writers, found = self._writers[name], []
        position = bisect.bisect_left(writers, end)
        if not position and not hasattr(builtins, name):
            return [index for index in writers[:1] if index not in known]
        for index in reversed(writers[:position]):
            found.append(index)
            if self.steps[index].statement.rebinds and name in self.steps[index].statement.binds:
                break
        return [index for index in found if index not in known]

    def _select_steps(self) -> list[int]:
        """Return the student's statements, and the lesson's definitions that they mention."""
        selected = self.required | {i for i, step in enumerate(self.steps) if step.is_student_code}
        mentioned: set[str] = set()
        added = selected
        while words := _find_words(self.steps[i].statement for i in added) - mentioned:
            mentioned |= words
            writers = {index for word in words for index in self._writers.get(word, ())}
            added = {i for i in writers - selected if self.steps[i].statement.is_definition}
            selected |= added
        return sorted(selected)


def _find_words(statements: Iterable[Statement]) -> set[str]:
    """Return every word, since magics and `eval` read names from inside strings."""
    return {word for statement in statements for word in re.findall(r"\w+", statement.source)}


def find_defined_names(cell: Cell) -> set[str]:
    return {*re.findall(r"(?m)^(?:def|class) (\w+)", cell.source.lstrip())}


def _is_continuation(first: Cell, second: Cell) -> bool:
    """Return whether two cells are the halves of one that was split inside a statement."""
    joined = f"{first.source}\n{second.source}"
    # Without these limits, a chain of joins would take quadratic time.
    if second.is_unchanged or len(first.source) > 20_000 or estimate_parse_cost(joined) > 20_000:
        return False
    is_inside = re.match(r"\n*[ \t]+\S", second.source) or parse_cell(first.source).error
    return bool(is_inside) and not parse_cell(joined).error

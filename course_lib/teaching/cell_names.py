"""The rule that each global name of a notebook has one defining cell.

Students run cells again and in any order. If two cells assign one name, or one cell modifies what
another defined, a repeated cell silently changes the results of the others.
"""

import ast
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from nbformat import NotebookNode

from .grading.statements import parse_cell

_MUTATING_METHODS = {
    *("append", "extend", "insert", "remove", "pop", "popitem", "clear", "sort", "reverse"),
    *("add", "discard", "update", "setdefault", "load_state_dict"),
}
# These share a name with a list's or a set's method, but on a tensor they return a new one.
_AMBIGUOUS_METHODS = {"sort", "add"}


def require_one_defining_cell(notebook: NotebookNode, master: Path) -> None:
    if conflicts := find_name_conflicts(notebook):
        raise ValueError(
            f"{master}: each global name needs one defining cell, so that any cell can run again. "
            "Rename these, or move them into a function:\n  " + "\n  ".join(conflicts)
        )


def find_name_conflicts(notebook: NotebookNode) -> list[str]:
    """Return a description of each global name that more than one cell assigns or modifies."""
    writers = defaultdict(list)
    sources = [cell.source for cell in notebook.cells if cell.cell_type == "code"]
    statements = (s for source in sources for s in parse_cell(source).statements)
    modules = {name for statement in statements if statement.is_import for name in statement.binds}
    for source in sources:
        for name in sorted(_find_written_names(source, modules) - {"_"}):
            writers[name].append(f"the cell {source.splitlines()[0][:40]!r}")
    return [f"{name} in {' and '.join(cells)}" for name, cells in writers.items() if len(cells) > 1]


def _find_written_names(source: str, modules: set[str]) -> set[str]:
    names: set[str] = set()
    for statement in parse_cell(source).statements:
        tree = ast.parse(statement.source)
        names |= statement.binds
        global_names = (statement.reads | statement.deferred_reads) - modules  # not `np.append`
        names |= global_names.intersection(_iter_modified_names(tree))
        names |= {n for node in ast.walk(tree) if isinstance(node, ast.Global) for n in node.names}
    return names


def _iter_modified_names(tree: ast.AST) -> Iterator[str]:
    for node in ast.walk(tree):
        match node:
            case (
                ast.Attribute(ctx=ast.Store() | ast.Del())
                | ast.Subscript(ctx=ast.Store() | ast.Del())
            ):
                target = node.value
            case ast.Expr(value=ast.Call(func=ast.Attribute(attr=method) as function)) if (
                method in _AMBIGUOUS_METHODS
            ):
                target = function.value
            case ast.Call(func=ast.Attribute(attr=method) as function) if (
                method in _MUTATING_METHODS - _AMBIGUOUS_METHODS or _is_in_place(method)
            ):
                target = function.value
            case _:
                continue
        while isinstance(target, ast.Attribute | ast.Subscript):
            target = target.value
        if isinstance(target, ast.Name):
            yield target.id


def _is_in_place(method: str) -> bool:
    return method.endswith("_") and not method.startswith("_")

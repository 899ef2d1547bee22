"""Splitting a code cell into top-level statements, with the names that each uses. Runs nothing."""

import ast
import functools
import re
import symtable
import textwrap
import threading
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from IPython.core.inputtransformer2 import TransformerManager

_parser_lock = threading.Lock()  # the warning filters are shared between threads
_MAX_CACHED_LENGTH = 5000
_IPYTHON_SYNTAX = re.compile(r"(?m)^[ \t]*[%!?,;/]|=[ \t]*[%!]|\?[ \t]*$")
# These magics run the code after them in the notebook's namespace, and only add a report.
_TRANSPARENT_MAGICS = re.compile(r"\A\s*%%(?:time|capture|prun)\b.*|^([ \t]*)%time +(?=\w)", re.M)


@dataclass(frozen=True)
class Statement:
    source: str  # Python; magics and shell commands are calls of `get_ipython()`
    binds: frozenset[str]
    mutates: frozenset[str]  # as in `table[0] = 1` or `table.append(1)`
    arguments: frozenset[str]  # as in `fill(table)`, which may also mutate `table`
    reads: frozenset[str]
    deferred_reads: frozenset[str]  # global names that its functions read when they are called
    deferred_writes: frozenset[str]  # global names that its functions bind or mutate
    is_import: bool
    is_definition: bool  # an import, a function, a class, or an assignment without a call
    is_function: bool  # a function, a class, or the assignment of a lambda
    is_stub: bool  # a function or class that still has the lesson's `raise NotImplementedError`
    rebinds: bool  # whether the previous values of `binds` are certainly replaced


class ParsedCell(NamedTuple):
    statements: tuple[Statement, ...] = ()
    error: str = ""  # why a kernel would run none of the cell


def parse_cell(source: str) -> ParsedCell:
    """Return the statements of `source`, with one name to an import."""
    is_cacheable = len(source) <= _MAX_CACHED_LENGTH  # a class shares most of its cells
    return _parse_cached(source) if is_cacheable else _parse(source)


def estimate_parse_cost(source: str) -> int:
    """Return how many characters IPython tokenizes: all of `source`, once for each magic."""
    return len(source) * len(_IPYTHON_SYNTAX.findall(source))


def _parse(source: str) -> ParsedCell:
    try:
        with _parser_lock, warnings.catch_warnings(action="ignore"):
            return ParsedCell(tuple(map(_analyze_statement, _split_statements(source))))
    except Exception as error:  # IPython's transformers raise more than SyntaxError
        return ParsedCell(error=str(error) or type(error).__name__)


_parse_cached = functools.lru_cache(maxsize=1024)(_parse)


def _split_statements(source: str) -> Iterator[ast.stmt]:
    try:
        module = ast.parse(source)
    except SyntaxError:
        source = _TRANSPARENT_MAGICS.sub(r"\1", textwrap.dedent(source))
        module = ast.parse(TransformerManager().transform_cell(source))
    for node in module.body:
        match node:
            case ast.Import():
                yield from (ast.Import([alias]) for alias in node.names)
            case ast.ImportFrom():
                yield from (ast.ImportFrom(node.module, [a], node.level) for a in node.names)
            case ast.Raise() | ast.Assert(test=ast.Constant(value=False | 0)):
                return  # the student disabled the rest of the cell
            case ast.Expr(value=ast.Constant()) | ast.Pass():
                pass
            case _:
                yield node


def _analyze_statement(node: ast.stmt) -> Statement:
    source = ast.unparse(node)
    # IPython allows `await` at the top level, and `symtable` does not.
    table = symtable.symtable(re.sub(r"\b(?:await|async) ", "", source), "cell", "exec")
    symbols = table.get_symbols()
    binds = {s.get_name() for s in symbols if s.is_assigned() or s.is_imported()}
    binds -= _find_comprehension_targets(node)  # `symtable` lists those too
    if source.endswith("import *") or source.startswith("from __future__"):
        binds = {"*"}  # may affect any later statement
    reads = {s.get_name() for s in symbols if s.is_referenced()}
    if isinstance(node, ast.AugAssign):
        reads |= binds
    inner_globals, scopes = [], table.get_children()
    while scopes:
        scope = scopes.pop()
        inner_globals += [s for s in scope.get_symbols() if s.is_global()]
        scopes += scope.get_children()
    deferred_reads = {s.get_name() for s in inner_globals}
    deferred_writes = {s.get_name() for s in inner_globals if s.is_assigned()}
    mutates, arguments = _find_mutated_names(node)
    is_block = isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)
    is_assignment = isinstance(node, ast.Assign | ast.AnnAssign)
    is_function = is_block or isinstance(getattr(node, "value", None), ast.Lambda)
    is_import = isinstance(node, ast.Import | ast.ImportFrom)
    has_call = any(isinstance(inner, ast.Call) for inner in ast.walk(node))
    return Statement(
        source,
        binds=frozenset(binds),
        mutates=frozenset(() if is_function else mutates),
        arguments=frozenset(() if is_function else arguments),
        reads=frozenset(reads if is_function else reads | deferred_reads),
        deferred_reads=frozenset(deferred_reads),
        deferred_writes=frozenset(deferred_writes | (mutates & deferred_reads)),
        is_import=is_import,
        is_definition=is_import or is_function or (is_assignment and not has_call),
        is_function=is_function,
        is_stub=_is_stub(node),
        rebinds=is_block or is_assignment,
    )


def _is_stub(node: ast.stmt) -> bool:
    if isinstance(node, ast.ClassDef):
        return any(map(_is_stub, node.body))
    if isinstance(node, ast.FunctionDef):
        for line in node.body:
            if any(isinstance(inner, ast.Return) for inner in ast.walk(line)):
                break
            if isinstance(line, ast.Raise) and ast.unparse(line) == "raise NotImplementedError":
                return True
    return False


def _find_comprehension_targets(node: ast.stmt) -> set[str]:
    """Return the names that only a comprehension's `for` binds."""
    loops = (inner.target for inner in ast.walk(node) if isinstance(inner, ast.comprehension))
    targets = {name for target in loops for name in ast.walk(target) if isinstance(name, ast.Name)}
    stored = (n for n in ast.walk(node) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store))
    names = {name.id for name in targets} - {name.id for name in stored if name not in targets}
    return names - {getattr(node, "name", "")}


def _find_mutated_names(node: ast.stmt) -> tuple[set[str], set[str]]:
    """Return the names that `node` mutates, and those it passes to a call with an unused result."""
    mutated, arguments = set(), set()
    for inner in ast.walk(node):
        if isinstance(inner, ast.Expr) and isinstance(call := inner.value, ast.Call):
            target: ast.AST = call.func
            if getattr(target, "id", "") not in ("print", "display"):
                values = (*call.args, *(keyword.value for keyword in call.keywords))
                arguments |= {value.id for value in values if isinstance(value, ast.Name)}
        elif isinstance(getattr(inner, "ctx", None), ast.Store):
            target = inner
        else:
            continue
        root = target
        while isinstance(root, ast.Attribute | ast.Subscript):
            root = root.value
        if root is not target and isinstance(root, ast.Name):
            mutated.add(root.id)
    return mutated, arguments

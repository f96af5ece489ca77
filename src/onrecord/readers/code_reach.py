"""Follows names through source files, to find the code that a function depends on. The code is read, never run.

Names are matched without regard to their module or class, so the answer errs toward too much.
"""

import ast
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


@dataclass(frozen=True, eq=False)
class Definition:
    """A statement at the top of a module or class."""

    file: str
    node: ast.stmt

    def spans(self, file: str, line: int) -> bool:
        return file == self.file and self.node.lineno <= line <= (self.node.end_lineno or line)


class Definitions:
    def __init__(self, files: Mapping[str, str]) -> None:
        self._by_name: dict[str, list[Definition]] = defaultdict(list)
        for file, text in files.items():
            tree = ast.parse(text.removeprefix("\ufeff"))
            for node in ast.walk(tree):
                if isinstance(node, (*_FUNCTIONS, ast.ClassDef)) and ast.get_docstring(node) is not None:
                    node.body = node.body[1:] or [ast.copy_location(ast.Pass(), node)]
            for name, statement in (pair for node in tree.body for pair in _defined_by(node)):
                self._by_name[name].append(Definition(file, statement))

    def behind(self, function: str, *, outside_tools: bool = False) -> list[Definition]:
        """Gives the definition of a function, such as `Store.search`, and all that it uses in turn."""
        waiting, seen, found = function.split("."), set[str](), list[Definition]()
        while waiting:
            if (name := waiting.pop()) not in seen:
                seen.add(name)
                new = [one for one in self._by_name.get(name, []) if not (outside_tools and _is_tool(one.node))]
                found += new
                waiting += (used for one in new for used in _names_in(one.node, outside_tools))
        return found

    def shape(self, function: str) -> set[str]:
        """Gives what a function does, in a form that comments, docstrings and layout do not change."""
        return {ast.dump(one.node) for one in self.behind(function)}


def _defined_by(node: ast.stmt) -> Iterator[tuple[str, ast.stmt]]:
    """Yields each name that a top-level statement binds or fills, with the part of the statement that does."""
    match node:
        case ast.If(test=ast.Compare(left=ast.Name(id="__name__"))):
            pass
        case ast.Import() | ast.ImportFrom():
            for alias in node.names:
                single = type(node)(**{**vars(node), "names": [alias]})
                yield alias.asname or alias.name.partition(".")[0], single
        case ast.ClassDef():
            methods = [one for one in node.body if isinstance(one, _FUNCTIONS) and not one.name.startswith("__")]
            yield from ((method.name, method) for method in methods)
            node.body = [one for one in node.body if one not in methods]
            yield node.name, node
        case ast.FunctionDef() | ast.AsyncFunctionDef():
            yield from ((inner.name, node) for inner in ast.walk(node) if inner is node or _is_tool(inner))  # type: ignore[attr-defined]
        case _:
            yield from ((name, node) for name in dict.fromkeys(_names_set_by(node)))


def _names_set_by(statement: ast.stmt) -> Iterator[str]:
    for node in ast.walk(statement):
        match node:
            case (
                ast.Name(id=name, ctx=ast.Store())
                | ast.FunctionDef(name=name)
                | ast.AsyncFunctionDef(name=name)
                | ast.ClassDef(name=name)
                | ast.Attribute(value=ast.Name(id=name), ctx=ast.Store())
                | ast.Subscript(value=ast.Name(id=name), ctx=ast.Store())
                | ast.Call(func=ast.Attribute(value=ast.Name(id=name), attr="update" | "append" | "extend" | "read"))
            ):
                yield name


def _is_tool(node: ast.AST) -> bool:
    decorators = (ast.unparse(one).partition("(")[0] for one in getattr(node, "decorator_list", []))
    return any(name in ("onrecord.tool", "tool") for name in decorators)


def _names_in(statement: ast.stmt, outside_tools: bool) -> set[str]:
    names, local = set[str](), set[str]()
    waiting: list[ast.AST] = [statement]
    while waiting:
        match node := waiting.pop():
            case ast.Call(func=ast.Attribute(attr="state")) if outside_tools:
                continue
            case ast.Name(id=name, ctx=ast.Load()):
                names.add(name)
            case ast.Name(id=name) | ast.arg(arg=name) if isinstance(statement, _FUNCTIONS):
                local.add(name)
            case ast.Attribute(attr=name) | ast.alias(name=name):
                names.add(f".{name}")
        waiting += ast.iter_child_nodes(node)
    declared_global = {name for node in ast.walk(statement) if isinstance(node, ast.Global) for name in node.names}
    return {name.removeprefix(".") for name in names - (local - declared_global)}

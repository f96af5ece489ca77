"""The modules that a source file may import, wherever in it the import stands."""

import ast
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import resolve_name

from onrecord.readers.code_strings import pattern_of


def imported_names(tree: ast.Module, package: str) -> Iterator[str]:
    """Absolute dotted names. `from a import b` gives a.b, whether or not b turns out to be a module.

    A star stands for what the code works out as it runs: `import_module(f"a.{name}")` gives a.*.
    """
    for name, anchor in _as_written(tree, package):
        with suppress(ImportError):  # a relative import that leaves the top package fails when it runs, too
            yield resolve_name(name, anchor)


def levels_climbed(tree: ast.Module) -> int:
    """How many packages deep a file must stand for its relative imports to work."""
    return max((node.level for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)), default=0)


def _as_written(tree: ast.Module, package: str) -> Iterator[tuple[str, str]]:
    for node in ast.walk(tree):
        match node:
            case ast.Import(names=aliases):
                yield from ((alias.name, package) for alias in aliases)
            case ast.ImportFrom(module=module, names=aliases, level=level):
                stem = "." * level + (f"{module}." if module else "")
                yield from ((stem + alias.name, package) for alias in aliases)
            case ast.Call(func=ast.Name(id=called) | ast.Attribute(attr=called)):
                if called in ("import_module", "__import__") and (name := _text_argument(node, 0, "name")):
                    anchor = _text_argument(node, 1, "package") or "*"
                    yield ".*" if name.startswith("*") else name, package if "*" in anchor else anchor
            case ast.Assign(targets=[ast.Name(id="__all__")], value=ast.List(elts=items) | ast.Tuple(elts=items)):
                # `from package import *` loads the submodules that are listed here.
                listed = [item.value for item in items if isinstance(item, ast.Constant)]
                yield from ((f".{name}", package) for name in listed if isinstance(name, str))


def _text_argument(call: ast.Call, position: int, keyword: str) -> str | None:
    given = call.args[position : position + 1] or [each.value for each in call.keywords if each.arg == keyword]
    return pattern_of(given[0], unknown="*") if given else None


def bound_names(tree: ast.Module) -> Iterator[str]:
    """Yields the names that a module's top-level statements bind."""
    waiting: list[ast.AST] = [tree]
    while waiting:
        match node := waiting.pop():
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                yield node.name
            case ast.alias():
                yield node.asname or node.name.partition(".")[0]
            case ast.Name(ctx=ast.Store()):
                yield node.id
            case _:
                waiting += ast.iter_child_nodes(node)

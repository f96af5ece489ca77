"""Finds calls whose result outlives an execution, so that later executions use it without recording it."""

import ast
from collections.abc import Iterator, Mapping

_READS = {f"onrecord.{name}" for name in ("policy", "prompt", "state", "artifact")}


def kept_reads(files: Mapping[str, str]) -> Iterator[str]:
    for name, text in files.items():
        for call, how in _kept(ast.parse(text.removeprefix("\ufeff")), "while it is imported"):
            yield f"{name}:{call.lineno} calls {ast.unparse(call.func)} {how}, so what it got is not recorded."


def _kept(node: ast.AST, how: str | None) -> Iterator[tuple[ast.Call, str]]:
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
        decorators = getattr(node, "decorator_list", [])
        how = "behind a cache" if any("cache" in ast.unparse(one) for one in decorators) else None
    elif isinstance(node, ast.If) and "__name__" in ast.unparse(node.test):
        return
    elif how and isinstance(node, ast.Call) and ast.unparse(node.func) in _READS:
        yield node, how
    for child in ast.iter_child_nodes(node):
        yield from _kept(child, how)

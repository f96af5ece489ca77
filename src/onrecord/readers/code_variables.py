"""Finds the environment variables that source files may read. The code is read, never run."""

import ast
import re
from collections.abc import Collection, Iterable, Iterator

from onrecord.readers.code_strings import pattern_of

_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_ENVIRON = re.compile(r"environ|getenv")
_SETTING = re.compile(r"env|config|setting", re.IGNORECASE)


def variables_named(sources: Iterable[str], existing: Collection[str]) -> set[str]:
    """Gives the names that the code looks up, and those of `existing` that it spells out or builds."""
    names: set[str] = set()
    for node in (node for text in sources for node in ast.walk(ast.parse(text.removeprefix("\ufeff")))):
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and node.value.isupper():
            is_prefix = node.value.endswith("_") and len(node.value) > 2
            names |= {name for name in existing if name == node.value or (is_prefix and name.startswith(node.value))}
        for holder, key in _lookups(node):
            is_environ = _ENVIRON.search(ast.unparse(holder))
            if isinstance(key, ast.Constant) and isinstance(key.value, str) and _NAME.fullmatch(key.value):
                if is_environ or (key.value.isupper() and _SETTING.search(ast.unparse(holder))):
                    names.add(key.value)
            elif is_environ:
                pattern = pattern_of(key, unknown=".*", quote=re.escape)
                if len(pattern.replace(".*", "")) > 2:
                    names |= set(filter(re.compile(pattern).fullmatch, existing))
    return names


def _lookups(node: ast.AST) -> Iterator[tuple[ast.expr, ast.expr]]:
    """Yields what a node looks a key up in, with that key."""
    match node:
        case ast.Call(func=holder, args=[key, *_]) | ast.Subscript(value=holder, slice=key, ctx=ast.Load()):
            yield holder, key
        case ast.Compare(left=key, ops=[ast.In() | ast.NotIn()], comparators=[holder]):
            yield holder, key

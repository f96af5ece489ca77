"""A record names the Python classes of its values, and rebuilding one imports its module.

When the operator's own code is given a record that arrived over HTTP, as in a backtest, the sender must not choose
what that imports.
"""

import ast
from collections.abc import Iterator
from typing import Any

from onrecord.readers.code_imports import imported_names


def packages_used_by(files: dict[str, str]) -> set[str]:
    names = [name for text in files.values() for name in imported_names(ast.parse(text.removeprefix("\ufeff")), "")]
    names += [file.removesuffix(".py").replace("/", ".") for file in files]
    return {"builtins", *(name.partition(".")[0] for name in names)}


def foreign_module(message: Any, packages: set[str]) -> str | None:
    """A module that the message's types name, outside those packages. A package's `__main__` would run."""
    for module in _modules_in(message, False):
        if module != "__main__" and (module.partition(".")[0] not in packages or "__main__" in module):
            return module
    return None


def _modules_in(value: Any, in_types: bool) -> Iterator[str]:
    if isinstance(value, list):
        for item in value:
            yield from _modules_in(item, in_types)
    elif isinstance(value, dict):
        name = value.get("class")
        if in_types and isinstance(name, str) and name not in ("defaultdict", "Counter", "OrderedDict"):
            yield name.partition(":")[0]
        for key, item in value.items():
            yield from _modules_in(item, in_types or key in ("types", "raised"))

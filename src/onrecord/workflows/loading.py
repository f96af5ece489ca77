"""Imports frozen source files in place of whatever stands at their paths today."""

import ast
import inspect
import linecache
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import reduce
from importlib import import_module
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

from onrecord.workflows import guard
from onrecord.workflows.declared import Workflow
from onrecord.workflows.scope import Process


class ScriptRuns(BaseException):
    """A script without `if __name__ == "__main__"` has come to its own call, so all that it needs is defined."""


class FrozenFiles:
    """Each module keeps its old path as `__file__`, so that it finds the data that lies beside it."""

    def __init__(self, files: dict[str, str], root: str) -> None:
        self.files, self.root = files, Path(root)

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        stem = name.replace(".", "/")
        file = next((file for file in (f"{stem}/__init__.py", f"{stem}.py") if file in self.files), None)
        if file is None and not any(file.startswith(f"{stem}/") for file in self.files):
            return None
        spec = ModuleSpec(name, self, origin=file and str(self.root / file), is_package=file != f"{stem}.py")  # type: ignore[arg-type]
        spec.has_location, spec.loader_state = file is not None, file
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        if module.__spec__ and (file := module.__spec__.loader_state):
            path, text = str(self.root / file), self.files[file].removeprefix("\ufeff")
            guard.own_files[path] = file
            linecache.cache[path] = len(text), None, text.splitlines(keepends=True), path
            with suppress(ScriptRuns):
                exec(compile(text, path, "exec", dont_inherit=True), vars(module))


def declared_allowances(files: dict[str, str]) -> Iterator[str]:
    """Read from the source, since a client is set up before the decorator that allows it has run."""
    for text in files.values():
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] == "workflow":
                for keyword in node.keywords:
                    with suppress(ValueError):
                        value = ast.literal_eval(keyword.value) if keyword.arg == "allow" else []
                        yield from [value] if isinstance(value, str) else value


def load(code: dict[str, Any], root: str) -> Workflow:
    sys.meta_path.insert(0, FrozenFiles(code["files"], root))
    Process.main_module = code["module"]
    found: Any = reduce(getattr, code["function"].split("."), import_module(code["module"]))
    # Decorators above `workflow` were not part of what was recorded.
    recorded = inspect.unwrap(found, stop=lambda layer: "__onrecord__" in getattr(layer, "__dict__", {}))
    workflow: Workflow = getattr(recorded, "__onrecord__", None) or Workflow(found)
    return workflow
